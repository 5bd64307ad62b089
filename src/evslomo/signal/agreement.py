"""Whether a gap's events tell the same story as its two key frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from evslomo.core import Contrast, Gap, Size
from evslomo.signal.cells import cells, tally
from evslomo.signal.images import luminance, resize, within

_CELLS = 12_000
_CLEAR_CHANGE = 0.08  # in log brightness: above the noise of a cell
_MIN_CHANGED_CELLS = 30


def thumbnail(image: np.ndarray, size: Size) -> np.ndarray:
    """float32 from 0 to 255. Large images are sampled first, as averaging them all is slow."""
    sampled = Size(4 * size.width, 4 * size.height)
    if sampled.pixels < Size.of(image).pixels:
        image = cv2.resize(image, sampled, interpolation=cv2.INTER_LINEAR)
    return resize(image, size).astype(np.float32) * np.float32(255 / np.iinfo(image.dtype).max)


@dataclass(frozen=True, eq=False)
class Sketch:
    """A gap on a coarse grid, where noise and small misalignments average out.

    `first` and `last` are thumbnails; `on` and `off` are events per pixel of the event grid.
    `silence` is the longest share of the gap without an event.
    """

    first: np.ndarray
    last: np.ndarray
    on: np.ndarray
    off: np.ndarray
    seen: np.ndarray
    count: int
    silence: float

    @classmethod
    def of(cls, gap: Gap) -> "Sketch":
        size = within(min(gap.grid, gap.size, key=lambda s: s.pixels), _CELLS)
        events = gap.events.during(gap.span)
        cell, area = cells(events, gap.grid, size), gap.grid.pixels / size.pixels
        total, net = tally(cell, size) / area, tally(cell, size, events.p) / area
        seen = np.ones(size.shape, bool)
        if gap.mask is not None:
            seen = thumbnail(gap.mask.astype(np.uint8), size) > 0
        moments = np.searchsorted(events.t, np.linspace(*gap.span, 65).astype(np.int64))
        busy = np.flatnonzero(np.diff(moments))
        silence = float(np.diff(busy, prepend=-1, append=64).max() - 1) / 64
        first, last = (thumbnail(frame.image, size) for frame in (gap.first, gap.last))
        return cls(first, last, (total + net) / 2, (total - net) / 2, seen, len(events), silence)

    def changes(self, contrast: Contrast) -> np.ndarray:
        """(2, N): each seen cell's change of log brightness, by the frames and by the events."""
        first, last = (luminance(image) + contrast.dark for image in (self.first, self.last))
        # The fit gives a step of 0 to events that it finds useless, but they are being judged.
        on, off = (max(step, 0.02) for step in contrast[:2])
        return np.stack([np.log(last / first), on * self.on - off * self.off])[:, self.seen]


def _products(sketches: Sequence[Sketch], contrast: Contrast, centred: bool) -> np.ndarray | None:
    """(2, 2) sums of products of `changes` where the frames clearly change, if they do.

    Cells where they do not are left out, as things may come and go there between key frames.
    `centred` first takes out change that the whole view shares, such as one of exposure.
    """
    parts = [np.empty((2, 0))]
    for sketch in sketches:
        changes = sketch.changes(contrast)
        if centred and changes.size:
            changes -= np.median(changes[:, ::7], axis=1, keepdims=True)
        parts.append(changes[:, np.abs(changes[0]) > _CLEAR_CHANGE])
    changed = np.hstack(parts)
    return changed @ changed.T if changed.shape[1] >= _MIN_CHANGED_CELLS else None


def agreement(sketches: Sequence[Sketch], contrast: Contrast, centred: bool = True) -> float | None:
    """The correlation of events with frames, from -1 to 1; None if the frames barely change."""
    products = _products(sketches, contrast, centred)
    if products is None:
        return None
    return float(products[0, 1] / (np.sqrt(products[0, 0] * products[1, 1]) + 1e-9))


def completeness(sketches: Sequence[Sketch], contrast: Contrast) -> float | None:
    """The share of the frames' change that the events add up to; None as for `agreement`."""
    products = _products(sketches, contrast, centred=True)
    return None if products is None else float(products[0, 1] / products[0, 0])
