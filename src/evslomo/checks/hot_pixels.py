"""Pixels that fire whatever they see.

A vibrating marker also makes single pixels fire all the time. But their brightness comes back, so
they fire as many ON events as OFF, and the edge that crosses them crosses others nearby.
"""

import numpy as np

from evslomo.checks.sampling import cell_counts
from evslomo.core import Events, Size
from evslomo.core.compiled import compiled

_MIN_EVENTS = 8  # in the whole sample, and beyond what the neighbours explain
_TIMES_NEIGHBOURS = 4  # Thresholds differ too little between pixels to explain this ratio.
_CLUSTER = 4  # This many hot pixels may lie together without hiding each other.
_REACH_PX = 2
_TIMES_COMPANY = 2  # Two pixels that one edge crosses fire about as often.
_REGULAR = 0.2  # Net counts vary less than this share of what random polarities would give.
_REGULAR_REACH_PX = 8  # A faint edge makes only scattered pixels fire, but those fire regularly.
_MOST_IMBALANCE = 3  # ON to OFF, or OFF to ON: beyond any usual ratio of a sensor's thresholds


class HotPixels:
    """Finds pixels that fire far more than their neighbours, in most stretches of a recording."""

    def __init__(self, grid: Size) -> None:
        self._grid, self._stretches = grid, 0
        self._on_off = np.zeros((2, *grid.shape), np.float32)
        self._net_squares = np.zeros(grid.shape, np.float32)
        self._active = np.zeros(grid.shape, np.uint8)

    def add(self, stretch: Events) -> None:
        fired = cell_counts(stretch, self._grid, self._grid)
        self._on_off += fired
        self._net_squares += (fired[0] - fired[1]) ** 2
        self._active += fired[0] + fired[1] > 0
        self._stretches += 1

    def found(self) -> np.ndarray:
        """(H, W) bool."""
        on, off = self._on_off
        fired = on + off
        hot = (fired >= _MIN_EVENTS) & (self._active >= self._stretches / 2)
        _keep_outliers(hot, np.pad(fired, _REACH_PX))

        to_and_fro = fired * (np.maximum(on, off) <= _MOST_IMBALANCE * np.minimum(on, off))
        for y, x in np.argwhere(hot & (to_and_fro > 0)):
            scatter = self._net_squares[y, x] - (on[y, x] - off[y, x]) ** 2 / self._stretches
            reach = _REGULAR_REACH_PX if scatter < _REGULAR * fired[y, x] else _REACH_PX
            near = to_and_fro[max(y - reach, 0) : y + reach + 1, max(x - reach, 0) : x + reach + 1]
            hot[y, x] = np.sum(_TIMES_COMPANY * near >= fired[y, x]) == 1  # itself alone
        return hot


def without_hot(events: Events, hot: np.ndarray) -> Events:
    """The events of the pixels where (H, W) `hot` is false."""
    columns = events.x, events.y, events.t, events.p
    kept = Events(*map(np.empty_like, columns))
    return kept[: _copy_cool(*columns, hot, kept.x, kept.y, kept.t, kept.p)]


@compiled
def _copy_cool(
    x: np.ndarray,
    y: np.ndarray,
    t: np.ndarray,
    p: np.ndarray,
    hot: np.ndarray,
    kept_x: np.ndarray,
    kept_y: np.ndarray,
    kept_t: np.ndarray,
    kept_p: np.ndarray,
) -> int:
    """One pass, where indexing by a mask would take five. Returns the number kept."""
    count, (height, width) = 0, hot.shape
    for i in range(len(t)):
        kept_x[count], kept_y[count], kept_t[count], kept_p[count] = x[i], y[i], t[i], p[i]
        count += not hot[min(int(y[i] + 0.5), height - 1), min(int(x[i] + 0.5), width - 1)]
    return count


@compiled
def _keep_outliers(hot: np.ndarray, padded: np.ndarray) -> None:
    """Clear each pixel of `hot` that has more than a cluster's worth of busy pixels around it."""
    side = 2 * _REACH_PX + 1
    for row in range(hot.shape[0]):
        for column in range(hot.shape[1]):
            if hot[row, column]:
                own = padded[row + _REACH_PX, column + _REACH_PX]
                busy = 0
                for fired in padded[row : row + side, column : column + side].flat:
                    busy += _TIMES_NEIGHBOURS * fired + _MIN_EVENTS > own
                hot[row, column] = busy <= _CLUSTER
