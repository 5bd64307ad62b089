"""A video file, and whatever file no other reader claims."""

from pathlib import Path

from evslomo.core import Recording
from evslomo.io.hints import Hints
from evslomo.io.video import read_video


def read(path: Path, hints: Hints) -> Recording:
    return Recording(path.name, read_video(path), video=path)
