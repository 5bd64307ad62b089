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
    (_starts(rb"#!AER-DAT"), "aedat2"),
    (_starts(rb"#ROSBAG V2|\x89MCAP|SQLite format 3"), "ros"),
    (_starts(rb"\x89HDF"), "hdf5"),
    (_starts(rb"PK\x03\x04|\x93NUMPY"), "npz"),
    (_starts(rb"%[^\x00-\x08]*[\x00-\x08]|(%[^\n]*\n)*?% (evt \d|format EVT)"), "prophesee"),
    (_starts(rb"\xff\xfe|(?!YUV4MPEG)[^\x00-\x08]+\Z"), "event_text"),
    (Path.is_file, "fallback"),
    (_holds("[!.]*.db3*"), "ros"),
    (_holds("[!.]*.mcap*"), "ros"),
    (_holds("images.txt"), "event_camera_dataset"),
    (_holds("images", "events/*.npz"), "ergb"),
    (_holds("images_corrected", "events_aligned/"), "ergb"),
    (_holds("processed_images", "processed_events/"), "ergb"),
    (Path.is_dir, "image_folder"),
]


def read(path: Path, hints: Hints) -> Recording:
    """Open a file or folder of any known format."""
    if path.is_file() and not path.stat().st_size:
        raise InputError(f"{path} is empty.", "Record or export it again.")
    for matches, module in READERS:
        if matches(path):
            return import_module(f"{__name__}.{module}").read(path, hints)
    if not path.exists():
        raise InputError(f"{path} does not exist.", "Check the name.")
    raise InputError(f"{path} is neither a file nor a folder.", "Save it as a file first.")
