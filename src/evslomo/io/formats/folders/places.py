"""Where the images and the events lie in a folder, by the names that people and datasets use."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from evslomo.core import InputError, warn
from evslomo.io.formats import npz_folder
from evslomo.io.formats.unread import refuse_if_known
from evslomo.io.hints import Hints
from evslomo.io.images import IMAGE_SUFFIXES, list_images
from evslomo.io.search import VIDEO_SUFFIXES

# In the order in which they are looked for.
_IMAGE_FOLDERS = ("images_corrected", "processed_images", "images", "imgs")
_LAST_RESORTS = ("frames", "img")  # Beside other images, these are more likely an output.
TIME_LISTS, EXPOSURE_LISTS = (
    [f"{name}.{kind}" for name in names for kind in ("txt", "csv")]
    for names in (("timestamp", "timestamps", "times"), ("exposure", "exposures"))
)
_SIDES = ("left", "right")
_EVENT_FOLDERS = ("events_aligned", "processed_events", "events")
_EVENT_SUFFIXES = (
    ".npz", ".h5", ".hdf5", ".npy", ".raw", ".dat", ".aedat4", ".aedat", ".bag", ".mcap",
    ".txt", ".csv", ".tsv", ".mat", ".es", ".pkl",
)  # fmt: skip
_TEXT = (".txt", ".csv", ".tsv")
_NO_EVENTS = {".gif", ".html", ".json", ".md", ".py", ".xml", ".yaml"}


def images_in(path: Path, hints: Hints) -> list[Path]:
    """Those of the first folder that has any; one with its own list of times comes first."""
    of_dsec = [
        path / "images" / dsec_side(path, hints) / kind for kind in ("rectified", "distorted")
    ]
    folders = list(filter(Path.is_dir, [*_present(path, _IMAGE_FOLDERS), *of_dsec, path]))
    found = [images for images in map(list_images, folders) if images]
    if not found:
        folders += filter(Path.is_dir, _present(path, _LAST_RESORTS))
        found = [images for images in map(list_images, folders) if images]
    found.sort(key=lambda images: (len(images) < 2, not first_file(images[0].parent, TIME_LISTS)))
    images = found[0] if found else []
    for folder in [] if images else folders:
        for file in sorted(folder.glob("[!.]*")):
            refuse_if_known(file)
    return images


def events_in(path: Path, hints: Hints) -> Path | None:
    """A folder's file of events, or its folder of them."""
    return next(iter(_event_places(path, hints)), None)


def _event_places(path: Path, hints: Hints) -> list[Path]:
    folders = _present(path, _EVENT_FOLDERS)
    of_gaps = [folder for folder in folders if npz_folder.event_files(folder)]
    homes = [
        path,
        *(f for f in folders if f not in of_gaps),
        path / "events" / dsec_side(path, hints),
    ]
    names = [f"events{suffix}" for suffix in _EVENT_SUFFIXES]
    return [*of_gaps, *(file for home in homes for file in _present(home, names))]


def report_other_events(path: Path, images: Path, hints: Hints) -> None:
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


def dsec_side(path: Path, hints: Hints) -> str:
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


def first_file(folder: Path, names: Sequence[str]) -> Path | None:
    return next(iter(_present(folder, names)), None)
