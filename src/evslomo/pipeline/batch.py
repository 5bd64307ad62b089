"""Working through many recordings, of which some may be bad."""

from collections.abc import Iterator
from contextlib import contextmanager

from evslomo.core import InputError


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


def trouble(failures: dict[str, str], verb: str, alone: bool) -> str:
    """The failures as one message that names each recording; empty if there are none."""
    if alone:
        return "".join(failures.values())
    return "\n".join(f"Could not {verb} {name}: {why}" for name, why in failures.items())
