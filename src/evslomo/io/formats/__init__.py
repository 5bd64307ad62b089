"""The table of readers. Each format is a module with `read(path, hints) -> Recording`.

A format is recognised by content, and its module, with any library that it needs, is imported
only then. `folders` finds the parts of a folder of images. The readers share `blocks` (events),
`stamps` (frames), `binary` (words) and `grid` (an unstated sensor size).
"""

import re
from importlib import import_module
from pathlib import Path

from evslomo.core import InputError, Recording
from evslomo.io.formats.unread import refuse_if_known
from evslomo.io.hints import Hints

# By a file's first bytes; the first row that matches wins.
READERS = [
    (rb"#!AER-DAT4", "aedat4"),
    (rb"#!AER-DAT", "aedat2"),
    (rb"#ROSBAG V2|\x89MCAP|SQLite format 3", "ros"),
    (rb"\x89HDF", "hdf5"),
    (rb"PK\x03\x04|\x93NUMPY", "npz"),
    (rb"II[*+]\x00|MM\x00[*+]", "tiff"),
    (rb"%[^\x00-\x08]*[\x00-\x08]|(%[^\n]*\n)*?% (evt \d|format EVT)", "prophesee"),
    (rb"(?!YUV4MPEG)[^\x00-\x08]+\Z", "text"),
    (rb"", "video_file"),
]
_START_BYTES = 8192


def reader_of(path: Path) -> str | None:
    """The module that reads a file or folder; None for a folder whose parts must be found."""
    if path.is_dir():
        if any(path.glob("[!.]*.db3*")) or any(path.glob("[!.]*.mcap*")):
            return "ros"
        entries = [entry for entry in path.glob("[!.]*") if entry.suffix.lower() != ".txt"]
        only_numpy = all(entry.suffix.lower() in (".npz", ".npy") for entry in entries)
        return "npz_folder" if only_numpy and any(e.stem[-1].isdigit() for e in entries) else None
    if not path.exists():
        raise InputError(f"{path} does not exist.", "Check the name.")
    if not path.is_file():
        raise InputError(f"{path} is neither a file nor a folder.", "Save it as a file first.")
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
    if not start:
        raise InputError(f"{path} is empty.", "Record or export it again.")
    refuse_if_known(path, start)
    return next(module for pattern, module in READERS if re.match(pattern, start, re.DOTALL))


def read(path: Path, hints: Hints) -> Recording:
    """Open a file, a bag's folder, or a folder of numbered NumPy files."""
    return import_module(f"{__name__}.{reader_of(path) or 'npz_folder'}").read(path, hints)
