"""Each pixel's log brightness over time, interpolated between its events."""

import numpy as np

from evslomo.core import Contrast, Events, Size
from evslomo.core.compiled import compiled
from evslomo.events.sums import splat

# How far, in steps, a pixel has typically moved past its latest event when it comes to rest or
# turns back. If it fires the same way again, it has passed half a step.
_OVERSHOOT = 0.35


def levels(
    events: Events,
    grid: Size,
    size: Size,
    contrast: Contrast,
    times_us: np.ndarray,
    settle_us: float,
) -> np.ndarray:
    """The change of `log(luminance + dark)` up to each of the rising times: (N, H, W) of `size`.

    A plain sum of events is a staircase that lags by half a step. Here a pixel moves evenly from
    one event to the next, except that over a long pause it moves only within `settle_us` of each.
    `size` is at most `grid`.
    """
    changes = np.zeros((len(times_us), *size.shape), np.float32)
    if not len(events):
        return changes
    x, y = events.x, events.y
    if size != grid:
        scale_x, scale_y = np.divide(size, grid, dtype=np.float32)
        x, y = (x + np.float32(0.5)) * scale_x - 0.5, (y + np.float32(0.5)) * scale_y - 0.5
    t, times = (events.t - events.t[0]).astype(float), (times_us - events.t[0]).astype(float)
    around = neighbours(events, grid)
    on, off = (step * size.pixels / grid.pixels for step in contrast[:2])
    _deposit(x, y, t, events.p, around, on, off, times, float(settle_us), changes)
    for n in range(1, len(changes)):
        changes[n] += changes[n - 1]
    return changes


def neighbours(events: Events, grid: Size) -> np.ndarray:
    """(N, 2): the index of the event before and after each one at its pixel, or -1."""
    return _neighbours(events.x, events.y, *grid.shape)


@compiled
def _neighbours(x: np.ndarray, y: np.ndarray, height: int, width: int) -> np.ndarray:
    latest, found = np.full((height, width), -1, np.int32), np.full((len(x), 2), -1, np.int32)
    for i in range(len(x)):
        row, column = min(int(y[i] + 0.5), height - 1), min(int(x[i] + 0.5), width - 1)
        found[i, 0], latest[row, column] = latest[row, column], i
        if found[i, 0] >= 0:
            found[found[i, 0], 1] = i
    return found


@compiled
def _deposit(
    x: np.ndarray,
    y: np.ndarray,
    t: np.ndarray,
    p: np.ndarray,
    neighbours: np.ndarray,
    on: float,
    off: float,
    times: np.ndarray,
    settle: float,
    changes: np.ndarray,
) -> None:
    """Add each event's approach and overshoot, as ramps, to the intervals that end at `times`."""
    for i in range(len(t)):
        before, after = neighbours[i, 0], neighbours[i, 1]
        step = on if p[i] > 0 else -off
        approach, lead, overshoot, tail = step, settle, _OVERSHOOT * step, settle
        if before >= 0:
            earlier = on if p[before] > 0 else -off
            approach -= earlier * (0.5 if p[before] == p[i] else _OVERSHOOT)
            lead = min((t[i] - t[before]) / 2, settle)
        if after >= 0:
            overshoot = step * (0.5 if p[after] == p[i] else _OVERSHOOT)
            tail = min((t[after] - t[i]) / 2, settle)
        done = 0.0
        for n in range(np.searchsorted(times, t[i] - lead), len(times)):
            since = times[n] - t[i]
            level = approach * min(1 + since / (lead + 1e-3), 1)
            level += overshoot * min(max(since / (tail + 1e-3), 0), 1)
            splat(changes, n, x[i], y[i], level - done)
            done = level
            if since > tail:
                break
