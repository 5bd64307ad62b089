"""A recording: frames, events and trigger edges."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from evslomo.core.errors import InputError
from evslomo.core.events import Events, EventStream, Span
from evslomo.core.frames import FrameStream, Size

KEY_US = 2  # A time this close to a frame's is that frame's: times are rounded to microseconds.


@dataclass(frozen=True, eq=False)
class Triggers:
    """Edges on the events' clock: `t` int64 microseconds, `rising` bool, `channel` uint8."""

    t: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    rising: np.ndarray = field(default_factory=lambda: np.empty(0, bool))
    channel: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint8))

    def __len__(self) -> int:
        return len(self.t)


@dataclass(frozen=True, eq=False)
class Window:
    """The times from `first_us` to `last_us`, the frames `inside` them, and `all_frames`."""

    first_us: int
    last_us: int
    inside: FrameStream
    all_frames: FrameStream


@dataclass(frozen=True, eq=False)
class Recording:
    """Streams that are read on demand. Either stream may be missing.

    `video` is the `VideoIndex` of the file that the frames come from, if that is a video: its
    sound and colour tags carry over to the output. `unread` names the file's other streams, such
    as motion sensors. `files` are the files and folders that it is read from, which no output may
    replace. `aligned` says that the events are known to be on the frames' clock and field of view.
    `retimed` says that aligning them changed their clock.
    `camera` is the user's choice among several, which also picks it in a calibration file.

    After `between`, `frames` are those inside the `window`, and `whole` still has them all.
    """

    name: str
    frames: FrameStream | None = None
    events: EventStream | None = None
    triggers: Triggers = field(default_factory=Triggers)
    video: Any = None
    unread: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    aligned: bool = False
    window: Window | None = None
    camera: str | None = None
    retimed: bool = False

    def __post_init__(self) -> None:
        if self.window and self.window.inside is not self.frames:
            # Other frames make another recording; withheld ones must not come back by `whole`.
            object.__setattr__(self, "window", None)

    @classmethod
    def from_arrays(
        cls,
        images: Any,
        times_us: ArrayLike,
        events: Any = None,
        *,
        event_size: tuple[int, int] | None = None,
        exposures_us: ArrayLike = 0,
        name: str = "arrays",
    ) -> "Recording":
        """Take images as arrays or tensors, channels first or last, integers or floats.

        `events` are `Events`, a dict or structured array with x, y, t (microseconds) and p, or
        what `dv-processing` gives. `event_size` is the event camera's (width, height), by default
        that of the frames.
        """
        frames = FrameStream.from_arrays(images, times_us, exposures_us)
        if events is None:
            return cls(name, frames)
        size = Size(*event_size or frames.size)
        return cls(name, frames, EventStream.from_events(Events.of(events), size))

    def between(self, first_us: int, last_us: int) -> "Recording":
        """The recording with a window on the frames' clock; its ends need not be frames' times."""
        frames = self.whole.frames or self.key_frames
        times = frames.times_us
        inside = frames.select(
            np.flatnonzero((times >= first_us - KEY_US) & (times <= last_us + KEY_US))
        )
        return replace(self, frames=inside, window=Window(first_us, last_us, inside, frames))

    @property
    def whole(self) -> "Recording":
        """The recording without its window. Estimates made on it hold for every window."""
        return replace(self, frames=self.window.all_frames) if self.window else self

    @property
    def window_us(self) -> tuple[int, int]:
        """The first and the last time of the window, or else of the frames."""
        if self.window:
            return self.window.first_us, self.window.last_us
        return int(self.key_frames.times_us[0]), int(self.key_frames.times_us[-1])

    def with_files(self, *choices: object) -> "Recording":
        """The recording with those `choices` that name files, such as a rig, among its `files`."""
        paths = (Path(choice) for choice in choices if isinstance(choice, str | Path))
        return replace(self, files=(*self.files, *(p.absolute() for p in paths if p.exists())))

    def delayed(self, delay_us: int) -> "Recording":
        """The recording with its events so much later."""
        if not delay_us or (stream := self.events) is None:
            return self
        read = partial(_read_delayed, stream, delay_us)
        return replace(self, events=replace(stream, read=read))

    def without_latency(self, latency_us: int) -> "Recording":
        """With a camera's usual latency taken off, unless this recording's own has been."""
        return self if self.retimed else self.delayed(-latency_us)

    @property
    def key_frames(self) -> FrameStream:
        """The frames, for jobs that need at least one gap."""
        if self.frames is None:
            besides = f" that evslomo reads; it left out {', '.join(self.unread[:5])}"
            raise InputError(
                f"{self.name} holds no frames{besides if self.unread else ''}.",
                "Give a video or a folder of images as the source, and this file with --events. "
                "To watch the events alone: evslomo convert EVENTS --fps 1000 -o events.mp4",
            )
        if len(self.frames) < 2:
            plural = "" if self.frames else "s"
            raise InputError(
                f"{self.name} has only {len(self.frames)} frame{plural}; at least 2 are needed.",
                "Add frames, or widen --start and --end.",
            )
        return self.frames


def _read_delayed(stream: EventStream, delay_us: int, span: Span) -> Iterator[Events]:
    earlier = Span(span.start_us - delay_us, span.end_us - delay_us)
    return (replace(chunk, t=chunk.t + delay_us) for chunk in stream.read(earlier))
