"""A recording: frames, events and trigger edges."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from evslomo.core.errors import InputError
from evslomo.core.events import Events, EventStream, Span
from evslomo.core.frames import FrameStream, Size


@dataclass(frozen=True, eq=False)
class Triggers:
    """Edges on the events' clock: `t` int64 microseconds, `rising` bool, `channel` uint8."""

    t: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    rising: np.ndarray = field(default_factory=lambda: np.empty(0, bool))
    channel: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint8))

    def __len__(self) -> int:
        return len(self.t)


@dataclass(frozen=True, eq=False)
class Recording:
    """Streams that are read on demand. Either stream may be missing.

    `video` is the `VideoIndex` of the file that the frames come from, if that is a video: its
    sound and colour tags carry over to the output. `unread` names the file's other streams, such
    as motion sensors.
    """

    name: str
    frames: FrameStream | None = None
    events: EventStream | None = None
    triggers: Triggers = field(default_factory=Triggers)
    video: Any = None
    unread: tuple[str, ...] = ()

    @classmethod
    def from_arrays(
        cls,
        images: Sequence[np.ndarray] | np.ndarray,
        times_us: ArrayLike,
        events: Events | np.ndarray | None = None,
        *,
        event_size: tuple[int, int] | None = None,
        exposures_us: ArrayLike = 0,
        name: str = "arrays",
    ) -> "Recording":
        """`events` may be a structured array with fields x, y, t (microseconds) and p.

        `event_size` is the event camera's (width, height), by default that of the frames.
        """
        frames = FrameStream.from_arrays(images, times_us, exposures_us)
        if events is None:
            return cls(name, frames)
        if not isinstance(events, Events):
            if not set("xytp") <= set(events.dtype.names or ()):
                raise InputError(
                    "The event array lacks the fields x, y, t and p.",
                    "Give a structured array, or Events.from_arrays(x, y, t_us, p).",
                )
            events = Events.from_arrays(*(events[column] for column in "xytp"))
        return cls(name, frames, EventStream.from_events(events, Size(*event_size or frames.size)))

    def delayed(self, delay_us: int) -> "Recording":
        """The recording with its events so much later."""
        if not delay_us or (stream := self.events) is None:
            return self

        def read(span: Span) -> Iterator[Events]:
            earlier = Span(span.start_us - delay_us, span.end_us - delay_us)
            return (replace(chunk, t=chunk.t + delay_us) for chunk in stream.read(earlier))

        return replace(self, events=replace(stream, read=read))

    @property
    def key_frames(self) -> FrameStream:
        """The frames, for jobs that need at least one gap."""
        if self.frames is None:
            raise InputError(
                f"{self.name} holds no frames.",
                "Give a video or a folder of images as the source, and this file with --events.",
            )
        if len(self.frames) < 2:
            raise InputError(
                f"{self.name} has only {len(self.frames)} frame; at least 2 are needed.",
                "Add frames, or widen --start and --end.",
            )
        return self.frames
