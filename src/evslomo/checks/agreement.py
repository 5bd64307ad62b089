"""Whether a gap's events tell the same story as its two key frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from evslomo.checks.sampling import cell_counts
from evslomo.core import Contrast, Gap, Size, Span
from evslomo.imaging.images import blur, luminance, resize, within

LONG_SILENCE = 0.2  # the share of a gap from which a pause in the events is looked into

_CELLS = 12_000  # 3 px cells on a DAVIS346
_CLEAR_LEVELS = (4, 12)  # the least change that counts, in clean and in noisy frames
_TIMES_NOISE = 6  # the median change of a cell, which is taken for noise
_SATURATED = 240  # Above this level, a change of exposure does not show in full.
_MIN_CHANGED_CELLS = 30  # Fewer can correlate by chance.
_LEAST_STEP = 0.02  # The fit gives a step of 0 to events that it finds useless.
_SILENCE_BINS = 64
_UNDONE = 0.6  # the share of events that others undo; two cycles reach it with unequal thresholds
_MANY_UNDONE = (
    20  # events a pixel: several passes of a strong edge, as of a fan that fills the view
)
_BUSIER = 1.5  # times the other cells' events; noise or another scene's events give about 1


def thumbnail(image: np.ndarray, size: Size) -> np.ndarray:
    """float32 from 0 to 255. Large images are sampled first, as averaging them all is slow."""
    sampled = Size(4 * size.width, 4 * size.height)
    if sampled.pixels < Size.of(image).pixels:
        image = cv2.resize(image, sampled, interpolation=cv2.INTER_LINEAR)
    return resize(image, size).astype(np.float32) * np.float32(255 / np.iinfo(image.dtype).max)


def gain(first: np.ndarray, last: np.ndarray) -> float:
    """How much brighter most of `last` is than `first`; both are from 0 to 255."""
    ratios = (last + 1) / (first + 1)
    unclipped = ratios[np.maximum(first, last) < _SATURATED]
    return float(np.median((unclipped if unclipped.size else ratios.ravel())[::5]))


def _silence(times_us: np.ndarray, span: Span) -> float:
    """The longest pause as a share of the span, beyond the usual one between bursts."""
    edges = np.searchsorted(times_us, np.linspace(*span, _SILENCE_BINS + 1, dtype=np.int64))
    pauses = np.sort(np.diff(np.flatnonzero(np.diff(edges)), prepend=-1, append=_SILENCE_BINS) - 1)
    return float(pauses[-1] - (pauses[-3] if len(pauses) > 2 else 0)) / _SILENCE_BINS


@dataclass(frozen=True, eq=False)
class CoarseGap:
    """A gap on a coarse grid, where noise and small misalignments average out.

    `first` and `last` are thumbnails; `on` and `off` are events per pixel of the event grid.
    `silence` is the share of the gap taken by an unusual pause in the events.
    """

    first: np.ndarray
    last: np.ndarray
    on: np.ndarray
    off: np.ndarray
    seen: np.ndarray
    count: int
    silence: float

    @classmethod
    def of(cls, gap: Gap) -> "CoarseGap":
        size = within(gap.shared_size, _CELLS)
        events = gap.events.during(gap.span)
        on, off = cell_counts(events, gap.grid, size) * (size.pixels / gap.grid.pixels)
        seen = np.ones(size.shape, bool)
        if gap.mask is not None:
            seen = thumbnail(gap.mask.astype(np.uint8), size) > 0
        silence = _silence(events.t, gap.span)
        first, last = (thumbnail(frame.image, size) for frame in (gap.first, gap.last))
        return cls(first, last, on, off, seen, len(events), silence)

    @property
    def undone(self) -> np.ndarray:
        """The events per pixel that others of the opposite polarity cancel."""
        return 2 * np.minimum(self.on, self.off)

    def changes(self, contrast: Contrast, centred: bool) -> np.ndarray:
        """(2, N): the change in grey levels by the frames and by the events, where it is clear.

        Cells in which the frames stay the same are left out, as things may come and go there.
        `centred` first takes out change that the whole view shares, such as one of exposure.
        """
        first, last = luminance(self.first), luminance(self.last)
        steps = max(contrast.on, _LEAST_STEP) * self.on - max(contrast.off, _LEAST_STEP) * self.off
        if centred and self.seen.any():
            steps -= np.median(steps[self.seen][::5])
            ratio = gain(first, last)
            first = np.minimum(first * max(ratio, 1), 255)
            last = np.minimum(last / min(ratio, 1), 255)
        by_events = steps * ((first + last) / 2 + contrast.dark)
        by_frames, by_events = blur(last - first, 0.8), blur(by_events, 0.8)
        clear = self.seen & _clear(by_frames)
        return np.stack([by_frames[clear], by_events[clear]])

    def repeats(self) -> bool:
        """Whether the events go to and fro just where the frames change, as in vibration or spin.

        Their sum is then a small difference of large counts, and the frames cannot judge it.
        """
        changed = _clear(blur(luminance(self.last) - luminance(self.first), 0.8))
        here, elsewhere = self.seen & changed, self.seen & ~changed
        if not here.any():
            return False
        total, undone = self.on + self.off, self.undone[here].mean()
        busy, usual = total[here].mean(), total[elsewhere].mean() if elsewhere.any() else np.inf
        return undone > _UNDONE * busy and (busy > _BUSIER * usual or undone > _MANY_UNDONE)


def _clear(change: np.ndarray) -> np.ndarray:
    """Where a change in grey levels stands out from noise."""
    size = np.abs(change)
    return size > np.clip(_TIMES_NOISE * np.median(size.ravel()[::5]), *_CLEAR_LEVELS)


def _products(gaps: Sequence[CoarseGap], contrast: Contrast, centred: bool) -> np.ndarray | None:
    """(2, 2) sums of products of the `changes`, if there are enough to judge by."""
    changes = np.hstack([np.empty((2, 0)), *(gap.changes(contrast, centred) for gap in gaps)])
    return changes @ changes.T if changes.shape[1] >= _MIN_CHANGED_CELLS else None


def agreement(gaps: Sequence[CoarseGap], contrast: Contrast, centred: bool = True) -> float | None:
    """The correlation of events with frames, from -1 to 1; None if the frames barely change."""
    products = _products(gaps, contrast, centred)
    if products is None:
        return None
    return float(products[0, 1] / (np.sqrt(products[0, 0] * products[1, 1]) + 1e-9))


def completeness(gaps: Sequence[CoarseGap], contrast: Contrast) -> float | None:
    """The share of the frames' change that the events add up to; None as for `agreement`."""
    products = _products(gaps, contrast, centred=True)
    return None if products is None else float(products[0, 1] / products[0, 0])
