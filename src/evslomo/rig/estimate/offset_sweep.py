"""How well events explain the key frames at every small clock offset.

The events of a gap must add up to the change between its key frames. A window as long as the gap
sweeps over the events. Each event enters and leaves it once, so one pass tries every offset.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from evslomo.core import Events, EventStream, FrameStream, Size, Span
from evslomo.core.compiled import compiled
from evslomo.events.cells import cells, tally
from evslomo.events.levels import neighbours
from evslomo.imaging.images import resize
from evslomo.rig.alignment import Alignment
from evslomo.rig.estimate.event_windows import thinned_windows
from evslomo.rig.estimate.frame_changes import FrameChanges, moving
from evslomo.rig.geometry import Geometry, centre, inside, lattice, rescale


class _Level(NamedTuple):
    """Where a pixel's light is taken to lie between two of its events, in thresholds: beyond the
    last one, and towards the next."""

    past_last: float
    towards_next: float


_PROMPT = _Level(past_last=0.2, towards_next=0.5)
"""Within 0.3 ms of the truth on simulated sensors, where a plain sum lags by about one. It is
early, though, where motion is so slow that a pixel fires less than once a gap."""
_LAGGING = _Level(past_last=0.5, towards_next=0)
"""Looks only back, so it is never early."""
OFFSETS = 2001
"""Offsets that are tried: one every 20 microseconds at 25 frames a second."""
PARTS, _TILE_CELLS = 16, 2
"""Tiles of so many cells a side are dealt into parts, which are left out in turn to gauge noise."""
_REACH = 0.5
"""How far the window sweeps either way, in frame intervals. Larger offsets are for the search."""
_MARGIN = 0.25
"""Frame intervals of events beyond the sweep, in which to find each pixel's next event."""
_CELL_PX = 2
"""The side of a cell. Single pixels are noisy, and larger cells blur a small vibration away."""
_QUIET_EVENTS = 4
"""Events a pixel at which a cell's weight is halved. Each adds error: so hot pixels, lamps and the
trail of a fast subject count for little."""
_SWINGS = 15
"""The ON and OFF steps of a cell at which `_balanced` takes half effect: more than a passing edge
gives, and fewer than a vibration."""
_LEAST_STEPS = 4
"""One for each pixel. A cell with fewer steps has seen only noise, which would drown a subject."""
_BLURRED_TURNS = 0.75
"""Where light turns this often within an exposure, frames blur its swing or show it inverted."""
_LONGEST_GAP = 3
"""In frame intervals. A longer gap is a pause in the recording."""
_SPANNED = 0.85
"""Events that last for less than this share of a gap began or ended inside it."""
_CEILING = 0.98
"""No gap counts as better explained than this, lest one clean gap decide alone."""


