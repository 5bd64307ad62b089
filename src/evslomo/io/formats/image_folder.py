"""A folder with images, a list of their times, and perhaps one file of events.

That covers plain folders of frames, scene folders, and the sequences of EDS and DSEC.
"""

from dataclasses import replace
from pathlib import Path

from evslomo.core import FrameStream, InputError, Recording
from evslomo.io import formats
from evslomo.io.hints import Hints
from evslomo.io.images import list_images, read_images
from evslomo.io.tables.times import check_times, read_times

# Where the parts lie, in the order in which they are looked for.
_IMAGES = ("images", "images/left/rectified", "images/left/distorted", ".")
_LISTS = ("timestamp.txt", "timestamps.txt", "timestamp.csv", "timestamps.csv")
_DATASET_LISTS = ("images/timestamps.txt", "images_timestamps.txt")
_EVENTS = ("events.npz", "events.h5", "events/left/events.h5")


def read(path: Path, hints: Hints) -> Recording:
    events = next((path / name for name in _EVENTS if (path / name).is_file()), None)
    folders = [path / name for name in _IMAGES if (path / name).is_dir()]
    folders.sort(key=lambda folder: not any((folder / name).is_file() for name in _LISTS))
    folder = next(filter(list_images, folders), None)
    if folder is None and events:
        return with_events(path, None, events, hints)
    folder = folder or path
    images = images_of(folder)
    lists = [folder / name for name in _LISTS] + [path / name for name in _DATASET_LISTS + _LISTS]
    listed = hints.timestamps or next(filter(Path.is_file, lists), None)
    if listed is None:
        raise InputError(
            f"{folder} has images but no timestamp.txt.",
            "Add one with a time in microseconds on each line, or pass a file with --timestamps.",
        )
    times_us = read_times(listed, hints.timestamps_unit)
    check_times(listed, times_us, folder, len(images))
    frames = _with_exposures(read_images(images, times_us), folder / "exposure.txt")
    return with_events(path, frames, events, hints)


def images_of(folder: Path) -> list[Path]:
    """The images of a folder that must have some."""
    if images := list_images(folder):
        return images
    entries = sorted(folder.iterdir())
    inner = next((entry for entry in entries if entry.is_dir() and entry.name[0] != "."), None)
    raise InputError(
        f"{folder} holds no images and no recording." if entries else f"{folder} is empty.",
        "Give a camera file, a video, a folder of images or the folder of one scene"
        + (f", such as {inner}." if inner else "."),
    )


def with_events(
    folder: Path, frames: FrameStream | None, events: Path | None, hints: Hints
) -> Recording:
    """The recording of a folder: these frames, and the events of that file if it is there."""
    found = Recording("")
    if events and hints.wants_events and events.is_file():
        found = formats.read(events, replace(hints, frames=frames or hints.frames))
    return replace(found, name=folder.resolve().name, frames=frames)


def _with_exposures(frames: FrameStream, listed: Path) -> FrameStream:
    if not listed.is_file():
        return frames
    exposures_us = read_times(listed, "us")
    if len(exposures_us) != len(frames) or exposures_us.min() < 0:
        raise InputError(
            f"{listed} does not give an exposure for each of the {len(frames)} images.",
            "Correct it or remove it.",
        )
    return replace(frames, exposures_us=exposures_us)
