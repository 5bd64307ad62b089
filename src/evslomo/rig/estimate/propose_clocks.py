"""Likely clock offsets, from how busy each camera's scene is over time."""

from dataclasses import dataclass

import numpy as np

from evslomo.core import EventStream, Span

_TICKS = 4
"""Ticks to a frame interval. Matching finds the offset from an eighth of an interval away."""
_BATCH = 500_000
"""Frame times that are scored at once; it bounds memory."""


@dataclass(frozen=True, eq=False)
class EventRate:
    """The number of events in each of the `ticks` of `tick_us` that has any, and their span."""

    ticks: np.ndarray
    counts: np.ndarray
    tick_us: int
    span: Span

    @classmethod
    def of(cls, stream: EventStream, interval_us: float) -> "EventRate | None":
        """None for a stream with no events."""
        tick_us = max(1, round(interval_us / _TICKS))
        ticks, counts, ends = [], [], []
        for chunk in filter(len, stream):
            tick = chunk.t // tick_us
            starts = np.append(0, np.flatnonzero(tick[1:] != tick[:-1]) + 1)
            ticks.append(tick[starts])
            counts.append(np.diff(starts, append=len(tick)))
            ends += [int(chunk.t[0]), int(chunk.t[-1])]
        if not ends:
            return None
        return cls(np.concatenate(ticks), np.concatenate(counts), tick_us, Span(ends[0], ends[-1]))

    def between(self, times_us: np.ndarray) -> np.ndarray:
        """The number of events between each time and the next along the last axis."""
        ticks = np.repeat(self.ticks - self.ticks[0], 2) + np.tile([0, 1], len(self.ticks))
        totals = np.repeat(np.append(0, np.cumsum(self.counts)), 2)[1:-1]
        # Chunks may share a tick, which must not turn the times back.
        ticks = np.maximum.accumulate(ticks)
        return np.diff(np.interp(times_us / self.tick_us - self.ticks[0], ticks, totals))

    def likeness(self, times_us: np.ndarray, activity: np.ndarray) -> np.ndarray:
        """How well the frames' activity follows the events for each row of frame times.

        Correlations of the values and of their changes, weighted by the gaps they rest on.
        """
        slack = 2 * self.tick_us
        known = (times_us >= self.span.start_us - slack) & (times_us <= self.span.end_us + slack)
        both = known[:, 1:] & known[:, :-1]
        events, frames = np.sqrt(self.between(times_us)), np.sqrt(activity)
        values = _correlation(events, frames, both)
        changes = _correlation(np.diff(events), np.diff(frames), both[:, 1:] & both[:, :-1])
        return (values + changes) * np.sqrt(both.sum(axis=1))


def likely_offsets(
    rate: EventRate, times_us: np.ndarray, activity: np.ndarray, count: int
) -> list[int]:
    """Up to `count` offsets of the event clock, half an interval apart, or less if few.

    The first are around zero, since most clocks are nearly right. Frames and events overlap by
    half of the shorter of the two, or more.
    """
    first, last = int(times_us[0]), int(times_us[-1])
    overlap = min(last - first, rate.span.duration_us) // 2
    middle = (first + last) // 2 // rate.tick_us
    # Only offsets near events are tried, so that a stray time stamp costs nothing.
    reach = (last - first) // 2 // rate.tick_us + 1
    blocks = np.unique(np.add.outer(np.unique(rate.ticks // reach), [-1, 0, 1]))
    offsets = (np.add.outer(blocks * reach, np.arange(reach)).ravel() - middle) * rate.tick_us
    low, high = rate.span.start_us + overlap - last, rate.span.end_us - overlap - first
    offsets = offsets[(offsets >= low - rate.tick_us) & (offsets <= high + rate.tick_us)]
    parts = np.array_split(offsets, len(offsets) * len(times_us) // _BATCH + 1)
    scores = np.concatenate([rate.likeness(np.add.outer(p, times_us), activity) for p in parts])
    scores[np.abs(offsets) <= _TICKS * rate.tick_us] = np.inf

    ranked = offsets[np.argsort(-scores, kind="stable")[: 3 * count]].tolist()
    apart: list[int] = []
    for offset in ranked:
        if all(abs(offset - other) > rate.tick_us for other in apart):
            apart.append(offset)
    return list(dict.fromkeys(apart + ranked))[:count]


def _correlation(rows: np.ndarray, values: np.ndarray, known: np.ndarray) -> np.ndarray:
    count = np.maximum(known.sum(axis=1, keepdims=True), 1)
    a, b = ((v - np.sum(v * known, 1, keepdims=True) / count) * known for v in (rows, values))
    return np.sum(a * b, 1) / (np.sqrt(np.sum(a * a, 1) * np.sum(b * b, 1)) + 1e-12)
