"""Events, in memory and as a stream."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from evslomo.core.arrays import as_array, as_microseconds
from evslomo.core.errors import InputError, warn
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
_AFTER_ALL = Span(ALL_TIME.end_us, ALL_TIME.end_us)

COLUMN_NAMES = {
    "x": ("x", "xs", "col", "column"),
    "y": ("y", "ys", "row"),
    "t": ("t", "ts", "time", "times", "timestamp", "timestamps", "stamp", "stamps", "t_us"),
    "p": ("p", "ps", "pol", "pols", "polarity", "polarities", "on", "sign"),
}
_LARGE_WINDOW_EVENTS = 25_000_000  # 325 MB, which joining its chunks would double.


def coordinates(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both as uint16 if they are whole numbers that fit, else both as float32."""
    whole = all(
        c.dtype == np.uint16
        or (c.dtype.kind in "iu" and c.min(initial=0) >= 0 and int(c.max(initial=0)) < 2**16)
        for c in (x, y)
    )
    kind = np.uint16 if whole else np.float32
    return np.ascontiguousarray(x, kind), np.ascontiguousarray(y, kind)


def signs(p: np.ndarray, what: object) -> np.ndarray:
    """Polarities as int8 -1, 0 or +1. `what` names their source in the error."""
    if p.dtype.kind == "b":
        return (p != 0).view(np.int8)
    high = p.max(initial=0)
    if high > 1 and (low := p[p > 0].min()) < high:
        raise InputError(
            f"The polarities in {what} include both {low} and {high}.",
            "Store ON as 1, and OFF as 0 or as -1 in a signed type.",
        )
    if high <= 1 and p.dtype.kind in "iu" and p.min(initial=0) >= -1:
        return np.ascontiguousarray(p, np.int8)
    return (p > 0).view(np.int8) - (p < 0).view(np.int8)


class Polarities(NamedTuple):
    """How many events are marked -1, 0 and +1, which settles what 0 means."""

    negative: int = 0
    zero: int = 0
    positive: int = 0

    def adding(self, p: np.ndarray) -> "Polarities":
        marked, negative = np.count_nonzero(p), np.count_nonzero(p < 0)
        more = (negative, len(p) - marked, marked - negative)
        return Polarities(*(int(a + b) for a, b in zip(self, more, strict=True)))

    @property
    def zero_is_off(self) -> bool:
        """Where -1 is common, 0 marks something else, such as a frame's readout or padding."""
        return 10 * self.negative <= self.positive

    def report(self, what: object) -> None:
        if self.zero and not self.zero_is_off:
            warn(f"{what}: {self.zero:,} events of polarity 0, beside -1 and +1, were left out.")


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
        x, y, t, p = (as_array(column, "The events' columns") for column in (x, y, t_us, p))
        if not x.shape == y.shape == t.shape == p.shape or t.ndim != 1:
            raise InputError("The event arrays x, y, t and p must be flat and of one length.")
        t = as_microseconds(t, "The event times")
        p = signs(p, "the event arrays")
        polarities = Polarities().adding(p)
        polarities.report("The event arrays")
        return cls(*coordinates(x, y), t, p).signed(polarities.zero_is_off).sorted()

    @classmethod
    def of(cls, events: Any) -> "Events":
        """Take a dict, data frame or structured array of columns, or `dv-processing`'s store.

        The columns are named like x, y, t and p, with times in microseconds. A list of such batches
        is joined.
        """
        if isinstance(events, Events):
            return events
        if isinstance(events, list | tuple) and all(_column_names(_table(b)) for b in events):
            return cls.concatenate(map(cls.of, events)).sorted()
        names = _column_names(table := _table(events))
        found = [
            [name for name in names if str(name).lower() in usual]
            for usual in COLUMN_NAMES.values()
        ]
        if any(len(fitting) != 1 for fitting in found):
            held = f"the columns {', '.join(map(str, names))}" if names else "no named columns"
            raise InputError(
                f"The events are {type(events).__name__} with {held}.",
                "Give a dict or a structured array with x, y, t and p, "
                "or Events.from_arrays(x, y, t_us, p).",
            )
        x, y, t, p = (as_array(table[name], f"The events' {name}") for (name,) in found)
        return cls.from_arrays(x, y, t, p)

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

    def signed(self, zero_is_off: bool) -> "Events":
        """With each polarity of 0 made -1, or else left out."""
        if self.p.all():
            return self
        return replace(self, p=self.p - (self.p == 0)) if zero_is_off else self[self.p != 0]

    def sorted(self) -> "Events":
        if np.all(self.t[1:] >= self.t[:-1]):
            return self
        return self[np.argsort(self.t, kind="stable")]

    def during(self, span: Span) -> "Events":
        return self[slice(*np.searchsorted(self.t, span))]

    def inside(self, size: Size) -> "Events":
        """The events whose nearest pixel lies on a grid of this size."""
        if self.x.dtype.kind == "u":
            if self.x.max(initial=0) < size.width and self.y.max(initial=0) < size.height:
                return self
            seen = (self.x < size.width) & (self.y < size.height)
        else:
            seen = (self.x >= -0.5) & (self.x < size.width - 0.5)
            seen &= (self.y >= -0.5) & (self.y < size.height - 0.5)
        return self if seen.all() else self[seen]


