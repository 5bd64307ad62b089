"""Pixels that fire whatever they see."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from evslomo.core import Events, Size
from evslomo.events.cells import cells, tally

_MIN_EVENTS = 8
_TIMES_NEIGHBOURS = 4
_CLUSTER = 4  # This many hot pixels may lie together without hiding each other.


class HotPixels:
    """Finds pixels that fire far more than their neighbours, in most stretches of a recording.

    Anything real that fires one pixel for long fires the pixels around it too.
    """

    def __init__(self, grid: Size) -> None:
        self._grid, self._stretches = grid, 0
        self._events, self._active = np.zeros((2, *grid.shape), np.float32)

    def add(self, stretch: Events) -> None:
        fired = tally(cells(stretch, self._grid, self._grid), self._grid)
        self._events += fired
        self._active += fired > 0
        self._stretches += 1

    def found(self) -> np.ndarray:
        """(H, W) bool."""
        hot = (self._events >= _MIN_EVENTS) & (self._active >= self._stretches / 2)
        around = sliding_window_view(np.pad(self._events, 2), (5, 5))
        for row in np.flatnonzero(hot.any(axis=1)):
            columns = np.flatnonzero(hot[row])
            level = np.sort(around[row, columns].reshape(-1, 25))[:, -_CLUSTER - 1]
            hot[row, columns] = (
                self._events[row, columns] >= _TIMES_NEIGHBOURS * level + _MIN_EVENTS
            )
        return hot
