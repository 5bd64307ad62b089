"""The size of an event camera whose file does not state it."""

import numpy as np

from evslomo.core import Events, Size
from evslomo.core.limits import MAX_SIDE_PX

SENSORS = (
    Size(128, 128),  # DVS128
    Size(240, 180),  # DAVIS240
    Size(304, 240),  # ATIS, Prophesee Gen1
    Size(320, 240),  # DVXplorer Lite
    Size(320, 320),  # GenX320
    Size(346, 260),  # DAVIS346
    Size(640, 480),  # DVXplorer, Prophesee Gen3
    Size(1280, 720),  # Prophesee Gen4, IMX636
    Size(1280, 800),  # CeleX-V
)
FILLED_SHARE = 0.9  # Of each side. Events that reach so far confirm a sensor's size.
_SHAPE_SLACK = 0.02  # Of a side, or of the ratio of the sides: what rounding and alignment leave.
_EDGE_PX = 4  # How far aligned events stray over the frames' edge.
_INSIDE_SHARE = 0.999  # If as many events lie inside the frames, the rest are strays.


class Footprint:
    """How many events fall in each column and each row."""

    def __init__(self) -> None:
        self.counts = np.zeros((2, MAX_SIDE_PX), np.int64)

    def add(self, events: Events) -> None:
        events = events.inside(Size(MAX_SIDE_PX, MAX_SIDE_PX))
        for counts, place in zip(self.counts, (events.x, events.y), strict=True):
            pixels = place if place.dtype.kind == "u" else (place + 0.5).astype(np.uint16)
            counts += np.bincount(pixels, minlength=MAX_SIDE_PX)[:MAX_SIDE_PX]

    def count_inside(self, size: Size) -> int:
        """An upper bound, as columns and rows are counted apart."""
        return int(min(self.counts[0, : size.width].sum(), self.counts[1, : size.height].sum()))

    def grid(self, frames: Size | None) -> Size:
        """The frames' size, unless the events spill over it or fill a smaller grid of their own."""
        if not self.counts.any():
            return frames or Size(1, 1)
        used = [np.flatnonzero(counts) for counts in self.counts]
        low, extent = np.array([u[0] for u in used]), np.array([u[-1] + 1 for u in used])
        exact = Size(*extent.tolist())

        def fills(size: Size) -> bool:
            return bool(np.all((extent <= size) & (extent - low >= FILLED_SHARE * np.array(size))))

        if exact in SENSORS and fills(exact):
            return exact
        if frames is None or self._spills(frames, extent):
            return next(filter(fills, SENSORS), exact)
        if np.any(extent > frames):
            return frames
        shrunk = [Size(round(frames.width / n), round(frames.height / n)) for n in (2, 3, 4, 8)]
        same_shape = (
            abs(exact.width * frames.height / (exact.height * frames.width) - 1) < _SHAPE_SLACK
        )
        own = [exact] if same_shape and low.max() <= 1 else []
        return next(filter(fills, [frames, *shrunk, *SENSORS, *own]), frames)

    def _spills(self, size: Size, extent: np.ndarray) -> bool:
        """Aligned events stray a few pixels over the edge; those of a larger sensor go further."""
        total = self.counts[0].sum()
        far = np.any(extent > (1 + _SHAPE_SLACK) * np.array(size) + _EDGE_PX)
        return bool(far and self.count_inside(size) < _INSIDE_SHARE * total)
