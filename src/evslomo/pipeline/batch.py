"""Working through recordings in turn: showing progress, and outlasting the bad ones."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from evslomo.core import InputError

Progress = Callable[[Iterable[Any], int, str], Iterable[Any]]
"""Given items, their number and a label, gives the same items."""


def no_progress(items: Iterable[Any], _count: int, _label: str) -> Iterable[Any]:
    return items


@contextmanager
def surviving(failures: dict[str, str], name: str, alone: bool) -> Iterator[None]:
    """Note in `failures` why the work on one recording stopped, so that the others get their turn.

    That goes for a fault of the program too, unless the recording is `alone`.
    """
    try:
        yield
    except (InputError, OSError) as error:
        failures[name] = str(error)
    except Exception as error:
        if alone:
            raise
        failures[name] = repr(error)


def trouble(failures: dict[str, str], verb: str, any_succeeded: bool) -> str:
    """The failures as one message that names each recording; empty if there are none."""
    if len(failures) == 1 and not any_succeeded:
        return "".join(failures.values())
    return "\n".join(f"Could not {verb} {name}: {why}" for name, why in failures.items())
