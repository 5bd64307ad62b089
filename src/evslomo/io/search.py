"""Searching a tree of folders for recordings, videos and photographs."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath

from evslomo.io.images import list_images

CAMERA_SUFFIXES = {".aedat4", ".aedat", ".bag", ".mcap", ".h5", ".hdf5"}
"""Of the files that can hold both frames and events."""
VIDEO_SUFFIXES = {".mp4", ".mov", ".mkv", ".avi", ".webm", ".m4v"}

_PART_OF_A_RECORDING = re.compile(
    r"(processed_)?events(_aligned|\.txt|\.npz|\.h5)?|processed_images"
    r"|images(_corrected|\.txt|_timestamps\.txt)|timestamps?\.(txt|csv)|metadata\.yaml"
)
_SPLIT = re.compile(
    r"(\d+[_ -])?((?P<training>train(ing)?)|(?P<validation>val(id(ation)?)?)|(?P<test>test(ing)?))"
    r"([_ -]?(set|split|data))?",
    re.IGNORECASE,
)


def split_of(path: PurePath) -> str | None:
    """Whether a path from a dataset's root lies in its "training", "validation" or "test" split.

    Only the folders above it count, since a scene may well be called train.
    """
    splits = (_SPLIT.fullmatch(folder) for folder in path.parts[:-1])
    named = {name for split in splits if split for name, word in split.groupdict().items() if word}
    return next((name for name in ("test", "validation", "training") if name in named), None)


def is_recording(folder: Path) -> bool:
    """Whether it has events or times. Images alone could be any photographs."""
    entries = [*folder.glob("*"), *folder.glob("images/timestamp*")]
    return any(_PART_OF_A_RECORDING.fullmatch(entry.name) for entry in entries)


def search(root: Path, is_whole: Callable[[Path], bool] = is_recording) -> Iterator[Path]:
    """The folders at or below `root` that count as a whole, and the files outside those.

    A folder's images come first, in their natural order. Hidden entries are left out, and so is
    a folder that a link leads to again.
    """
    visited = set()

    def below(here: Path) -> Iterator[Path]:
        if here.is_dir():
            if here.resolve() in visited:
                return
            visited.add(here.resolve())
        if not here.is_dir() or is_whole(here):
            yield here
            return
        entries = sorted(here.glob("[!.]*"))  # Empty for a folder that may not be read.
        for entry in dict.fromkeys(entries and [*list_images(here), *entries]):
            yield from below(entry)

    return below(root)
