"""Whether a lamp or a moving edge made the events of each place.

A lamp and a vibrating part both make ON and OFF events take turns. They differ in where: a lamp
changes a whole region at once, while motion changes only the line that an edge is crossing.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from evslomo.checks.rhythm import SWING_SHARE, is_mains
from evslomo.checks.sampling import cell_counts
from evslomo.core import Events, Size, Span
from evslomo.events.cells import cells, tally
from evslomo.imaging.images import blur, within

_CELLS = 6000  # 4 px cells on a DAVIS346
_LEAST_CELL_PX = 3  # Smaller cells hold too few events to compare.
_BINS_A_CYCLE = 24  # In one bin, an edge that swings by 15 cells crosses at most 4.
_SLOW_BINS = 32  # at most, each of whole half cycles
_LAMP_SHARE = 0.3  # of a cell's events, which must follow the rhythm
_REGION_CELLS = 9  # Change is a region's if over half of a square of this side shares it.
_UNEVEN = 1.5  # Within a lit region, a cell changes by at most so many times the median.
_EDGE_ENERGY = 3  # times the energy of as many events at random times
_PASSING_EVENTS = 12  # about one for each pixel of a cell; real flicker left up to 8
_STAGES = 8  # of a cycle, at each of which the events' mean place is taken

# The most `_travel` of a light. It is near 1 for a sharp edge. Under mains lighting it reached
# 0.35 over a real room, as dark pixels lag; other rhythms get less benefit of the doubt.
_ROOM_TRAVEL, _OTHER_TRAVEL, _BULB_TRAVEL, _TUBE_TRAVEL = 0.5, 0.08, 0.2, 0.03
_BULB_SHARE = 0.2  # of its change, which follows the rhythm; real bulbs gave 0.34
_GLINT_CELLS = 3  # one cell and its margin: too small to have a shape
_BULB_CELLS = 20  # the widest that a lamp can be and still stand out of its surroundings
_BULB_ASPECT = 1 / 3  # A bulb is at least so wide for its length; an edge is thinner.
_TUBE_FILL = 0.85  # the share of 5x5 pixels that fire on a band 8 px wide, which is no line


@dataclass(frozen=True)
class _Bins:
    """Coarse cells, and `count` time bins from `start_us`; later times fold back onto them."""

    grid: Size
    start_us: int
    step_us: float
    count: int

    @property
    def size(self) -> Size:
        return within(self.grid, min(_CELLS, self.grid.pixels // _LEAST_CELL_PX**2 + 1))

    def cell(self, events: Events) -> np.ndarray:
        return cells(events, self.grid, self.size)

    def time(self, events: Events) -> np.ndarray:
        return np.floor((events.t - self.start_us) / self.step_us).astype(np.intp) % self.count

    def index(self, events: Events) -> np.ndarray:
        """Each event's flat index in a (count, H, W) array."""
        return self.time(events) * self.size.pixels + self.cell(events)

    def net(self, events: Events) -> np.ndarray:
        """ON less OFF events, (count, H, W)."""
        net = np.bincount(self.index(events), events.p, self.count * self.size.pixels)
        return net.astype(np.float32).reshape(-1, *self.size.shape)


class Causes:
    """What made the events of each coarse cell, given a rhythm of `hz` in them.

    Of the (H, W) cells, `lit` ones follow the rhythm and an edge crosses `moving` ones; none is
    both. Times are folded onto so many `cycles`.
    """

    def __init__(self, events: Events, span: Span, grid: Size, hz: float, cycles: int) -> None:
        self._hz, period_us = hz, 1e6 / hz
        self._fine = _Bins(grid, span.start_us, period_us / _BINS_A_CYCLE, cycles * _BINS_A_CYCLE)
        step_us = period_us / 2 * np.ceil(2 * span.duration_us / period_us / _SLOW_BINS)
        self._slow = _Bins(grid, span.start_us, step_us, int(span.duration_us / step_us) + 1)

        chance = _EDGE_ENERGY * (tally(self._fine.cell(events), self._fine.size) + 2)
        regional, own = _split(self._fine.net(events))
        self._as_region = regional & (own == 0)
        self._passing = _passing(self._slow.net(events), chance)
        passed = self._passing.max(axis=0)
        self.moving = _grown(passed)
        for patch, inside in self._patches(_grown(np.sum(own**2, axis=0) > chance), events):
            if passed[patch].any() or not self._is_small_lamp(patch, inside, own[:, patch]):
                self.moving |= patch
        self._swinging = _swinging(events, span, self._fine, hz)
        self.lit = self._swinging & ~self.moving

    def at(self, region: np.ndarray, events: Events) -> np.ndarray:
        """Whether each event lies in an (H, W) region of cells."""
        return region.ravel()[self._fine.cell(events)]

    def only_light(self, events: Events) -> np.ndarray:
        """Whether each event comes while its cell changes as the region does, and no more."""
        passing = self._passing.ravel()[self._slow.index(events)]
        return self._as_region.ravel()[self._fine.index(events)] & ~passing

    def smeared(self, events: Events) -> np.ndarray:
        """The regions whose swing travels: an edge that is too fast for the sensor."""
        most = _ROOM_TRAVEL if is_mains(self._hz) else _OTHER_TRAVEL
        found = np.zeros_like(self.lit)
        for patch, inside in self._patches(self._swinging, events):
            found[patch] = _travel(inside, self._fine) > most
        return found

    def _patches(self, region: np.ndarray, events: Events) -> Iterator[tuple[np.ndarray, Events]]:
        """Each connected part of a region that holds events, and those events."""
        count, labels = cv2.connectedComponents(region.astype(np.uint8))
        label_of_event = self.at(labels, events)
        for label in range(1, count):
            if len(inside := np.flatnonzero(label_of_event == label)):
                yield labels == label, events[inside]

    def _is_small_lamp(self, patch: np.ndarray, events: Events, own: np.ndarray) -> bool:
        """A bulb or a tube stands out as an edge does. But it follows the mains, is no thin line,
        and stays in its place. `own` is (bins, cells): the change by which it stands out.
        """
        wave = np.exp(2j * np.pi / _BINS_A_CYCLE * np.arange(len(own)))
        if not is_mains(self._hz) or abs(wave @ own.sum(axis=1)) < _BULB_SHARE * np.abs(own).sum():
            return False
        travel, grid = _travel(events, self._fine), self._fine.grid
        across, along = np.sqrt(np.linalg.eigvalsh(_spread(events)[1]))
        extent = max(cv2.boundingRect(patch.astype(np.uint8))[2:])
        if extent <= _GLINT_CELLS or (extent <= _BULB_CELLS and across > _BULB_ASPECT * along):
            return travel < _BULB_TRAVEL
        fired = cell_counts(events, grid, grid).sum(axis=0)
        fill = np.average(cv2.blur(np.sign(fired), (5, 5)), weights=fired)
        return travel < _TUBE_TRAVEL and fill > _TUBE_FILL


