"""Events as images."""

import numpy as np

from evslomo.core import Events, Size
from evslomo.core.compiled import compiled
from evslomo.signal.images import resize


@compiled
def _count(x: np.ndarray, y: np.ndarray, p: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(x)):
        out[1 if p[i] < 0 else 0, y[i], x[i]] += 1


@compiled
def _spread(x: np.ndarray, y: np.ndarray, p: np.ndarray, out: np.ndarray) -> None:
    last_row, last_column = out.shape[1] - 1, out.shape[2] - 1
    for i in range(len(x)):
        u, v = min(max(x[i], 0.0), last_column), min(max(y[i], 0.0), last_row)
        left, top = int(u), int(v)
        right, bottom = min(left + 1, last_column), min(top + 1, last_row)
        a, b, sign = u - left, v - top, 1 if p[i] < 0 else 0
        out[sign, top, left] += (1 - a) * (1 - b)
        out[sign, top, right] += a * (1 - b)
        out[sign, bottom, left] += (1 - a) * b
        out[sign, bottom, right] += a * b


def counts(events: Events, grid: Size, size: Size | None = None) -> np.ndarray:
    """ON and OFF events per pixel of `grid`: (2, H, W) float32, resized if `size` is given.

    Events must lie inside the grid. Fractional ones are shared among the four nearest pixels.
    """
    out = np.zeros((2, *grid.shape), np.float32)
    (_spread if events.x.dtype.kind == "f" else _count)(events.x, events.y, events.p, out)
    return out if size in (None, grid) else np.stack([resize(plane, size) for plane in out])
