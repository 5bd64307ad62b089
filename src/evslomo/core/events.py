"""Events, in memory and as a stream."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from evslomo.core.errors import InputError
from evslomo.core.frames import Size
from evslomo.core.limits import check_gap_events


class Span(NamedTuple):
    """The times from `start_us` up to, but without, `end_us`."""

    start_us: int
    end_us: int

    @property
    def duration_us(self) -> int:
        return self.end_us - self.start_us


ALL_TIME = Span(-(2**62), 2**62)


def coordinates(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both as uint16 if they are whole numbers that fit, else both as float32."""
    whole = all(
        c.dtype == np.uint16
        or (c.dtype.kind in "iu" and c.min(initial=0) >= 0 and int(c.max(initial=0)) < 2**16)
        for c in (x, y)
    )
    kind = np.uint16 if whole else np.float32
    return np.ascontiguousarray(x, kind), np.ascontiguousarray(y, kind)


@dataclass(frozen=True, eq=False)
class Events:
    """Four parallel arrays in time order.

    `x` and `y` are uint16, or float32 where they are fractional, with pixel centres at whole
    numbers. `t` is int64 microseconds and `p` is int8, -1 or +1.
    """

    x: np.ndarray
    y: np.ndarray
    t: np.ndarray
    p: np.ndarray

    @classmethod
    def from_arrays(cls, x: ArrayLike, y: ArrayLike, t_us: ArrayLike, p: ArrayLike) -> "Events":
        """Take any number types, any order, and polarity as bool, 0/1 or -1/+1."""
        x, y, t, p = (np.asarray(column) for column in (x, y, t_us, p))
        if not x.shape == y.shape == t.shape == p.shape or t.ndim != 1:
            raise InputError("The event arrays x, y, t and p must be flat and of one length.")
        x, y = coordinates(x, y)
        t = np.ascontiguousarray(np.rint(t) if t.dtype.kind == "f" else t, np.int64)
        return cls(x, y, t, (p > 0).astype(np.int8) * 2 - 1).sorted()

    @classmethod
    def concatenate(cls, parts: Iterable["Events"]) -> "Events":
        filled = [part for part in parts if len(part)]
        if len(filled) == 1:
            return filled[0]
        if not filled:
            return cls(*(np.empty(0, kind) for kind in (np.uint16, np.uint16, np.int64, np.int8)))
        return cls(*(np.concatenate([getattr(part, name) for part in filled]) for name in "xytp"))

    def __len__(self) -> int:
        return len(self.t)

    def __getitem__(self, index: slice | np.ndarray) -> "Events":
        return Events(self.x[index], self.y[index], self.t[index], self.p[index])

    def sorted(self) -> "Events":
        if np.all(self.t[1:] >= self.t[:-1]):
            return self
        return self[np.argsort(self.t, kind="stable")]

    def during(self, span: Span) -> "Events":
        return self[slice(*np.searchsorted(self.t, span))]

    def inside(self, size: Size) -> "Events":
        """The events whose nearest pixel lies on a grid of this size."""
        if self.x.dtype.kind == "u":
            seen = (self.x < size.width) & (self.y < size.height)
        else:
            seen = (self.x >= -0.5) & (self.x < size.width - 0.5)
            seen &= (self.y >= -0.5) & (self.y < size.height - 0.5)
        return self if seen.all() else self[seen]


@dataclass(frozen=True, eq=False)
class EventStream:
    """Events on a grid of `size`, read on demand.

    `read(span)` yields the events of the span in bounded chunks, in time order and inside the
    grid. It may be called many times, from any thread or process. `seekable` says that it
    starts late in the stream at little cost. `mask` is (height, width) bool, true where the
    camera sees; None means everywhere.
    """

    size: Size
    read: Callable[[Span], Iterator[Events]]
    seekable: bool = True
    mask: np.ndarray | None = None

    @classmethod
    def from_events(cls, events: Events, size: Size) -> "EventStream":
        seen = events.inside(size)
        return cls(size, lambda span: iter([seen.during(span)]))

    def __iter__(self) -> Iterator[Events]:
        return self.read(ALL_TIME)

    def map(self, change: Callable[[Events], Events]) -> "EventStream":
        """Pass each chunk through a function that leaves times as they are."""
        return replace(self, read=lambda span: map(change, self.read(span)))

    def windows(self, spans: Sequence[Span]) -> Iterator[Events]:
        """The events of each span. Spans may overlap; their starts and their ends must rise."""
        held: list[Events] = []
        for n, span in enumerate(spans):
            if n == 0 or (self.seekable and span.start_us > spans[n - 1].end_us):
                chunks, held = filter(len, self.read(Span(span.start_us, spans[-1].end_us))), []
            held = [chunk for chunk in held if chunk.t[-1] >= span.start_us]
            while (not held or held[-1].t[-1] < span.end_us) and (chunk := next(chunks, None)):
                if chunk.t[-1] >= span.start_us:
                    held.append(chunk)
                    check_gap_events(sum(map(len, held)), span.start_us)
            yield Events.concatenate(chunk.during(span) for chunk in held)
