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
    """How far events reach, and how many of them lie inside the `frames`."""

    def __init__(self, frames: Size | None) -> None:
        self.frames, self.count, self.count_in_frames = frames, 0, 0
        self.low, self.extent = np.full(2, MAX_SIDE_PX), np.zeros(2, int)

    def add(self, events: Events) -> None:
        if not (events := events.inside(Size(MAX_SIDE_PX, MAX_SIDE_PX))):
            return
        self.count += len(events)
        self.count_in_frames += len(events.inside(self.frames)) if self.frames else 0
        ends = np.array([(c.min(), c.max()) for c in (events.x, events.y)], float)
        low, high = np.floor(ends + 0.5).astype(int).T
        self.low, self.extent = np.minimum(self.low, low), np.maximum(self.extent, high + 1)

    def count_inside(self, grid: Size) -> int:
        """For the result of `grid`, which holds all the events unless it is the frames' size."""
        return self.count_in_frames if grid == self.frames else self.count

    def grid(self) -> Size:
        """The frames' size, unless the events spill over it or fill a smaller grid of their own."""
        frames, low, extent = self.frames, self.low, self.extent
        if not self.count:
            return frames or Size(1, 1)
        exact = Size(*extent.tolist())

        def fills(size: Size) -> bool:
            return bool(np.all((extent <= size) & (extent - low >= FILLED_SHARE * np.array(size))))

        if exact in SENSORS and fills(exact):
            return exact
        if frames is None or self._spills(frames):
            return next(filter(fills, SENSORS), exact)
        if np.any(extent > frames):
            return frames
        shrunk = [Size(round(frames.width / n), round(frames.height / n)) for n in (2, 3, 4, 8)]
        same_shape = (
            abs(exact.width * frames.height / (exact.height * frames.width) - 1) < _SHAPE_SLACK
        )
        own = [exact] if same_shape and low.max() <= 1 else []
        return next(filter(fills, [frames, *shrunk, *SENSORS, *own]), frames)

    def _spills(self, frames: Size) -> bool:
        """Aligned events stray a few pixels over the edge; those of a larger sensor go further."""
        far = np.any(self.extent > (1 + _SHAPE_SLACK) * np.array(frames) + _EDGE_PX)
        return bool(far and self.count_in_frames < _INSIDE_SHARE * self.count)
