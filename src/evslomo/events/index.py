"""A gap's events sorted by pixel, so that any small patch can be read at any time."""

from typing import NamedTuple

import numpy as np

from evslomo.core import Gap, Size
from evslomo.core.compiled import compiled
from evslomo.events.cells import cells


class EventIndex(NamedTuple):
    """The events of pixel `n`, counted row by row, are `starts[n]` to `starts[n + 1]`.

    `times` are shares of the gap and rise within a pixel. `weights` (H, W) is one over the number
    of sensor pixels that each pixel here gathers.
    """

    starts: np.ndarray
    times: np.ndarray
    signs: np.ndarray
    weights: np.ndarray


def index_events(gap: Gap, size: Size) -> EventIndex:
    """The events between the key frames, on a grid of `size` that is no finer than their own."""
    events = gap.events.during(gap.span)
    times = ((events.t - gap.first.time_us) / gap.span.duration_us).astype(np.float32)
    across, down = (
        np.bincount(((np.arange(old) + 0.5) * new / old).astype(int), minlength=new).clip(1)
        for old, new in zip(gap.grid, size, strict=True)
    )
    weights = (1 / np.outer(down, across)).astype(np.float32)
    return EventIndex(
        *_by_pixel(cells(events, gap.grid, size), times, events.p, size.pixels), weights
    )


@compiled
def _by_pixel(
    pixel: np.ndarray, times: np.ndarray, signs: np.ndarray, pixels: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A counting sort."""
    starts = np.zeros(pixels + 1, np.int32)
    for n in pixel:
        starts[n + 1] += 1
    for n in range(pixels):
        starts[n + 1] += starts[n]
    place, sorted_times, sorted_signs = starts.copy(), np.empty_like(times), np.empty_like(signs)
    for i, n in enumerate(pixel):
        sorted_times[place[n]], sorted_signs[place[n]] = times[i], signs[i]
        place[n] += 1
    return starts, sorted_times, sorted_signs