def _table(events: Any) -> Any:
    return events.numpy() if type(events).__name__.startswith("EventStor") else events


def _column_names(table: Any) -> list[Any]:
    fields = getattr(getattr(table, "dtype", None), "names", None)
    return list(fields or (table.keys() if hasattr(table, "keys") else []))


EventReader = Callable[[Span], Iterator[Events]]


@dataclass(frozen=True, eq=False)
class EventStream:
    """Events on a grid of `size`, read on demand.

    `read(span)` yields the events of the span in bounded chunks, in time order and inside the
    grid. It may be called many times, from any thread or process, and can be pickled. `seekable`
    says that it starts late in the stream at little cost. `mask` is (height, width) bool, true
    where the camera sees; None means everywhere.
    """

    size: Size
    read: EventReader
    seekable: bool = True
    mask: np.ndarray | None = None

    @classmethod
    def from_events(cls, events: Events, size: Size) -> "EventStream":
        seen = events.inside(size)
        if strays := len(events) - len(seen):
            warn(
                f"{strays:,} of {len(events):,} events lie outside the {size} grid and were "
                "left out. If that size is wrong, pass event_size."
            )
        return cls(size, partial(_read_held, seen))

    def __iter__(self) -> Iterator[Events]:
        return self.read(ALL_TIME)

    def map(self, change: Callable[[Events], Events]) -> "EventStream":
        """Pass each chunk through a function that leaves times as they are."""
        return replace(self, read=partial(_read_mapped, self.read, change))

    def windows(self, spans: Sequence[Span]) -> Iterator[Events]:
        """The events of each span. Spans may overlap; their starts and their ends must rise."""
        held: list[Events] = []
        chunks: Iterator[Events] | None = None
        for span, following in zip(spans, [*spans[1:], _AFTER_ALL], strict=False):
            chunks = chunks or filter(len, self.read(Span(span.start_us, spans[-1].end_us)))
            if _hold_until(span, chunks, held):
                window = Events.concatenate(chunk.during(span) for chunk in held)
                seeks = self.seekable and following.start_us > span.end_us
            else:
                held.clear()
                window, seeks = self._large_window(span), True
            if seeks:
                chunks, held = None, []
            else:
                held = [chunk for chunk in held if chunk.t[-1] >= following.start_us]
            yield window
            del window

    def _large_window(self, span: Span) -> Events:
        """Counted first, so that it is refused before it is held, and otherwise held only once."""
        count, kinds = 0, set()
        for chunk in self.read(span):
            check_gap_events(count := count + len(chunk), span.start_us)
            kinds.add(chunk.x.dtype)
        x, y = np.empty((2, count), np.result_type(*kinds))
        window, start = Events(x, y, np.empty(count, np.int64), np.empty(count, np.int8)), 0
        for chunk in self.read(span):
            for name in "xytp":
                getattr(window, name)[start : start + len(chunk)] = getattr(chunk, name)
            start += len(chunk)
        return window


def _hold_until(span: Span, chunks: Iterator[Events], held: list[Events]) -> bool:
    """Add chunks to `held` up to the end of the span. False if that takes too many."""
    count = sum(len(chunk.during(span)) for chunk in held)
    while (not held or held[-1].t[-1] < span.end_us) and (chunk := next(chunks, None)):
        if chunk.t[-1] >= span.start_us:
            held.append(chunk)
            check_gap_events(count := count + len(chunk.during(span)), span.start_us)
            if count > _LARGE_WINDOW_EVENTS and len(held) > 1:
                return False
    return True


def _read_held(events: Events, span: Span) -> Iterator[Events]:
    yield events.during(span)


def _read_mapped(
    read: EventReader, change: Callable[[Events], Events], span: Span
) -> Iterator[Events]:
    return map(change, read(span))
