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
from evslomo.models.tracker.patches import TrackedGap
from evslomo.rig.geometry import rescale

_SMALLEST_PIXELS = 80 * 60  # On a coarser grid, a patch would span half of the view.
# Going backwards, gaps are read forwards in blocks. These bound a block's memory.
_BLOCK_PIXELS, _BLOCK_EVENTS = 2**24, 2**23
_NEAR_PX = 8
_NOISY_PIXELS = 3  # of those near a point, which may fire in a gap although nothing moves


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

    @property
    def has_all_events(self) -> bool:
        """False where the checks threw them out, so that silence means nothing."""
        return self.checked.fallback in (None, NO_EVENTS)

    def image(self, key: int) -> np.ndarray:
        """The first (0) or the last (1) key frame, at its own size."""
        return (self.checked.gap.first, self.checked.gap.last)[key].image

    def to_frame(self, places: np.ndarray) -> np.ndarray:
        return rescale(places, self.size, self.checked.gap.size)

    def from_frame(self, places: np.ndarray) -> np.ndarray:
        return rescale(places, self.checked.gap.size, self.size)

    def shows(self, places: np.ndarray) -> np.ndarray:
        """Which places (..., 2) lie in the picture."""
        return ((places >= -0.5) & (places <= np.subtract(self.size, 0.5))).all(-1)

    def senses(self, places: np.ndarray) -> np.ndarray:
        """Which places (..., 2) the event camera of a rig sees too."""
        if (mask := self.checked.gap.mask) is None:
            return self.shows(places)
        grid = Size.of(mask)
        pixels = np.rint(rescale(places, self.size, grid)).clip(0, np.subtract(grid, 1)).astype(int)
        return self.shows(places) & mask[pixels[..., 1], pixels[..., 0]]

    def is_quiet(self, place: np.ndarray) -> bool:
        """Whether nothing but noise fires near a place."""
        left, top = np.rint(place - _NEAR_PX).clip(0).astype(int)
        right, bottom = np.rint(place + _NEAR_PX + 1).astype(int)
        usual = self.counts.astype(bool)[::4, ::4].mean() * (2 * _NEAR_PX + 1) ** 2
        near = self.counts[top:bottom, left:right]
        return np.count_nonzero(near) <= _NOISY_PIXELS + min(2 * usual, 4 * _NOISY_PIXELS)

    @cached_property
    def counts(self) -> np.ndarray:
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
