"""Events as voxel grids: images of their polarity in successive time bins."""

import numpy as np

from evslomo.core import Events, Size, Span
from evslomo.core.compiled import compiled
from evslomo.events.sums import splat


@compiled
def _deposit(
    x: np.ndarray, y: np.ndarray, z: np.ndarray, mass: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(x)):
        position = min(max(z[i], 0.0), len(out) - 1.0)
        for plane in range(int(position), int(np.ceil(position)) + 1):
            splat(out, plane, x[i], y[i], mass[i] * (1 - abs(position - plane)))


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
