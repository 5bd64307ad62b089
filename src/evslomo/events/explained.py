"""How much of a gap's events a frame from inside it explains.

The events before the frame say how its log brightness differs from the first key frame's, and
those after it how it differs from the last one's. A frame that has lost a subject, or has it in
the wrong place, does not show those differences.
"""

from dataclasses import dataclass

import numpy as np

from evslomo.core import Contrast, Frame, Gap, Span
from evslomo.events.sums import counts
from evslomo.imaging.images import blur, luminance, resize, within

_PIXELS = 400_000  # the most that is compared; more only costs time
_BLUR_PX = 1.0  # evens out the sensor's noise, and alignment that is a little off
_TOLERANCE = 1.0  # in contrast thresholds: events say nothing of smaller changes


@dataclass(frozen=True, eq=False)
class Explanation:
    """Two (H, W) images of the frames' view, in contrast thresholds, which is to say in events.

    `change` is the change from both key frames to the frame, by the events or by the pictures,
    whichever is greater. `unexplained` is the part of it that only one of them shows.
    """

    change: np.ndarray
    unexplained: np.ndarray

    @property
    def share(self) -> float | None:
        """The explained share, from 0 to 1; None if nothing changes."""
        total = float(self.change.sum())
        return 1 - float(self.unexplained.sum()) / total if total else None


class Explainer:
    """Explains frames of one gap, in its `region` and where its event camera sees."""

    def __init__(self, gap: Gap) -> None:
        self._gap, self._contrast = gap, gap.contrast or Contrast()
        self._size = within(gap.shared_size, _PIXELS)
        self._first, self._last = self._log(gap.first), self._log(gap.last)
        self._across = self._summed(gap.span)
        wanted = np.zeros(gap.size.shape, np.float32)
        (gap.region.cut(wanted) if gap.region else wanted)[:] = 1
        self._seen = resize(wanted, self._size) > 0.5
        if gap.mask is not None:
            self._seen &= resize(gap.mask.astype(np.float32), self._size) > 0.99

    def __call__(self, frame: Frame) -> Explanation:
        now, so_far = self._log(frame), self._summed(Span(self._gap.first.time_us, frame.time_us))
        step = max((self._contrast.on + self._contrast.off) / 2, 1e-3)
        pictures = np.stack([now - self._first, self._last - now]) / step
        events = np.stack([so_far, self._across - so_far]) / step
        change, miss = np.maximum(np.abs(pictures), np.abs(events)), np.abs(pictures - events)
        change, miss = ((x - _TOLERANCE).clip(0) for x in (change, np.minimum(miss, change)))
        return Explanation(change.sum(0) * self._seen, miss.sum(0) * self._seen)

    def _log(self, frame: Frame) -> np.ndarray:
        return blur(np.log(luminance(frame.image, self._size) + self._contrast.dark), _BLUR_PX)

    def _summed(self, span: Span) -> np.ndarray:
        on, off = counts(self._gap.events.during(span), self._gap.grid, self._size)
        return blur(self._contrast.on * on - self._contrast.off * off, _BLUR_PX)
