"""A folder of images with a list of their times."""

from pathlib import Path

import numpy as np

from evslomo.core import FrameStream, InputError, Recording
from evslomo.io.hints import Hints
from evslomo.io.images import list_images, read_images
from evslomo.io.text import read_times

_LISTS = ("timestamp.txt", "timestamps.txt", "timestamp.csv", "timestamps.csv")


def read(path: Path, hints: Hints) -> Recording:
    return Recording(path.resolve().name, timed_images(path, hints))


def timed_images(folder: Path, hints: Hints, listed: Path | None = None) -> FrameStream:
    """The images of a folder, at the times of the user's list, of `listed` or of its own."""
    paths = images_of(folder)
    listed = hints.timestamps or listed or own_list(folder)
    times = read_times(listed, hints.timestamps_unit)
    check_times(listed, times, folder, len(paths))
    return read_images(paths, times)


def images_of(folder: Path) -> list[Path]:
    if paths := list_images(folder):
        return paths
    inner = next((f for f in sorted(folder.iterdir()) if f.is_dir() and f.name[0] != "."), None)
    raise InputError(
        f"{folder} holds no images and no recording."
        if any(folder.iterdir())
        else f"{folder} is empty.",
        "Give a camera file, a video, a folder of images or the folder of one scene"
        + (f", such as {inner}." if inner else "."),
    )


def own_list(folder: Path) -> Path:
    for name in _LISTS:
        if (folder / name).is_file():
            return folder / name
    raise InputError(
        f"{folder} has images but no timestamp.txt.",
        "Add one with a time in microseconds on each line, or pass a file with --timestamps.",
    )


def check_times(listed: Path, times_us: np.ndarray, source: Path, count: int) -> None:
    """Refuse a list that does not give each of a source's frames a later time than the last."""
    if len(times_us) != count:
        raise InputError(
            f"{listed} has {len(times_us)} times but {source} has {count} images.",
            "Give one time for each image, or pass another file with --timestamps.",
        )
    if len(stalled := np.flatnonzero(np.diff(times_us) <= 0)):
        raise InputError(
            f"Time {stalled[0] + 2} in {listed} is not later than the one before it.",
            "Give rising times, in the order of the images.",
        )
