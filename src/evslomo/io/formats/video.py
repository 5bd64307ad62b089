"""A video file, and whatever file no other reader claims."""

from pathlib import Path

from evslomo.core import InputError, Recording
from evslomo.io.hints import Hints
from evslomo.io.video import read_video

_CAMERA_SUFFIXES = {".aedat", ".aedat4", ".bag", ".dat", ".h5", ".hdf5", ".npy", ".npz", ".raw"}


def read(path: Path, hints: Hints) -> Recording:
    try:
        return read_video(path)
    except InputError as error:
        if path.suffix.lower() not in _CAMERA_SUFFIXES:
            raise
        raise InputError(
            f"{path} does not start with the header of a {path.suffix} file.",
            "Copy or export it again.",
        ) from error
