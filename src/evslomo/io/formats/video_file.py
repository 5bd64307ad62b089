"""A video, which is what any file is tried as that no other reader claims."""

from pathlib import Path

from evslomo.core import InputError, Recording
from evslomo.io.hints import Hints
from evslomo.io.search import CAMERA_SUFFIXES, VIDEO_SUFFIXES
from evslomo.io.video.reader import read_video

_EVENT_SUFFIXES = CAMERA_SUFFIXES | {".dat", ".npy", ".npz", ".raw"}


def read(path: Path, hints: Hints) -> Recording:
    suffix = path.suffix.lower()
    try:
        return read_video(path)
    except InputError as error:
        if suffix in _EVENT_SUFFIXES:
            raise InputError(
                f"{path} does not start with the header of a {path.suffix} file of events.",
                "Copy or export it again. If it holds frames, save those as images.",
            ) from error
        if suffix in VIDEO_SUFFIXES or not error.__cause__:  # FFmpeg did open it.
            raise
        raise InputError(
            f"{path} is not a readable video, and in no format of events that evslomo knows.",
            "Save events as x, y, t and p with numpy.savez; convert a video with ffmpeg.",
        ) from error
