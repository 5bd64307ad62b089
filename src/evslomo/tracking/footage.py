"""A recording's gaps as points are followed through them: checked, in either order, at any size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evslomo.checks.fallback import NO_EVENTS, CheckedGap, check_gap
from evslomo.checks.survey import Survey
from evslomo.core import Gap, Recording, Size, gaps
from evslomo.core.recording import KEY_US
from evslomo.events.cells import cells
from evslomo.imaging.images import resize
from evslomo.models.tracker.patches import TrackedGap
from evslomo.rig.geometry import inside, rescale

_SMALLEST_PIXELS = 80 * 60  # On a coarser grid, a patch would span half of the view.
# Going backwards, gaps are read forwards in blocks. These bound a block's memory.
_BLOCK_PIXELS, _BLOCK_EVENTS = 2**24, 2**23
_NEAR_PX = 8
_PARTS = 16  # of a gap, in each of which a moving point must fire
_NOISE_HZ = 2  # a pixel, at most; more is taken for motion of the whole view
_NOISY_PIXELS = 2  # near a point, which may fire beyond the usual noise


@dataclass(frozen=True, eq=False)
class SizedGap:
    """A checked gap on a grid of `size`, whose pixels are the unit of all places in it."""

    checked: CheckedGap
    size: Size

    @cached_property
    def tracked(self) -> TrackedGap:
        """The work on whole frames, which still points never ask for."""
        return TrackedGap.of(self.checked.gap, self.size)

    @property
    def scale(self) -> float:
        """The frames' pixels to one of these."""
        return self.checked.gap.size.width / self.size.width

    def image(self, key: int) -> np.ndarray:
        """The first (0) or the last (1) key frame, at its own size."""
        return (self.checked.gap.first, self.checked.gap.last)[key].image

    def to_frame(self, places: np.ndarray) -> np.ndarray:
        return rescale(places, self.size, self.checked.gap.size)

    def from_frame(self, places: np.ndarray) -> np.ndarray:
        return rescale(places, self.checked.gap.size, self.size)

    def shows(self, places: np.ndarray) -> np.ndarray:
        """Which places (..., 2) lie in the picture."""
        return inside(places, self.size)

    def senses(self, places: np.ndarray) -> np.ndarray:
        """Which places (..., 2) the event camera of a rig sees too."""
        if (mask := self.checked.gap.mask) is None:
            return self.shows(places)
        grid = Size.of(mask)
        pixels = np.rint(rescale(places, self.size, grid)).clip(0, np.subtract(grid, 1)).astype(int)
        return self.shows(places) & mask[pixels[..., 1], pixels[..., 0]]

    def is_quiet(self, place: np.ndarray) -> bool:
        """Whether nothing but noise fires near a place, where motion would be heard."""
        if self.checked.fallback not in (None, NO_EVENTS) or not self.senses(place):
            return False
        left, top = np.rint(place - _NEAR_PX).clip(0).astype(int)
        right, bottom = np.rint(place + _NEAR_PX + 1).astype(int)
        fired = np.count_nonzero(self._counts[top:bottom, left:right])
        return bool(fired <= self._noise + 3 * np.sqrt(self._noise) + _NOISY_PIXELS)

    def unheard(self, path: np.ndarray) -> np.ndarray:
        """Where a path (T, 2) over the gap moves in silence, as nothing real does."""
        gap, last = self.checked.gap, len(path) - 1
        events = gap.events.during(gap.span)
        places = rescale(np.column_stack([events.x, events.y]), gap.grid, self.size)
        nodes = np.rint(last * (events.t - gap.first.time_us) / gap.span.duration_us).astype(int)
        parts = (np.arange(last + 1) * _PARTS // last).clip(max=_PARTS - 1)
        near = (np.abs(places - path[nodes]) < 2 * _NEAR_PX).all(1)
        heard = np.bincount(parts[nodes[near]], minlength=_PARTS)
        travels = np.bincount(parts[1:], np.hypot(*np.diff(path, axis=0).T), _PARTS)
        # Even a speck fires an event for each pixel that it crosses.
        return ((travels > _NEAR_PX / 2) & (heard < travels))[parts]

    @cached_property
    def _noise(self) -> float:
        """How many pixels near a usual place fire, as far as noise can account for that."""
        gap, side = self.checked.gap, 2 * _NEAR_PX + 1
        blocks = Size(*(max(length // side, 1) for length in self.size))
        usual = np.median(resize((self._counts > 0).astype(np.float32), blocks))
        most = _NOISE_HZ * gap.span.duration_us / 1e6 * gap.grid.pixels / self.size.pixels
        return side**2 * float(min(usual, most))

    @cached_property
    def _counts(self) -> np.ndarray:
        """(H, W): the events of each pixel."""
        gap = self.checked.gap
        pixels = cells(gap.events.during(gap.span), gap.grid, self.size)
        return np.bincount(pixels, minlength=self.size.pixels).reshape(self.size.shape)


@dataclass(frozen=True, eq=False)
class Footage:
    """An aligned recording, and the estimates over all of it."""

    recording: Recording
    survey: Survey

    @cached_property
    def sizes(self) -> list[Size]:
        """The finest grid that both frames and events fill, and then its halves."""
        gap = next(gaps(replace(self.recording, events=None), [0]))
        grid = self.recording.events.size if self.recording.events else gap.grid
        sizes = [self.survey.repaired(replace(gap, grid=grid))[0].shared_size]
        while sizes[-1].pixels >= 4 * _SMALLEST_PIXELS:
            sizes.append(Size(*(max(side // 2, 1) for side in sizes[-1])))
        return sizes

    def beside(self, frame: int) -> tuple[list[SizedGap], int]:
        """A gap with this key frame, at each size; and whether it is its first (0) or last (1)."""
        index = min(frame, len(self.recording.key_frames) - 2)
        checked = next(self.forwards([index]))
        return [SizedGap(checked, size) for size in self.sizes], frame - index

    def gaps_over(self, first_us: int, last_us: int) -> range:
        """The indices of the gaps that those times lie in or touch."""
        keys_us = self.recording.key_frames.times_us
        first = int(np.searchsorted(keys_us, first_us - KEY_US)) - 1
        last = int(np.searchsorted(keys_us, last_us + KEY_US, "right"))
        return range(max(first, 0), min(last, len(keys_us) - 1))

    def forwards(self, indices: Sequence[int]) -> Iterator[CheckedGap]:
        return map(self._checked, gaps(self.recording, indices))

    def backwards(self, indices: range) -> Iterator[CheckedGap]:
        """The gaps at rising `indices`, the last one first."""
        most, length = max(_BLOCK_PIXELS // self.recording.key_frames.size.pixels, 1), 2
        while indices:
            block, indices = list(gaps(self.recording, indices[-length:])), indices[:-length]
            busiest = max(len(gap.events) for gap in block)
            length = max(min(2 * length, most, _BLOCK_EVENTS // (busiest + 1)), 1)
            while block:
                yield self._checked(block.pop())

    def _checked(self, gap: Gap) -> CheckedGap:
        return check_gap(gap, self.survey)
