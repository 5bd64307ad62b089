"""Whether the events' times have anything to do with their places."""

import numpy as np

from evslomo.checks.sampling import thinned
from evslomo.core import Events, Size

_CHANCE = 4  # standard deviations
_LEAST_EVENTS, _LEAST_PAIRS = 3000, 5000  # With fewer, real order could stay within chance.
_SAMPLE_EVENTS = 20_000  # enough to clear nearly every sound gap at the first look
_BAND_EVENTS = 200_000  # for the closer looks
# The side of a cell in pixels, and the number of parts of the gap: from vibration to slow motion.
_LOOKS = ((4, 4), (4, 32), (16, 256), (2, 4), (1, 4))


def scrambled(events: Events, grid: Size) -> bool:
    """True if times are dealt out at random, as when one column of a table is sorted alone.

    Real motion makes neighbours fire together, and one pixel at regular steps. The two can cancel
    at one size of cell, so several are tried. Very slow motion shows neither, but then few pixels
    fire twice.
    """
    if len(events) < _LEAST_EVENTS or _ordered(thinned(events, _SAMPLE_EVENTS), grid, *_LOOKS[0]):
        return False
    events = _middle_rows(events)
    if _pairs(_places(events, grid, 1)) < max(_LEAST_PAIRS, len(events) / 4):
        return False
    return not any(_ordered(events, grid, cell_px, parts) for cell_px, parts in _LOOKS)


def _middle_rows(events: Events) -> Events:
    """Fewer events, with as many to a pixel as before."""
    if (share := _BAND_EVENTS / len(events)) >= 1:
        return events
    rows = thinned(events, _SAMPLE_EVENTS).y
    top, bottom = np.quantile(rows, (0.5 - share / 2, 0.5 + share / 2), method="nearest")
    return events[np.flatnonzero((events.y >= top) & (events.y <= bottom))]


def _ordered(events: Events, grid: Size, cell_px: int, parts: int) -> bool:
    """Whether like events in one cell share a part of the stream more or less than by chance."""
    places = _places(events, grid, cell_px)
    part = np.arange(len(events)) * parts // len(events)
    pairs, together = _pairs(places), _pairs(places * parts + part)
    return abs(parts * together - pairs) > _CHANCE * np.sqrt((parts - 1) * pairs + 1)


def _places(events: Events, grid: Size, cell_px: int) -> np.ndarray:
    """A number for each event's cell and polarity."""
    x, y = ((column / cell_px).astype(int) for column in (events.x, events.y))
    return 2 * (y * (grid.width // cell_px + 1) + x) + (events.p > 0)


def _pairs(numbers: np.ndarray) -> int:
    """How many pairs of equal numbers there are."""
    repeats = np.unique(numbers, return_counts=True)[1]
    return int(repeats @ (repeats - 1)) // 2
