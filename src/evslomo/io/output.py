"""Output frames as a video or a folder of images, chosen by the output's name."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Literal

import numpy as np

from evslomo.core import Frame, InputError, Recording
from evslomo.io.audio import matching_sound
from evslomo.io.images import IMAGE_SUFFIXES, write_images
from evslomo.io.staging import check_output, staged
from evslomo.io.video import index_video
from evslomo.io.video_writer import CONTAINERS, write_video

ImageFormat = Literal["png", "tiff"]

_FRAME_FILES = r"\d{6,}\.(png|tiff)|timestamp\.txt"
_OTHER_VIDEOS = {
    ".3gp",
    ".flv",
    ".h264",
    ".m2ts",
    ".mpeg",
    ".mpg",
    ".mts",
    ".ogv",
    ".ts",
    ".wmv",
    ".y4m",
}


def check_frames_output(
    path: str | Path, overwrite: bool = False, inputs: Iterable[str | Path | None] = ()
) -> None:
    """Refuse what `write_frames` would refuse, before a model is loaded or a rig is found."""
    if Path(path).suffix.lower() in _OTHER_VIDEOS | IMAGE_SUFFIXES:
        raise InputError(
            f"{path}: frames cannot be written as one {Path(path).suffix} file.",
            f"End the name in {', '.join(CONTAINERS)}, or name a folder for the images.",
        )
    check_output(path, overwrite, holds=_holds(path), inputs=inputs)


def write_frames(
    frames: Iterable[Frame],
    path: str | Path,
    *,
    fps: float,
    overwrite: bool = False,
    source: Recording | None = None,
    times_us: np.ndarray | None = None,
    image_format: ImageFormat = "png",
    inputs: Iterable[str | Path | None] = (),
) -> int:
    """Write a video that plays at `fps`, or a folder of images. Returns the number of frames.

    If the `source` recording is a video, its colour tags carry over. So does its sound, given the
    frames' `times_us`, if the output plays at the scene's speed. `inputs` are the paths that
    `overwrite` must spare. Nothing is taken from `frames` until the path has been checked.
    """
    video = source.video if source else None
    check_frames_output(path, overwrite, [*inputs, video])
    container = CONTAINERS.get(Path(path).suffix.lower())
    if container and not (math.isfinite(fps) and fps >= 1e-3):
        raise InputError(f"{path} cannot play at {fps:g} fps.", "Give a --playback-fps above 0.")
    look = sound = None
    if container and source and video:
        index = index_video(video)
        look = index.look
        if times_us is not None and container.sound_codec:
            played_fps = min(fps, container.max_fps)
            sound = matching_sound(video, index, source.key_frames.times_us, times_us, played_fps)

    with staged(path, overwrite, holds=_holds(path)) as draft:
        frames = _not_empty(iter(frames), path)
        if container is None:
            return write_images(frames, draft, f".{image_format}")
        return write_video((frame.image for frame in frames), draft, fps, look, sound)


def _holds(path: str | Path) -> str | None:
    return None if Path(path).suffix.lower() in CONTAINERS else _FRAME_FILES


def _not_empty(frames: Iterator[Frame], path: str | Path) -> Iterator[Frame]:
    first = next(frames, None)
    if first is None:
        raise InputError(f"There are no frames to write to {path}.")
    return chain([first], frames)
