"""A folder with images, a list of their times, and perhaps events.

That covers plain folders of frames, scene folders and the sequences of most datasets.
"""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evslomo.core import FrameStream, InputError, Recording
from evslomo.io.formats import npz
from evslomo.io.formats.folders import ergb, places
from evslomo.io.formats.folders.names import times_in_names
from evslomo.io.hints import Hints
from evslomo.io.images import read_images
from evslomo.io.search import VIDEO_SUFFIXES
from evslomo.io.tables.lists import read_table
from evslomo.io.tables.text import number
from evslomo.io.tables.times import FrameTimes, read_exposures, read_frame_times

_DATASET_LISTS = (
    "images/{side}/exposure_timestamps.txt", "images/timestamps.txt", "images_timestamps.txt",
)  # fmt: skip


class Parts(NamedTuple):
    """A recording of frames alone, the list that is to time them, and where the events are."""

    recording: Recording
    times: FrameTimes | None
    events: Path | None


def read(path: Path, hints: Hints) -> Parts:
    """Times are left out if the user gives another list."""
    name, events = path.resolve().name, places.events_in(path, hints)
    if (path / "images.txt").is_file():
        images, times = _listed_images(path / "images.txt", hints)
        frames = read_images(images)
    elif images := places.images_in(path, hints):
        frames = _frames(images)
        times = None if hints.timestamps else _find_times(path, images, events, hints)
    elif events:
        others = (e for e in sorted(path.glob("[!.]*")) if e not in (events, events.parent))
        unread = [e.name for e in others if e.is_dir() or e.suffix.lower() in VIDEO_SUFFIXES]
        return Parts(Recording(name, unread=tuple(unread)), None, events)
    else:
        raise _no_recording(path)

    if hints.wants_events:
        places.report_other_events(path, images[0].parent, hints)
    if events and events.is_dir() and not hints.timestamps:
        frames, times = ergb.paired(frames, times, events, hints)
    if times is None and not hints.timestamps:
        raise InputError(
            f"{images[0].parent} has images but no timestamp.txt.",
            "Add one with a time in microseconds on each line, or pass a file with --timestamps.",
        )
    lists = (places.first_file(home, places.EXPOSURE_LISTS) for home in (images[0].parent, path))
    if exposures := next(filter(None, lists), None):
        frames = replace(frames, exposures_us=read_exposures(exposures, len(frames)))
    return Parts(Recording(name, frames).with_files(images[0].parent, exposures), times, events)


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
    of_datasets = (
        path / name.format(side=places.dsec_side(path, hints)) for name in _DATASET_LISTS
    )
    listed = places.first_file(folder, places.TIME_LISTS) or next(
        filter(Path.is_file, of_datasets), None
    )
    if listed := listed or places.first_file(path, places.TIME_LISTS):
        is_our_scene = events and events.suffix == ".npz" and npz.is_ours(events)
        default_unit = "us" if is_our_scene else "s" if folder.name == "imgs" else None
        return read_frame_times(read_table(listed), unit, default_unit)
    if rate := places.first_file(path, ["fps.txt"]):  # The input of vid2e.
        fps = float(next(iter(read_table(rate).columns.values()))[0])
        return FrameTimes.of(rate, np.arange(len(images)) / max(fps, 1e-9), "s")
    return times_in_names(images, unit)
