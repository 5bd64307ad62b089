"""What a reader is told about a file, beyond the file itself."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from evslomo.core import FrameStream, InputError, Size, warn


@dataclass(frozen=True)
class Hints:
    """The user's options, and the frames that the events being read go with.

    `options` are those of `evslomo.open` that say what a file does not. Readers get them through
    `use`, so that one that nothing asks for can be reported. `frames_timed` is false while the
    unit of the frames' times is in doubt.
    """

    options: dict[str, Any] = field(default_factory=dict)
    timestamps: Path | None = None
    events: Path | None = None
    frames: FrameStream | None = None
    frames_timed: bool = True
    wants_frames: bool = True
    used: set[str] = field(default_factory=set)

    def use(self, option: str) -> Any:
        """The value of an option, or None."""
        self.used.add(option)
        return self.options.get(option)

    @property
    def wants_events(self) -> bool:
        return self.events is None

    @property
    def frame_size(self) -> Size | None:
        return self.frames.size if self.frames else None

    @property
    def frame_times_us(self) -> np.ndarray | None:
        return self.frames.times_us if self.frames and self.frames_timed else None

    def choose_streams(
        self, path: Path, of_events: Iterable[str], of_frames: Iterable[str]
    ) -> tuple[str | None, str | None]:
        """The stream of events and that of frames to read, by their names in a file.

        The option `camera` may name either. Otherwise frames are those named most like the events.
        """
        events, frames = list(of_events), list(of_frames) if self.wants_frames else []
        if camera := self.options.get("camera"):
            named = [_matching(names, camera) for names in (events, frames)]
            if any(named):
                self.use("camera")
                events, frames = named[0] or events, named[1] or frames
            elif len(events) > 1 and self.wants_events and "camera" not in self.used:
                raise InputError(
                    f"{path} has no stream from {camera!r}.",
                    f"Pass --camera with one of: {', '.join(events + frames)}.",
                )
        parts = set(events[0].split("/")) if events else set()
        frames.sort(key=lambda name: -len(parts & set(name.split("/"))))
        for names in (events if self.wants_events else [], frames):
            if len(names) > 1:
                warn(f"{path}: reading {names[0]}; --camera can choose {', '.join(names[1:])}.")
        return next(iter(events), None), next(iter(frames), None)


def _matching(names: list[str], camera: str) -> list[str]:
    return [camera] if camera in names else [n for n in names if camera.casefold() in n.casefold()]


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
