"""Events seen through a 2x2 colour filter, as on a colour DAVIS."""

from dataclasses import replace

import numpy as np

from evslomo.checks.sampling import cell_counts
from evslomo.core import Events, Gap, Size
from evslomo.imaging.images import resize

_BLOCK = 6  # A whole number of both periods, so that smooth change excites neither.
_MIN_BLOCKS = 20  # With fewer busy blocks, the ratio is left to chance.
_MAX_STEPS = 8  # Keeps single loud pixels from drowning the pattern.
_ODD_BLOCKS = 4  # A tiny marker can look like a mosaic in so many blocks, which are left out.
_RATIO = 1.5  # A lens gives at most 4/3, on two lines of opposite change side by side.


def _waves(period_px: int) -> np.ndarray:
    """(36, 3) plane waves over a block: across, down and diagonal."""
    y, x = np.indices((_BLOCK, _BLOCK)).reshape(2, -1)
    return np.exp(2j * np.pi / period_px * np.stack([x, y, x + y], axis=1)).astype(np.complex64)


class Mosaic:
    """Finds a colour mosaic by its period of two pixels.

    Through a lens, change at a period of two pixels is never stronger than at three. Through a
    mosaic it is, wherever colours change.
    """

    def __init__(self, grid: Size) -> None:
        self._grid, self._blocks, self._power = grid, 0, np.zeros(2)

    def add(self, events: Events) -> None:
        if events.x.dtype.kind == "f":  # Once warped, the pattern has no fixed period.
            return
        net = np.subtract(*cell_counts(events, self._grid, self._grid))
        rows, columns = (side // _BLOCK for side in self._grid.shape)
        whole = net[: rows * _BLOCK, : columns * _BLOCK].reshape(rows, _BLOCK, columns, _BLOCK)
        blocks = whole.swapaxes(1, 2).reshape(-1, _BLOCK**2)
        busy = blocks[np.count_nonzero(blocks, axis=1) >= 4].clip(-_MAX_STEPS, _MAX_STEPS)
        self._blocks += len(busy)
        power = np.stack([np.sum(np.abs(busy @ _waves(px)) ** 2, axis=1) for px in (2, 3)])
        self._power += power[:, np.argsort(power[0] - power[1])[:-_ODD_BLOCKS]].sum(axis=1)

    def found(self) -> bool:
        return self._blocks >= _MIN_BLOCKS and bool(self._power[0] > _RATIO * self._power[1])


def pooled(gap: Gap) -> Gap:
    """Merge each 2x2 cell: its red, two greens and blue together follow luminance."""
    grid, events = Size(*((side + 1) // 2 for side in gap.grid)), gap.events
    return replace(
        gap,
        events=replace(events, x=events.x // 2, y=events.y // 2),
        grid=grid,
        mask=None if gap.mask is None else resize(gap.mask.astype(np.float32), grid) > 0.99,
    )