def swings(events: Events, hz: float) -> bool:
    """Whether the events as a whole follow a rhythm, clearly beyond chance."""
    swing = np.hypot(*_phasors(events, hz).sum(axis=1))
    return swing > SWING_SHARE / 2 * len(events) + 3 * np.sqrt(len(events))


def _phasors(events: Events, hz: float) -> np.ndarray:
    """(2, N): each event's polarity, turned by its time in the cycle."""
    angle = ((events.t - events.t[:1]) * (2e-6 * np.pi * hz)).astype(np.float32)
    return np.stack([np.cos(angle), np.sin(angle)]) * events.p


def _swinging(events: Events, span: Span, bins: _Bins, hz: float) -> np.ndarray:
    """The cells that swing alike in both halves of the span, as no passing thing does."""
    size, cell, phasors = bins.size, bins.cell(events), _phasors(events, hz)
    middle = np.searchsorted(events.t, sum(span) // 2)
    early, late = (
        np.stack([blur(tally(cell[half], size, part), 0.7) for part in phasors[:, half]])
        for half in (np.s_[:middle], np.s_[middle:])
    )
    steady = 2 * np.sqrt(np.maximum(np.sum(early * late, axis=0), 0))
    number = blur(tally(cell, size), 0.7)
    return _grown(steady > _LAMP_SHARE * number + 0.5 * np.sqrt(number))


def _passing(net: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """When and where something passes, from changes over half cycles, the last one cut short.

    Over a whole cycle a lamp's events cancel, and leave what is too slow to stand out otherwise.
    """
    passing = np.zeros(net.shape, bool)
    if len(wholes := net[:-2] + net[1:-1]):
        found = _split(wholes - np.median(wholes, axis=0))[1] ** 2 > chance + _PASSING_EVENTS**2
        for later in range(3):
            passing[later : later + len(found)] |= found
    return passing


def _split(net: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For (N, H, W) changes: whether a cell's region changes, and its own change beyond that."""
    lowest, highest = _UNEVEN * np.stack([_regional_range(plane) for plane in net], axis=1)
    return highest > lowest, net - np.clip(net, lowest, highest)


def _regional_range(net: np.ndarray) -> np.ndarray:
    """(2, H, W): from zero, how far down and up the regions at each cell change.

    A median keeps regions and removes lines. It also rounds their corners, so it is grown again.
    """
    scale = max(np.abs(net).max() / 127, 1)  # OpenCV's wide medians take only bytes.
    median = cv2.medianBlur(np.rint(net / scale + 128).astype(np.uint8), _REGION_CELLS)
    near = np.ones((5, 5), np.uint8)
    ends = [np.minimum(cv2.erode(median, near), 128), np.maximum(cv2.dilate(median, near), 128)]
    return (np.array(ends, np.float32) - 128) * np.float32(scale)


def _grown(region: np.ndarray) -> np.ndarray:
    return cv2.dilate(region.astype(np.uint8), np.ones((3, 3), np.uint8)).astype(bool)


def _travel(events: Events, bins: _Bins) -> float:
    """The share of the variance of places, in any one direction, that polarity and time explain."""
    places, spread = _spread(events)
    stage = bins.time(events) % _BINS_A_CYCLE * _STAGES // _BINS_A_CYCLE * 2 + (events.p > 0)
    sums, numbers = np.stack([np.bincount(stage, place) for place in places]), np.bincount(stage)
    between_stages = sums / np.maximum(numbers, 1) @ sums.T / len(events)
    explained = np.linalg.eigvals(np.linalg.solve(spread, between_stages)).real.max()
    by_chance = 2 * np.count_nonzero(numbers) / len(events)
    return explained - by_chance


def _spread(events: Events) -> tuple[np.ndarray, np.ndarray]:
    """Places about their mean, (2, N), and their covariance, with a pixel's own extent."""
    places = np.stack([events.x, events.y]).astype(float)
    places -= places.mean(axis=1, keepdims=True)
    return places, places @ places.T / len(events) + np.eye(2) / 12
