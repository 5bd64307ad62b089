"""A very sensitive sensor's events, as a usual one would have fired them.

Rules that count events then hold for it too, and faint flicker is not taken for motion.
"""

from dataclasses import replace

import numpy as np

from evslomo.core import Contrast, Gap
from evslomo.core.compiled import compiled
from evslomo.events.cells import cells

_KEEN_STEP = 0.15  # of log brightness at an event, as at a real sensor's keener settings
_LEAST_FIT = 0.5  # A worse fit says little about the thresholds.


def dullness(contrast: Contrast | None) -> int:
    """How many of a sensor's events make one usual event."""
    if contrast is None or contrast.fit < _LEAST_FIT:
        return 1
    return max(int(2 * _KEEN_STEP / (contrast.on + contrast.off)), 1)


def dulled(gap: Gap) -> Gap:
    """With only the events between its key frames."""
    events, contrast = gap.events.during(gap.span), gap.contrast
    if contrast and (factor := dullness(contrast)) > 1:
        pixels = cells(events, gap.grid, gap.grid)
        events = events[_crossings(pixels, events.p, gap.grid.pixels, factor)]
        contrast = contrast._replace(on=factor * contrast.on, off=factor * contrast.off)
    return replace(gap, events=events, contrast=contrast)


@compiled
def _crossings(pixel: np.ndarray, signs: np.ndarray, pixels: int, factor: int) -> np.ndarray:
    """The events at which a pixel has gone `factor` steps one way since the last such event."""
    levels, found, count = np.zeros(pixels, np.int16), np.empty(len(signs) + 1, np.int32), 0
    for i in range(len(signs)):  # Without a branch, which would often be mispredicted.
        level = levels[pixel[i]] + signs[i]
        fires = abs(level) >= factor
        levels[pixel[i]], found[count] = level * (not fires), i
        count += fires
    return found[:count]
