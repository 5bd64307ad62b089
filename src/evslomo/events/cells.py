"""Events by cell of a coarse grid, for checks that must cost little beside the model."""

import numpy as np

from evslomo.core import Events, Size
from evslomo.core.compiled import compiled


@compiled
def _locate(
    x: np.ndarray, y: np.ndarray, grid: tuple[int, int], size: tuple[int, int]
) -> np.ndarray:
    found = np.empty(len(x), np.intp)
    scale_x, scale_y = size[0] / grid[0], size[1] / grid[1]
    for i in range(len(x)):
        column = min(max(int((x[i] + 0.5) * scale_x), 0), size[0] - 1)
        row = min(max(int((y[i] + 0.5) * scale_y), 0), size[1] - 1)
        found[i] = row * size[0] + column
    return found


def cells(events: Events, grid: Size, size: Size) -> np.ndarray:
    """Each event's flat index in an image of `size` that covers the same view as `grid`."""
    return _locate(events.x, events.y, (grid.width, grid.height), (size.width, size.height))


def tally(cell: np.ndarray, size: Size, weights: np.ndarray | None = None) -> np.ndarray:
    """(H, W) float32 numbers of events, or sums of their `weights`, from `cells`."""
    return np.bincount(cell, weights, size.pixels).astype(np.float32).reshape(size.shape)


def without(events: Events, grid: Size, unwanted: np.ndarray) -> Events:
    """Drop the events where an (H, W) bool image, of any resolution, is true."""
    dropped = unwanted.ravel()[cells(events, grid, Size.of(unwanted))]
    return events[~dropped] if dropped.any() else events
