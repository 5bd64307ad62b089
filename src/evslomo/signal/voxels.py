"""Events as voxel grids: images of their polarity in successive time bins."""

import numpy as np

from evslomo.core import Events, Size, Span
from evslomo.core.compiled import compiled


@compiled
def _deposit(
    x: np.ndarray, y: np.ndarray, z: np.ndarray, mass: np.ndarray, out: np.ndarray
) -> None:
    bins, rows, columns = out.shape
    for i in range(len(x)):
        u = min(max(float(x[i]), 0.0), columns - 1.0)
        v = min(max(float(y[i]), 0.0), rows - 1.0)
        w = min(max(z[i], 0.0), bins - 1.0)
        for plane in range(int(w), int(np.ceil(w)) + 1):
            for row in range(int(v), int(np.ceil(v)) + 1):
                share = mass[i] * (1 - abs(w - plane)) * (1 - abs(v - row))
                for column in range(int(u), int(np.ceil(u)) + 1):
                    out[plane, row, column] += share * (1 - abs(u - column))


def voxel_grid(
    events: Events, span: Span, bins: int, grid: Size, on: float = 1.0, off: float = -1.0
) -> np.ndarray:
    """Spread each event of `span` over the two nearest time bins. Returns (bins, H, W) float32.

    An ON event adds `on` and an OFF event adds `off`. Bins divide `span`, not the first to last
    event, so that a quiet gap keeps its timing. An event beyond the outermost bin centres goes
    wholly to that bin, so the bins sum to the plain event sum. Fractional coordinates are shared
    among the four nearest pixels.
    """
    out = np.zeros((bins, *grid.shape), np.float32)
    events = events.during(span)
    if len(events):
        position = (events.t - span.start_us) * (bins / span.duration_us) - 0.5
        _deposit(events.x, events.y, position, np.where(events.p > 0, float(on), float(off)), out)
    return out
