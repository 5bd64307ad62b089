"""Fewer events to judge by, so that a check costs the same at any event rate."""

import numpy as np

from evslomo.core import Events, Size
from evslomo.core.compiled import compiled

_COUNTED_EVENTS = 1_000_000  # takes about 2 ms
_WINDOW_EVENTS = 2_000_000  # a few to each pixel of the largest sensors
_LEAST_WINDOW_US = 12_000  # Twice this holds two cycles of the mains.


def window_us(rate_hz: float, longest_us: int) -> int:
    """How long a stretch of events to hold at once, at this rate."""
    return int(min(max(1e6 * _WINDOW_EVENTS / max(rate_hz, 1), _LEAST_WINDOW_US), longest_us))


def thinned(events: Events, most: int) -> Events:
    """Every n-th event, so that at most `most` are left."""
    step = _step(events, most)
    if step == 1:
        return events
    return Events(*(column[::step].copy() for column in (events.x, events.y, events.t, events.p)))


def cell_counts(events: Events, grid: Size, size: Size) -> np.ndarray:
    """(2, H, W) float32: the ON and OFF events in each cell of `size`, which covers `grid`.

    Above a million events, the counts are estimated from every n-th.
    """
    counts, step = np.zeros((2, *size.shape), np.float32), _step(events, _COUNTED_EVENTS)
    scale = size.width / grid.width, size.height / grid.height
    _count(events.x, events.y, events.p, step, scale, counts)
    return counts


def _step(events: Events, most: int) -> int:
    return max(-(-len(events) // most), 1)


@compiled
def _count(
    x: np.ndarray,
    y: np.ndarray,
    p: np.ndarray,
    step: int,
    scale: tuple[float, float],
    counts: np.ndarray,
) -> None:
    _, height, width = counts.shape
    for i in range(0, len(x), step):
        column = min(max(int((x[i] + 0.5) * scale[0]), 0), width - 1)
        row = min(max(int((y[i] + 0.5) * scale[1]), 0), height - 1)
        counts[int(p[i] < 0), row, column] += step
