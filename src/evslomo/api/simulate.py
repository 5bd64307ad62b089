"""Recordings with simulated events."""

from pathlib import Path

import numpy as np

from evslomo.api.open import open
from evslomo.core import FrameStream, InputError, Recording, Size
from evslomo.core.limits import check_frame_size, check_output_frames
from evslomo.imaging.images import resized
from evslomo.io.images import IMAGE_SUFFIXES
from evslomo.io.search import is_recording, search
from evslomo.simulation.photos import Photos
from evslomo.simulation.recordings import filmed, sensed
from evslomo.simulation.scenes import random_scene
from evslomo.simulation.sensor import Sensor

_PHOTO_FPS, _PHOTO_FRAMES, _PHOTO_SIZE = 240, 33, Size(346, 260)
_LOOKS = 4  # times per frame that the sensor looks at a scene from photographs


def simulate(
    source: str | Path | Recording | None = None,
    *,
    sensor: Sensor | None = None,
    seed: int = 0,
    size: tuple[int, int] | None = None,
    frames: int | None = None,
    skip: int = 0,
) -> Recording:
    """Frames with simulated events, made as they are read; `evslomo.convert` saves them.

    `source` is footage, or photographs to build a moving 240 fps scene from; without it, the
    scene has procedural textures. `size` is (width, height), `frames` how many frames the sensor
    watches, and `skip` how many of them are left out between those that are kept.
    """
    wanted = check_frame_size(Size(*size), "The simulation") if size else None
    if seed < 0 or skip < 0 or (frames is not None and frames < 2):
        raise InputError("--seed and --skip cannot be negative, and --frames must be at least 2.")
    if isinstance(source, Recording) or (source and not _are_photos(Path(source))):
        recording = source if isinstance(source, Recording) else open(source)
        name, files = recording.name, recording.files
        watched = resized(recording.key_frames, wanted)
        watched, step = watched.select(range(len(watched))[:frames]), skip + 1
    else:
        paths = _photos(Path(source)) if source else []
        if source and not paths:
            raise InputError(
                f"{source} holds no photographs.", "Give a video or a folder of images."
            )
        name, files, step = "scene", tuple(path.absolute() for path in paths), _LOOKS * (skip + 1)
        watched = _photo_scene(Photos(paths), wanted or _PHOTO_SIZE, frames or _PHOTO_FRAMES, seed)
    kept = watched.select(range(0, len(watched), step))
    return Recording(name, kept, sensed(watched, sensor or Sensor(), seed), files=files)


def _are_photos(path: Path) -> bool:
    return not is_recording(path) if path.is_dir() else path.suffix.lower() in IMAGE_SUFFIXES


def _photos(source: Path) -> list[Path]:
    found = search(source, is_whole=lambda _: False)
    return [path for path in found if path.suffix.lower() in IMAGE_SUFFIXES]


def _photo_scene(photos: Photos, size: Size, count: int, seed: int) -> FrameStream:
    check_output_frames(count)
    scene = random_scene(photos, size, np.random.default_rng(seed))
    times_us = np.arange((count - 1) * _LOOKS + 1) * 1e6 / _PHOTO_FPS / _LOOKS
    # The scene's own time swings to and fro, so that its objects stay near the view.
    return filmed(
        lambda time_us: scene.draw(0.5 + 2.5 * np.sin(time_us / 80_000 - 0.8)), size, times_us
    )
