"""Pixels that fire whatever they see.

A vibrating marker also makes single pixels fire all the time. But their brightness comes back, so
they fire as many ON events as OFF, and the edge that crosses them crosses a neighbour too.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from evslomo.checks.sampling import cell_counts
from evslomo.core import Events, Size
from evslomo.core.compiled import compiled

_MIN_EVENTS = 8  # in the whole sample, and beyond what the neighbours explain
_TIMES_NEIGHBOURS = 4  # Thresholds differ too little between pixels to explain this ratio.
_CLUSTER = 4  # This many hot pixels may lie together without hiding each other.
_REACH_PX = 2
_MOST_IMBALANCE = 3  # ON to OFF, or OFF to ON: beyond any usual ratio of a sensor's thresholds


class HotPixels:
    """Finds pixels that fire far more than their neighbours, in most stretches of a recording."""

    def __init__(self, grid: Size) -> None:
        self._grid, self._stretches = grid, 0
        self._on_off = np.zeros((2, *grid.shape), np.float32)
        self._active = np.zeros(grid.shape, np.uint8)

    def add(self, stretch: Events) -> None:
        fired = cell_counts(stretch, self._grid, self._grid)
        self._on_off += fired
        self._active += fired.any(axis=0)
        self._stretches += 1

    def found(self) -> np.ndarray:
        """(H, W) bool."""
        fired = self._on_off.sum(axis=0)
        returns = self._on_off.max(axis=0) <= _MOST_IMBALANCE * self._on_off.min(axis=0)
        hot = (fired >= _MIN_EVENTS) & (self._active >= self._stretches / 2)
        _keep_outliers(hot, np.pad(fired, _REACH_PX))

        rows, columns = np.nonzero(hot & returns)
        side = 2 * _REACH_PX + 1
        around = sliding_window_view(np.pad(fired * returns, _REACH_PX), (side, side))
        company = _TIMES_NEIGHBOURS * around[rows, columns] >= fired[rows, columns, None, None]
        hot[rows, columns] = company.sum(axis=(1, 2)) == 1  # itself alone
        return hot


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
