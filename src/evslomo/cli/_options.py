"""Arguments and options that several verbs share."""

import inspect
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import wraps
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Source = Annotated[
    Path,
    Argument(metavar="SOURCE", help="A camera file, dataset folder, folder of images or video."),
]
Output = Annotated[Path, Option("--output", "-o", metavar="OUT", help="Where to write.")]


def with_records(verb: Callable[..., None]) -> Callable[..., None]:
    """Show each of a verb's parameters that is a record of options as those options:

    @with_records
    def verb(source: Source, *, reading: ReadOptions) -> None:
        recording = as_recording(source, reading)
    """
    parameters = inspect.signature(verb).parameters.values()
    records: dict[str, Any] = {
        p.name: p.annotation for p in parameters if is_dataclass(p.annotation)
    }
    options = {name: _options(record) for name, record in records.items()}

    @wraps(verb)
    def command(**given: Any) -> None:
        for name, record in records.items():
            given[name] = record(**{p.name: given.pop(p.name) for p in options[name]})
        verb(**given)

    # Typer builds a command from the signature and the annotations of its function.
    shown = [option for p in parameters for option in options.get(p.name, [p])]
    command.__annotations__ = {p.name: p.annotation for p in shown}
    command.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    return command


def _options(record: Any) -> list[Parameter]:
    parameters = []
    for field in fields(record):
        if flag := field.metadata.get("flag"):
            name = flag.name or "--" + field.name.replace("_", "-")
            kind = flag.kind | None if field.default is None else flag.kind
            shown: Any = Annotated[kind, Option(name, metavar=flag.metavar, help=flag.help)]
            parameters.append(
                Parameter(
                    field.name, Parameter.KEYWORD_ONLY, default=field.default, annotation=shown
                )
            )
    return parameters
