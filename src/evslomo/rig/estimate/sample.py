"""A sample of a recording's gaps, matched with its events at any fineness."""

from dataclasses import dataclass

import numpy as np

from evslomo.core import EventStream
from evslomo.rig.clock import Clock
from evslomo.rig.estimate.event_totals import EventTotals
from evslomo.rig.estimate.frame_changes import FrameChanges
from evslomo.rig.estimate.match import Match
from evslomo.rig.estimate.pose import Pose
from evslomo.rig.geometry import Geometry

_FINE_CELLS = 500_000  # Over all gaps.


@dataclass(frozen=True, eq=False)
class Sample:
    changes: FrameChanges
    stream: EventStream

    def pose(self, geometry: Geometry, clock: Clock) -> Pose:
        return Pose(geometry, clock, int(self.changes.times_us.mean()))

    def cell_px(self, cells: float) -> int:
        """The side of a cell that divides the event camera's view into about this many."""
        return max(1, round(np.sqrt(self.stream.size.pixels / cells)))

    @property
    def fine_px(self) -> int:
        return self.cell_px(_FINE_CELLS / max(len(self.changes), 4))

    def totals(
        self, clocks: list[Clock], cell_px: int, ticks: int, reach: float, ahead: bool = False
    ) -> EventTotals:
        """For these clocks give or take `reach` frame intervals, with `ticks` to an interval."""
        interval = self.changes.interval_us
        gaps = np.array([clock.to_events(self.changes.times_us) for clock in clocks])
        reach_us = reach * interval + max(sum(map(abs, c.readout_us)) for c in clocks) / 2
        tick_us = max(1, round(interval / ticks))
        return EventTotals.around(self.stream, gaps, reach_us, tick_us, cell_px, ahead)

    def match(
        self, pose: Pose, cell_px: int, reach: float = 0.5, ahead: bool = False, ticks: int = 8
    ) -> Match:
        return Match(self.changes, self.totals([pose.clock], cell_px, ticks, reach, ahead), pose)
