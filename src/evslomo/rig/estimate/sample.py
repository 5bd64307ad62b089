"""The two streams of a recording, and the sample of their gaps on which rigs are compared."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evslomo.core import Events, EventStream, InputError, Recording, Span
from evslomo.events.sums import vibrates
from evslomo.rig.alignment import invert
from evslomo.rig.clock import Clock
from evslomo.rig.estimate.event_totals import EventTotals
from evslomo.rig.estimate.frame_changes import FrameChanges, frame_activity, most_active, moving
from evslomo.rig.estimate.match import Match
from evslomo.rig.estimate.pose import READOUT, Pose
from evslomo.rig.estimate.propose_clocks import EventRate
from evslomo.rig.geometry import Geometry

_SAMPLE_GAPS = 16
"""Gaps in a sample. Cost grows with their number, and precision only with its square root."""
_SEARCHED_GAPS = 600
"""Gaps searched with one offset: over so many, 500 ppm of drift is under a third of an interval."""
_MEDIUM_CELLS = 10_000
"""Cells in the view at which candidates are compared: a few pixels each."""
_FINE_CELLS = 500_000
"""Cells over all the gaps of the last fit; it bounds time and memory."""


@dataclass(frozen=True, eq=False)
class Sample:
    """Some gaps of the frames, to be matched with the events at any fineness."""

    changes: FrameChanges
    stream: EventStream

    def inverted(self) -> "Sample":
        return replace(self, stream=invert(self.stream))

    def pose(self, geometry: Geometry, clock: Clock) -> Pose:
        """The pose that leaves both as they are."""
        start = Pose(geometry, clock, int(self.changes.times_us.mean()))
        return start.plus(READOUT, np.array(clock.readout_us))

    @property
    def medium_px(self) -> int:
        """The side of a cell, in event pixels, for comparing candidates."""
        return self._cell_px(_MEDIUM_CELLS)

    @property
    def fine_px(self) -> int:
        """The side of a cell, in event pixels, for the last fit."""
        return self._cell_px(_FINE_CELLS / max(len(self.changes), 4))

    def _cell_px(self, cells: float) -> int:
        return max(1, round(np.sqrt(self.stream.size.pixels / cells)))

    def totals(
        self, clocks: list[Clock], cell_px: int, ticks: int, reach: float, ahead: bool = False
    ) -> EventTotals:
        """For these clocks give or take `reach` frame intervals, with `ticks` to an interval."""
        interval = self.changes.interval_us
        gaps = np.array([clock.to_events(self.changes.times_us) for clock in clocks])
        reach_us = reach * interval + max(clock.longest_delay_us for clock in clocks)
        tick_us = max(1, round(interval / ticks))
        return EventTotals.around(self.stream, gaps, reach_us, tick_us, cell_px, ahead)

    def match(self, pose: Pose, cell_px: int, reach: float = 0.5, ahead: bool = False) -> Match:
        totals = self.totals([pose.clock], cell_px, ticks=8, reach=reach, ahead=ahead)
        return Match(self.changes, totals, pose)


class CameraPair:
    """A recording's frames and events. Each is read through at most once, and on demand."""

    def __init__(self, recording: Recording) -> None:
        if recording.events is None:
            raise InputError(f"{recording.name} holds no events.", "Name them with --events.")
        self.name, self.triggers = recording.name, recording.triggers
        self.frames, self.stream = recording.key_frames, recording.events
        self.same_view = Geometry.same_view(self.stream.size, self.frames.size)
        self.shared_clock = Clock.linear(self.frames.times_us)

    @cached_property
    def rate(self) -> EventRate | None:
        """None if there are no events."""
        return EventRate.of(self.stream, self.frames.interval_us)

    @cached_property
    def activity(self) -> np.ndarray:
        """How much the picture changes in each gap."""
        return frame_activity(self.frames)

    @property
    def moves(self) -> bool:
        return bool(moving(self.activity).any())

    @property
    def vibrates(self) -> bool:
        """Whether the busiest gap is mostly vibration, which fits many a wrong rig."""
        gap = int(self.activity.argmax())
        chunks = self.stream.read(Span(*self.frames.times_us[gap : gap + 2].tolist()))
        return vibrates(Events.concatenate(chunks), self.stream.size)

    @cached_property
    def searched_gaps(self) -> range:
        """The run of gaps with the most going on."""
        length = min(_SEARCHED_GAPS, len(self.activity))
        start = int(np.convolve(np.sqrt(self.activity), np.ones(length), "valid").argmax())
        return range(start, start + length)

    @cached_property
    def sample(self) -> Sample:
        """The most active of the searched gaps, if anything `moves`."""
        return Sample(self.active_changes(self.searched_gaps), self.stream)

    def active_changes(self, among: range, also: Sequence[int] = ()) -> FrameChanges:
        gaps = sorted({*most_active(self.activity, among, _SAMPLE_GAPS), *also[:_SAMPLE_GAPS]})
        return FrameChanges.of(self.frames, gaps)
