"""A scene folder: `images/` with `timestamp.txt`, and `events.npz`. Either may be missing."""

from dataclasses import replace
from pathlib import Path

from evslomo.core import InputError, Recording
from evslomo.io.formats import npz
from evslomo.io.formats.image_folder import timed_images
from evslomo.io.hints import Hints
from evslomo.io.text import read_times


def read(path: Path, hints: Hints) -> Recording:
    frames = timed_images(path / "images", hints) if (path / "images").is_dir() else None
    if frames and (listed := path / "images/exposure.txt").is_file():
        exposures = read_times(listed, "us")
        if len(exposures) != len(frames) or exposures.min() < 0:
            raise InputError(
                f"{listed} does not give an exposure for each of the {len(frames)} images.",
                "Correct it or remove it.",
            )
        frames = replace(frames, exposures_us=exposures)
    found = Recording("")
    if hints.wants_events and (path / "events.npz").is_file():
        found = npz.read(path / "events.npz", replace(hints, frames=frames or hints.frames))
    return replace(found, name=path.resolve().name, frames=frames)
