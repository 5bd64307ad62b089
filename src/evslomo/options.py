"""Options are declared once, as the fields of a dataclass, for the library and the command line.

A function takes the record, and `keywords` lets its callers name the fields instead. Modules that
hold such records import nothing heavy, since `evslomo --help` reads them.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, overload

Fields = ParamSpec("Fields")
Record = TypeVar("Record")
Value = TypeVar("Value")
First = TypeVar("First")
Second = TypeVar("Second")


@dataclass(frozen=True)
class Flag:
    """How a field appears on the command line. `kind` is the type that its text becomes."""

    kind: Any
    metavar: str | None
    help: str
    name: str | None


def option(
    default: Value, kind: Any, metavar: str | None, help: str, name: str | None = None
) -> Value:
    """A field that is also a command-line option, called `name` or as the field is."""
    return field(default=default, metadata={"flag": Flag(kind, metavar, help, name)})


def switch(help: str) -> bool:
    """A field that is false unless its command-line option is given."""
    return option(False, bool, None, help)


class keywords(Generic[Fields, Record]):
    """Decorates a function whose last parameter is a `record`, to take the record's fields."""

    def __init__(self, record: Callable[Fields, Record]) -> None:
        self._record: Callable[..., Record] = record

    @overload
    def __call__(
        self, function: Callable[[First, Record], Value]
    ) -> Callable[Concatenate[First, Fields], Value]: ...

    @overload
    def __call__(
        self, function: Callable[[First, Second, Record], Value]
    ) -> Callable[Concatenate[First, Second, Fields], Value]: ...

    def __call__(self, function: Callable[..., Value]) -> Callable[..., Value]:
        signature = inspect.signature(function)
        *own, last = signature.parameters.values()

        @wraps(function)
        def with_keywords(*args: Any, **fields: Any) -> Value:
            named = {p.name: fields.pop(p.name) for p in own if p.name in fields}
            return function(*args, **named, **{last.name: self._record(**fields)})

        shown = [*own, *inspect.signature(self._record).parameters.values()]
        with_keywords.__signature__ = signature.replace(parameters=shown)  # type: ignore[attr-defined]
        return with_keywords
