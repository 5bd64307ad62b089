"""The command line: each verb parses its options, calls the library and prints.

Each public module holds the verb of its name. Verbs import the library inside their function,
which keeps `--help` quick.
"""

import atexit
import gc
import logging
import os
import pkgutil
import sys
import textwrap
import warnings
from importlib import import_module
from typing import Any

import typer

from evslomo.cli._console import patient_console

app = typer.Typer(
    help="True slow motion from ordinary frames and an event-camera stream.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.callback()(lambda: None)
for verb in (module.name for module in pkgutil.iter_modules(__path__)):
    if not verb.startswith("_"):
        app.command()(getattr(import_module(f"evslomo.cli.{verb}"), verb))


def _say(label: str, message: object) -> None:
    body = textwrap.indent(str(message), " " * (len(label) + 2)).lstrip()
    print(f"{label}: {body}", file=sys.stderr)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    _say("warning", message)


@patient_console()
def main() -> None:
    atexit.register(gc.freeze)  # Or Python spends a third of a second collecting torch at exit.
    gc.set_threshold(700, 10, 1000)  # And a fifth of a second while importing it.
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "256")  # Torch keeps code for each shape that it has seen.
    warnings.showwarning = _show_warning
    log = logging.getLogger("evslomo")
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO)
    try:
        app()
    except Exception as error:
        from evslomo.core import InputError

        if not isinstance(error, InputError | OSError):
            raise
        _say("error", error)
        sys.exit(1)
    finally:
        log.handlers = []
