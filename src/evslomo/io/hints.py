"""What a reader is told about a file, beyond the file itself."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from evslomo.core import FrameStream, InputError, Size, warn


@dataclass(frozen=True)
class Hints:
    """The user's options, as `evslomo.open` describes them, and the frames that events go with."""

    timestamps: Path | None = None
    time_unit: str | None = None
    timestamps_unit: str | None = None
    columns: str | None = None
    event_size: Size | None = None
    camera: str | None = None
    frames: FrameStream | None = None
    wants_events: bool = True

    @property
    def frame_times_us(self) -> np.ndarray | None:
        return self.frames.times_us if self.frames else None

    def choose_camera(self, names: Iterable[str], path: Path) -> str | None:
        """The stream of events to read, among those of a file."""
        names = list(names)
        fitting = [name for name in names if (self.camera or "").casefold() in name.casefold()]
        if names and not fitting:
            raise InputError(
                f"{path} has no events from {self.camera!r}.",
                f"Pass --camera with one of: {', '.join(names)}.",
            )
        if self.camera in names:
            return self.camera
        if len(fitting) > 1:
            warn(f"{path}: reading {fitting[0]}; --camera can choose {', '.join(fitting[1:])}.")
        return fitting[0] if fitting else None


def parse_size(text: str) -> Size | None:
    """The size that text such as 640x480 gives."""
    match = re.fullmatch(r"(\d{1,9})\s*[x, ]\s*(\d{1,9})", text.strip().lower())
    return Size(int(match[1]), int(match[2])) if match else None


def given_size(size: tuple[int, int] | str | None) -> Size | None:
    """A size that the user gave as (width, height) or as text."""
    if not isinstance(size, str):
        return Size(*size) if size else None
    if parsed := parse_size(size):
        return parsed
    raise InputError(f"{size!r} is not a size.", "Give width and height, such as 640x480.")
