"""A folder with images, a list of their times, and perhaps events: where each part lies.

That covers plain folders of frames, scene folders and the sequences of most datasets.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evslomo.core import FrameStream, InputError, Recording, warn
from evslomo.io.formats import npz, npz_folder
from evslomo.io.formats.folders import ergb
from evslomo.io.formats.folders.names import times_in_names
from evslomo.io.formats.unread import refuse_if_known
from evslomo.io.hints import Hints
from evslomo.io.images import IMAGE_SUFFIXES, list_images, read_images
from evslomo.io.search import VIDEO_SUFFIXES
from evslomo.io.tables.lists import read_table
from evslomo.io.tables.text import number
from evslomo.io.tables.times import FrameTimes, read_exposures, read_frame_times

# In the order in which they are looked for. {side} is DSEC's left or right.
_IMAGE_FOLDERS = ("images_corrected", "processed_images", "images", "imgs")
_LAST_RESORTS = ("frames", "img")  # Beside other images, these are more likely an output.
_LISTS, _EXPOSURE_LISTS = (
    [f"{name}.{kind}" for name in names for kind in ("txt", "csv")]
    for names in (("timestamp", "timestamps", "times"), ("exposure", "exposures"))
)
_DATASET_LISTS = (
    "images/{side}/exposure_timestamps.txt", "images/timestamps.txt", "images_timestamps.txt",
)  # fmt: skip
_SIDES = ("left", "right")
_EVENT_FOLDERS = ("events_aligned", "processed_events", "events")
_EVENT_SUFFIXES = (
    ".npz", ".h5", ".hdf5", ".npy", ".raw", ".dat", ".aedat4", ".aedat", ".bag", ".mcap",
    ".txt", ".csv", ".tsv", ".mat", ".es", ".pkl",
)  # fmt: skip
_TEXT = (".txt", ".csv", ".tsv")
_NO_EVENTS = {".gif", ".html", ".json", ".md", ".py", ".xml", ".yaml"}


class Parts(NamedTuple):
    """A recording of frames alone, the list that is to time them, and where the events are."""

    recording: Recording
    times: FrameTimes | None
    events: Path | None


def read(path: Path, hints: Hints) -> Parts:
    """Times are left out if the user gives another list."""
    name, events = path.resolve().name, events_in(path, hints)
    if (path / "images.txt").is_file():
        images, times = _listed_images(path / "images.txt", hints)
        frames = read_images(images)
    elif images := _find_images(path, hints):
        frames = _frames(images)
        times = None if hints.timestamps else _find_times(path, images, events, hints)
    elif events:
        others = (e for e in sorted(path.glob("[!.]*")) if e not in (events, events.parent))
        unread = [e.name for e in others if e.is_dir() or e.suffix.lower() in VIDEO_SUFFIXES]
        return Parts(Recording(name, unread=tuple(unread)), None, events)
    else:
        raise _no_recording(path)

    if hints.wants_events:
        _report_other_events(path, images[0].parent, hints)
    if events and events.is_dir() and not hints.timestamps:
        frames, times = ergb.paired(frames, times, events, hints)
    if times is None and not hints.timestamps:
        raise InputError(
            f"{images[0].parent} has images but no timestamp.txt.",
            "Add one with a time in microseconds on each line, or pass a file with --timestamps.",
        )
    exposures = _first_file(images[0].parent, _EXPOSURE_LISTS) or _first_file(path, _EXPOSURE_LISTS)
    if exposures:
        frames = replace(frames, exposures_us=read_exposures(exposures, len(frames)))
    return Parts(Recording(name, frames).with_files(images[0].parent, exposures), times, events)


def events_in(path: Path, hints: Hints) -> Path | None:
    """A folder's file of events, or its folder of them."""
    return next(iter(_event_places(path, hints)), None)


def _event_places(path: Path, hints: Hints) -> list[Path]:
    folders = _present(path, _EVENT_FOLDERS)
    of_gaps = [folder for folder in folders if npz_folder.event_files(folder)]
    homes = [path, *(f for f in folders if f not in of_gaps), path / "events" / _side(path, hints)]
    names = [f"events{suffix}" for suffix in _EVENT_SUFFIXES]
    return [*of_gaps, *(file for home in homes for file in _present(home, names))]


def _report_other_events(path: Path, images: Path, hints: Hints) -> None:
    """Name what could hold events but is not read."""
    if places := _event_places(path, hints):
        others = places[1:]
    else:
        entries = sorted(entry for folder in {path, images} for entry in folder.glob("[!.]*"))
        others = [entry for entry in entries if entry != images and _could_hold_events(entry)]
        if path.name.lower() in (*_IMAGE_FOLDERS, *_LAST_RESORTS):
            others += _event_places(path.parent, Hints())
    if others:
        names = ", ".join(os.path.relpath(other, path) for other in others[:3])
        warn(f"{path}: {names} was not read. If it holds the events, pass it with --events.")


