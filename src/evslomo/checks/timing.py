"""Whether the events' times have anything to do with their places."""

import numpy as np

from evslomo.core import Events, Size

_PARTS = 4
_CHANCE = 4  # standard deviations
_LEAST_PAIRS = 5000
_SAMPLE = 100_000


def scrambled(events: Events, grid: Size) -> bool:
    """True if times are dealt out at random, as when one column of a table is sorted alone.

    Real motion makes neighbours fire together, and one pixel at regular steps. The two can cancel
    at one size of cell, so several are tried. Very slow motion shows neither, but then few pixels
    fire twice.
    """
    if abs(_together(events[:: len(events) // _SAMPLE + 1], grid, 4)[0]) > _CHANCE:
        return False
    (near, _), (own, pairs) = (_together(events, grid, cell_px) for cell_px in (2, 1))
    return max(abs(near), abs(own)) <= _CHANCE and pairs >= max(_LEAST_PAIRS, len(events) / 4)


def _together(events: Events, grid: Size, cell_px: int) -> tuple[float, int]:
    """Of the pairs of like events in one cell: by how many standard deviations more of them than
    by chance fall in the same part of the stream; and their number.
    """
    x, y = ((column / cell_px).astype(int) for column in (events.x, events.y))
    cells = 2 * (y * (grid.width // cell_px + 1) + x) + (events.p > 0)
    parts = np.arange(len(events)) * _PARTS // max(len(events), 1)
    pairs, same = (int(n @ (n - 1)) // 2 for n in map(np.bincount, (cells, cells * _PARTS + parts)))
    return (_PARTS * same - pairs) / np.sqrt((_PARTS - 1) * pairs + 1), pairs
