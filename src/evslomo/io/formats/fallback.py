"""A video file, and whatever file no other reader claims."""

from pathlib import Path

from evslomo.core import InputError, Recording
from evslomo.io.hints import Hints
from evslomo.io.search import CAMERA_SUFFIXES
from evslomo.io.video.reader import read_video

_NO_VIDEOS = CAMERA_SUFFIXES | {".dat", ".npy", ".npz", ".raw"}


def read(path: Path, hints: Hints) -> Recording:
    try:
        return read_video(path)
    except InputError as error:
        if path.suffix.lower() not in _NO_VIDEOS:
            raise
        raise InputError(
            f"{path} does not start with the header of a {path.suffix} file.",
            "Copy or export it again.",
        ) from error
