"""The table of readers. Each format is a module with `read(path, hints) -> Recording`.

A format is recognised by content, and its module, with any library that it needs, is imported
only then.
"""

import re
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from evslomo.core import InputError, Recording
from evslomo.io.hints import Hints


def _starts(pattern: bytes) -> Callable[[Path], bool]:
    def matches(path: Path) -> bool:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return re.match(pattern, file.read(8192), re.DOTALL) is not None

    return matches


def _holds(*patterns: str) -> Callable[[Path], bool]:
    return lambda path: path.is_dir() and all(any(path.glob(pattern)) for pattern in patterns)


# The first row that matches wins.
READERS: list[tuple[Callable[[Path], bool], str]] = [
    (_starts(rb"#!AER-DAT4"), "aedat4"),
    (_starts(rb"PK\x03\x04|\x93NUMPY"), "npz"),
    (Path.is_file, "video"),
    (_holds("images", "events.npz"), "scene"),
    (Path.is_dir, "image_folder"),
]


def read(path: Path, hints: Hints) -> Recording:
    """Open a file or folder of any known format."""
    for matches, module in READERS:
        if matches(path):
            return import_module(f"{__name__}.{module}").read(path, hints)
    if not path.exists():
        raise InputError(f"{path} does not exist.", "Check the name.")
    raise InputError(f"{path} is neither a file nor a folder.", "Save it as a file first.")
