"""Whether a gap's events tell the same story as its two key frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from evslomo.core import Contrast, Gap, Size, Span
from evslomo.events.cells import cells, tally
from evslomo.imaging.images import blur, luminance, resize, within

_CELLS = 12_000
_CLEAR_LEVELS = (4, 12)  # the least change that counts, in clean and in noisy frames
_SATURATED = 240
_MIN_CHANGED_CELLS = 30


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
    busy = np.flatnonzero(
        np.diff(np.searchsorted(times_us, np.linspace(*span, 65, dtype=np.int64)))
    )
    pauses = np.sort(np.diff(busy, prepend=-1, append=64) - 1)
    return float(pauses[-1] - (pauses[-3] if len(pauses) > 2 else 0)) / 64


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
        cell, area = cells(events, gap.grid, size), gap.grid.pixels / size.pixels
        total, net = tally(cell, size) / area, tally(cell, size, events.p) / area
        seen = np.ones(size.shape, bool)
        if gap.mask is not None:
            seen = thumbnail(gap.mask.astype(np.uint8), size) > 0
        silence = _silence(events.t, gap.span)
        first, last = (thumbnail(frame.image, size) for frame in (gap.first, gap.last))
        return cls(first, last, (total + net) / 2, (total - net) / 2, seen, len(events), silence)

    def changes(self, contrast: Contrast, centred: bool) -> np.ndarray:
        """(2, N): the change in grey levels by the frames and by the events, where it is clear.

        Cells in which the frames stay the same are left out, as things may come and go there.
        `centred` first takes out change that the whole view shares, such as one of exposure.
        """
        first, last = luminance(self.first), luminance(self.last)
        # The fit gives a step of 0 to events that it finds useless, but they are being judged.
        steps = max(contrast.on, 0.02) * self.on - max(contrast.off, 0.02) * self.off
        if centred and self.seen.any():
            steps -= np.median(steps[self.seen][::5])
            ratio = gain(first, last)
            first = np.minimum(first * max(ratio, 1), 255)
            last = np.minimum(last / min(ratio, 1), 255)
        by_events = steps * ((first + last) / 2 + contrast.dark)
        by_frames, by_events = blur(last - first, 0.8), blur(by_events, 0.8)
        size = np.abs(by_frames)
        clear = self.seen & (size > np.clip(6 * np.median(size.ravel()[::5]), *_CLEAR_LEVELS))
        return np.stack([by_frames[clear], by_events[clear]])


def _products(
    sketches: Sequence[CoarseGap], contrast: Contrast, centred: bool
) -> np.ndarray | None:
    """(2, 2) sums of products of the `changes`, if there are enough to judge by."""
    changes = np.hstack([np.empty((2, 0)), *(s.changes(contrast, centred) for s in sketches)])
    return changes @ changes.T if changes.shape[1] >= _MIN_CHANGED_CELLS else None


def agreement(
    sketches: Sequence[CoarseGap], contrast: Contrast, centred: bool = True
) -> float | None:
    """The correlation of events with frames, from -1 to 1; None if the frames barely change."""
    products = _products(sketches, contrast, centred)
    if products is None:
        return None
    return float(products[0, 1] / (np.sqrt(products[0, 0] * products[1, 1]) + 1e-9))


def completeness(sketches: Sequence[CoarseGap], contrast: Contrast) -> float | None:
    """The share of the frames' change that the events add up to; None as for `agreement`."""
    products = _products(sketches, contrast, centred=True)
    return None if products is None else float(products[0, 1] / products[0, 0])