def _could_hold_events(entry: Path) -> bool:
    """Text and folders could be anything, so their names must say so."""
    suffix = entry.suffix.lower()
    if suffix in IMAGE_SUFFIXES | VIDEO_SUFFIXES | _NO_EVENTS:
        return False
    is_binary = suffix in _EVENT_SUFFIXES and suffix not in _TEXT
    return is_binary or bool(re.search("(?i)event|dvs", entry.name))


def _side(path: Path, hints: Hints) -> str:
    """Which of DSEC's two cameras to read."""
    if not any((path / part / side).is_dir() for part in ("events", "images") for side in _SIDES):
        return "left"
    side = (hints.use("camera") or "left").lower()
    if side not in _SIDES:
        raise InputError(f"{path} has no camera {side!r}.", "Pass --camera with left or right.")
    return side


def _present(folder: Path, names: Sequence[str]) -> list[Path]:
    """Those of these that a folder has, in any letter case."""
    entries = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208 (far quicker)
    spellings = {entry.lower(): entry for entry in sorted(entries)}
    return [folder / spellings[name] for name in names if name in spellings]


def _first_file(folder: Path, names: Sequence[str]) -> Path | None:
    return next(iter(_present(folder, names)), None)


def _find_images(path: Path, hints: Hints) -> list[Path]:
    """Those of the first folder that has any; one with its own list of times comes first."""
    of_dsec = [path / "images" / _side(path, hints) / kind for kind in ("rectified", "distorted")]
    folders = list(filter(Path.is_dir, [*_present(path, _IMAGE_FOLDERS), *of_dsec, path]))
    found = [images for images in map(list_images, folders) if images]
    if not found:
        folders += filter(Path.is_dir, _present(path, _LAST_RESORTS))
        found = [images for images in map(list_images, folders) if images]
    found.sort(key=lambda images: (len(images) < 2, not _first_file(images[0].parent, _LISTS)))
    images = found[0] if found else []
    for folder in [] if images else folders:
        for file in sorted(folder.glob("[!.]*")):
            refuse_if_known(file)
    return images


def _frames(images: list[Path]) -> FrameStream:
    if images[0].suffix.lower() in (".tif", ".tiff"):
        from evslomo.io.formats import tiff

        if tiff.count_images(images[0]) > 1:
            return tiff.stacked_frames(images)
    return read_images(images)


def _no_recording(folder: Path) -> InputError:
    entries = sorted(folder.iterdir())
    inner = next((entry for entry in entries if entry.name[0] != "."), None)
    return InputError(
        f"{folder} holds no images and no recording." if entries else f"{folder} is empty.",
        "Give a camera file, a video, a folder of images or the folder of one scene"
        + (f", such as {inner}." if inner else "."),
    )


def _listed_images(listed: Path, hints: Hints) -> tuple[list[Path], FrameTimes | None]:
    """The Event-Camera Dataset's list, with seconds and an image's path on each line."""
    table = read_table(listed)
    names = [" ".join(c for c in row if c and number(c) is None) for row in table.rows]
    images = [listed.parent / name.replace("\\", "/") for name in names]
    if missing := next((image for image in images if not image.is_file()), None):
        raise InputError(
            f"{listed} names {missing}, which is not a file.",
            "Write a time and an image's path on each line.",
        )
    if hints.timestamps:
        return images, None
    return images, read_frame_times(table, hints.use("timestamps_unit"), "s")


def _find_times(
    path: Path, images: list[Path], events: Path | None, hints: Hints
) -> FrameTimes | None:
    folder, unit = images[0].parent, hints.use("timestamps_unit")
    of_datasets = (path / name.format(side=_side(path, hints)) for name in _DATASET_LISTS)
    listed = _first_file(folder, _LISTS) or next(filter(Path.is_file, of_datasets), None)
    if listed := listed or _first_file(path, _LISTS):
        is_our_scene = events and events.suffix == ".npz" and npz.is_ours(events)
        default_unit = "us" if is_our_scene else "s" if folder.name == "imgs" else None
        return read_frame_times(read_table(listed), unit, default_unit)
    if rate := _first_file(path, ["fps.txt"]):  # The input of vid2e.
        fps = float(next(iter(read_table(rate).columns.values()))[0])
        return FrameTimes.of(rate, np.arange(len(images)) / max(fps, 1e-9), "s")
    return times_in_names(images, unit)
