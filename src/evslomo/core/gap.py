"""The interval between two key frames: what every model is given."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import NamedTuple

import numpy as np

from evslomo.core.events import Events, Span
from evslomo.core.frames import Frame, Size
from evslomo.core.recording import Recording


class Contrast(NamedTuple):
    """How events relate to frames: an event moves `log(luminance + dark)` by +`on` or -`off`.

    Luminance is 0-255. `fit` is the share of the frames' change that the events explain, 0-1.
    """

    on: float = 0.25
    off: float = 0.25
    dark: float = 10.0
    fit: float = 0.0


class Region(NamedTuple):
    """A rectangle of a frame's pixels, from its top left one."""

    x: int
    y: int
    width: int
    height: int

    def cut(self, image: np.ndarray) -> np.ndarray:
        return image[self.y : self.y + self.height, self.x : self.x + self.width]


@dataclass(frozen=True, eq=False)
class Gap:
    """Two key frames, their neighbours where asked for and present, and the events of them all.

    The event `grid` covers the same field of view as the frames, at its own resolution. `mask`
    is true on that grid where the event camera sees; None means everywhere. `contrast` is the
    estimate over the whole recording, if one was made. `region` says that only those pixels of the
    result will be used: a model may leave the others unfinished, but returns whole images.
    """

    first: Frame
    last: Frame
    events: Events
    grid: Size
    before: Frame | None = None
    after: Frame | None = None
    mask: np.ndarray | None = None
    contrast: Contrast | None = None
    region: Region | None = None

    @property
    def span(self) -> Span:
        return Span(self.first.time_us, self.last.time_us)

    @property
    def size(self) -> Size:
        return Size.of(self.first.image)

    @property
    def shared_size(self) -> Size:
        """The size of the frames or of the event grid, whichever has fewer pixels."""
        return min(self.grid, self.size, key=lambda size: size.pixels)

    def map_frames(self, change: Callable[[Frame], Frame]) -> "Gap":
        """Pass each key frame that is present through a function."""
        first, last = change(self.first), change(self.last)
        before, after = (frame and change(frame) for frame in (self.before, self.after))
        return replace(self, first=first, last=last, before=before, after=after)

    def fraction(self, time_us: int) -> float:
        return (time_us - self.first.time_us) / self.span.duration_us

    def time_us(self, fraction: float) -> int:
        return self.first.time_us + round(fraction * self.span.duration_us)


@dataclass(frozen=True, eq=False)
class Clip:
    """A gap with true frames from inside it, to train or score on.

    `flows` is (len(truths), 4, H, W) where the motion is known: x and y in pixels from each true
    frame to the first key frame, then to the last.
    """

    gap: Gap
    truths: Sequence[Frame]
    flows: np.ndarray | None = None


def gaps(
    recording: Recording,
    indices: Sequence[int] | None = None,
    context: bool = False,
    outer_events: bool = True,
) -> Iterator[Gap]:
    """Stream the gaps at rising `indices` (all by default); gap i follows frame i.

    With `context`, each gap also has the key frames before and after it, and unless
    `outer_events` is false, the events out to those.
    """
    frames, stream = recording.key_frames, recording.events
    indices = range(len(frames) - 1) if indices is None else indices
    ends = [(max(i - context, 0), min(i + 1 + context, len(frames) - 1)) for i in indices]
    needed = sorted({i for low, high in ends for i in range(low, high + 1)})
    unread = zip(needed, frames.select(needed), strict=True)
    times, halves = frames.times_us, frames.exposures_us // 2
    heard = ends if outer_events else [(i, i + 1) for i in indices]
    spans = [Span(int(times[a] - halves[a]), int(times[b] + halves[b])) for a, b in heard]
    windows = stream.windows(spans) if stream else repeat(Events.concatenate([]))
    grid, mask = (stream.size, stream.mask) if stream else (frames.size, None)

    held: dict[int, Frame] = {}
    for i, (low, high), events in zip(indices, ends, windows, strict=False):
        held = {n: frame for n, frame in held.items() if n >= low}
        while high not in held:
            held.update([next(unread)])
        yield Gap(held[i], held[i + 1], events, grid, held.get(i - 1), held.get(i + 2), mask)