@dataclass(frozen=True, eq=False)
class OffsetSweep:
    """Some `gaps` under an `alignment`: the frames' `changes`, and the events in `windows` around.

    Both are compared on `size` cells of the event camera's own pixels, which moving the events
    would split unevenly.
    """

    alignment: Alignment
    frames: FrameStream
    stream: EventStream
    gaps: list[int]
    changes: FrameChanges
    windows: list[Events]
    size: Size

    @classmethod
    def of(
        cls, alignment: Alignment, frames: FrameStream, stream: EventStream, gaps: Sequence[int]
    ) -> "OffsetSweep":
        """Where events are dense, only the first of the rising `gaps` are read."""
        times_us, interval_us = frames.times_us, frames.interval_us
        grid, frame, scale = stream.size, frames.size, alignment.geometry.scale
        longest_us = _LONGEST_GAP * interval_us
        gaps = [gap for gap in gaps if times_us[gap + 1] - times_us[gap] <= longest_us]
        gaps = gaps or [int(np.diff(times_us).argmin())]  # A sweep is never empty.

        wider_us = round((_REACH + _MARGIN) * interval_us)
        spans = [Span(int(times_us[n]) - wider_us, int(times_us[n + 1]) + wider_us) for n in gaps]
        size = Size(*(max(1, round(side * min(scale, 1)) // _CELL_PX) for side in grid))
        windows = thinned_windows(_in_place(alignment).apply(stream), spans, size)

        gaps = gaps[: len(windows)]
        shrunk = Size(*(max(1, round(side / max(scale, 1))) for side in frame))
        changes = FrameChanges.of(frames, gaps, shrunk)
        return cls(alignment, frames, stream, gaps, changes, windows, size)

    def under(self, alignment: Alignment) -> "OffsetSweep":
        """The same gaps under another alignment."""
        return OffsetSweep.of(alignment, self.frames, self.stream, self.gaps)

    @property
    def offsets_us(self) -> np.ndarray:
        return np.rint(np.linspace(-_REACH, _REACH, OFFSETS) * self.frames.interval_us).astype(int)

    @cached_property
    def products(self) -> np.ndarray:
        """The sums that `fit` needs: (gaps, parts, offsets, 6).

        Gaps that are still, or that the events do not span, tell nothing and are left out.
        """
        return self._products(_PROMPT)

    @property
    def lagging_products(self) -> np.ndarray:
        """The same, by a measure that is less exact but never early."""
        return self._products(_LAGGING)

    def _products(self, level: _Level) -> np.ndarray:
        grid, size = self.stream.size, self.size
        rows, columns = np.indices(size.shape) // _TILE_CELLS
        part_of = ((5 * rows + columns) % PARTS).ravel()  # Neighbouring tiles are in other parts.
        changes = _by_cell(self.changes, self.alignment.geometry, size)

        exposure_us = np.median(self.frames.exposures_us[self.gaps])

        products = []
        for ends_us, moves, (change, seen), events in zip(
            self.changes.times_us, moving(self.changes.activity), changes, self.windows, strict=True
        ):
            if not (moves and events) or np.ptp(events.t) < _SPANNED * np.ptp(ends_us):
                continue
            cell = cells(events, grid, size)
            steps = _balanced(_steps(events, grid, level), events, cell, size)
            weights = seen * _weights(steps, cell, size, grid)
            if exposure_us:
                weights *= _turns_per_us(events, cell, size, grid) * exposure_us < _BLURRED_TURNS
            starts, ends = np.searchsorted(events.t, np.add.outer(ends_us, self.offsets_us))
            products.append(_sweep(cell, events.p, steps, starts, ends, change, weights, part_of))
        return np.array(products).reshape(-1, PARTS, OFFSETS, 6)


def fit(products: np.ndarray, sign: int) -> np.ndarray:
    """Minus the log of the unexplained share, averaged over the gaps: (N,) from (gaps, N, 6).

    Each gap has its own ON and OFF thresholds, by least squares. Gaps whose events go against
    `sign` explain nothing.
    """
    on_change, off_change, on_on, off_off, on_off, change_change = np.moveaxis(products, -1, 0)
    on_on, off_off = on_on + 1 / _QUIET_EVENTS, off_off + 1 / _QUIET_EVENTS  # one event of doubt
    determinant = on_on * off_off - on_off**2
    on = (on_change * off_off - off_change * on_off) / determinant
    off = (off_change * on_on - on_change * on_off) / determinant
    explained = (on * on_change + off * off_change) / (change_change + 1e-9)
    explained *= sign * (on_change + off_change) > 0
    return -np.log1p(-np.minimum(explained, _CEILING)).sum(axis=0) / max(len(products), 1)


def _in_place(alignment: Alignment) -> Alignment:
    """The alignment that changes times and polarity alike, but leaves events on their pixels."""
    geometry, clock = alignment.geometry, alignment.clock
    grid, frame = geometry.event_size, geometry.frame_size
    across, down = np.divide(clock.readout_us, frame) @ geometry.linear * grid
    x, y = geometry.project(centre(grid))
    clock = replace(clock.later(float(clock.delay_us(x, y, frame))), readout_us=(across, down))
    return replace(alignment, geometry=Geometry.same_view(grid, grid), clock=clock)


def _by_cell(
    changes: FrameChanges, geometry: Geometry, size: Size
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each gap and cell, the change of log brightness, and whether the frames show the cell."""
    frame, points = geometry.frame_size, Size(_CELL_PX * size.width, _CELL_PX * size.height)
    spots = geometry.project(rescale(lattice(points), points, geometry.event_size))
    seen = resize(inside(spots, frame).astype(np.float32), size).ravel() == 1
    x, y = cv2.split(rescale(spots, frame, Size.of(changes.images[0])).astype(np.float32))
    for image in changes.images:
        change = resize(cv2.remap(image, x, y, cv2.INTER_LINEAR), size).ravel()
        yield change - np.median(image[::4, ::4]), seen  # A change of exposure makes no events.


def _steps(events: Events, grid: Size, level: _Level) -> np.ndarray:
    """How far each event moves the estimate of its pixel's light, in thresholds."""
    before, after = neighbours(events, grid).T
    own = events.p
    last = np.where(before >= 0, own[before], 0)
    following = np.where(after >= 0, own[after], -own)
    return own + level.past_last * (own - last) + level.towards_next * (following - own)


def _balanced(steps: np.ndarray, events: Events, cell: np.ndarray, size: Size) -> np.ndarray:
    """Light that swings many times falls as much as it rises, whatever its pixel's thresholds.

    Each cell's ON and OFF steps are scaled towards equal sums. The sums taper off at both ends, so
    that it does not matter where in a swing the events begin and end.
    """
    share = (events.t - events.t[0]) / max(events.t[-1] - events.t[0], 1)
    tapered = steps * events.p * 4 * share * (1 - share)
    on, off = (tally(cell, size, tapered * (events.p == p)).ravel().clip(0) + 1 for p in (1, -1))
    swings = np.minimum(on, off) - 1
    ratio = (off / on) ** (swings / (swings + _SWINGS) / 2)
    return steps * np.where(events.p > 0, ratio[cell], 1 / ratio[cell])


def _weights(steps: np.ndarray, cell: np.ndarray, size: Size, grid: Size) -> np.ndarray:
    """How much each cell counts, whatever the offset."""
    fired = tally(cell, size).ravel() * size.pixels / grid.pixels
    stirred = tally(cell, size, np.abs(steps)).ravel() > _LEAST_STEPS
    return stirred / (_QUIET_EVENTS + fired)


def _turns_per_us(events: Events, cell: np.ndarray, size: Size, grid: Size) -> np.ndarray:
    """How often the polarity changes at those pixels of each cell that fire."""
    before = neighbours(events, grid)[:, 0]
    turns = tally(cell, size, (before >= 0) & (events.p[before] != events.p))
    firing = np.maximum(tally(cell, size, before < 0), 1)
    return (turns / firing).ravel() / max(np.ptp(events.t), 1)


@compiled
def _sweep(
    cell: np.ndarray,
    polarity: np.ndarray,
    steps: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    change: np.ndarray,
    weights: np.ndarray,
    part_of: np.ndarray,
) -> np.ndarray:
    """The weighted sums over cells of the products in `fit`: (parts, windows, 6).

    Window n holds the events from `starts[n]` up to `ends[n]`.
    """
    sums = np.zeros((len(change), 2))  # of each cell's ON steps and OFF steps in the window
    products = np.zeros((PARTS, 6))
    for c in range(len(change)):
        products[part_of[c], 5] += weights[c] * change[c] ** 2
    result = np.empty((PARTS, len(starts), 6))
    start = end = starts[0]
    for n in range(len(starts)):
        for first, last, way in ((end, ends[n], 1), (start, starts[n], -1)):  # entering, leaving
            for i in range(first, last):
                c, kind, step = cell[i], int(polarity[i] < 0), way * steps[i]
                part, weighted = part_of[c], weights[c] * step
                products[part, kind] += weighted * change[c]
                products[part, 2 + kind] += weighted * (2 * sums[c, kind] + step)
                products[part, 4] += weighted * sums[c, 1 - kind]
                sums[c, kind] += step
        start, end = starts[n], ends[n]
        result[:, n] = products
    return result
