"""Events as images."""

import numpy as np

from evslomo.core import Events, Size
from evslomo.core.compiled import compiled
from evslomo.imaging.images import resize


@compiled
def splat(planes: np.ndarray, n: int, x: float, y: float, value: float) -> None:
    """Add a value at a point inside plane `n`, shared among the four nearest pixels."""
    if not isinstance(x, (float, np.float32)):
        planes[n, int(y), int(x)] += value
        return
    last_row, last_column = planes.shape[1] - 1, planes.shape[2] - 1
    u, v = min(max(x, 0.0), last_column), min(max(y, 0.0), last_row)
    left, top = int(u), int(v)
    right, bottom = min(left + 1, last_column), min(top + 1, last_row)
    a, b = u - left, v - top
    planes[n, top, left] += value * (1 - a) * (1 - b)
    planes[n, top, right] += value * a * (1 - b)
    planes[n, bottom, left] += value * (1 - a) * b
    planes[n, bottom, right] += value * a * b


@compiled
def _count(x: np.ndarray, y: np.ndarray, p: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(x)):
        splat(out, 1 if p[i] < 0 else 0, x[i], y[i], 1.0)


def counts(events: Events, grid: Size, size: Size | None = None) -> np.ndarray:
    """ON and OFF events per pixel of `grid`: (2, H, W) float32, resized if `size` is given."""
    out = np.zeros((2, *grid.shape), np.float32)
    _count(events.x, events.y, events.p, out)
    return out if size is None or size == grid else np.stack([resize(plane, size) for plane in out])


def reversals(events: Events, grid: Size) -> np.ndarray:
    """(H, W): how often each pixel changes between ON and OFF."""
    return _reversals(events.x, events.y, events.p, grid)


def vibrates(events: Events, grid: Size) -> bool:
    """Whether most of a gap's events come from a small part that swings three times or more.

    Key frames then show only a chance phase or a blur of it, and say little about those events.
    """
    swinging = reversals(events, grid) >= 6
    if not 0 < swinging.mean() < 0.25:
        return False
    return bool(counts(events, grid).sum(0)[swinging].sum() > len(events) / 2)


@compiled
def _reversals(x: np.ndarray, y: np.ndarray, p: np.ndarray, grid: Size) -> np.ndarray:
    found = np.zeros((grid.height, grid.width), np.float32)
    latest = np.zeros((grid.height, grid.width), np.int8)
    for i in range(len(p)):
        row, column = min(int(y[i] + 0.5), grid.height - 1), min(int(x[i] + 0.5), grid.width - 1)
        found[row, column] += latest[row, column] == -p[i]
        latest[row, column] = p[i]
    return found
