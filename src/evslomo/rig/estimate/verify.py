"""Whether an alignment is good as it stands, and whether events plainly contradict the frames."""

from dataclasses import replace

import numpy as np

from evslomo.core import ALL_TIME, FrameStream
from evslomo.imaging.flow import backward_warp, dis_flow
from evslomo.imaging.images import blur, luminance, within
from evslomo.rig.alignment import Alignment
from evslomo.rig.estimate.fine_timing import LEAST_EXPLAINED, explains_more
from evslomo.rig.estimate.match import Match, correlations
from evslomo.rig.estimate.pose import OFFSET, SIMILARITY, Pose
from evslomo.rig.estimate.sample import Sample

LEAST_AGREEMENT = 0.5
"""Real DAVIS recordings agree by 0.7 or more, and unrelated streams seldom by 0.4."""
_WELL_EXPLAINED = 0.6
"""A share of the change that events two pixels out of place do not explain at a sharp edge."""
_COARSEST_CELL_PX = 4
"""Coarser cells would hide a shift of one pixel."""
_SLIGHT_PX, _SLIGHT_INTERVALS = 1, 0.25
"""Smaller differences are not worth a search: the models bear them, or fine timing has them."""
_NEARBY_GAIN, _SLIGHT_GAIN, _FOUND_GAIN = 0.9, 0.5, 0.85
"""The share of the misfit that a rig may leave and still count as better: one nearby, a slightly
different one, and the best of a whole search, which has more room for luck."""
_MOST_GAPS, _BEST_GAPS = 2 / 3, 0.2
"""Shares of the gaps in which a better rig must gain. The rest may hold cuts or drop-outs."""
_NOISE = 0.02
"""A misfit that even the true rig leaves, and a change of log brightness that is mere noise."""
_CONTRADICTION, _CONTRADICTING_GAPS = 0.25, 0.7
"""A correlation that matching events beat even from a poor sensor, and the share of the gaps that
must stay under it: more than cuts and drop-outs account for."""
_FEWEST_EVENTS = 100
"""A gap with fewer events says nothing against them."""
_FLOW_PIXELS, _FLOW_GAIN = 40_000, 0.4
"""The size of the test for motion, and the share of a change that flow leaves if it is motion."""


class Verification:
    """A sample of gaps under one alignment."""

    def __init__(self, sample: Sample, alignment: Alignment) -> None:
        self.sample, self.cell_px = sample, min(sample.medium_px, _COARSEST_CELL_PX)
        self.alignment = alignment
        self.match, self.pose = self._matched(alignment, reach=0.5, partial_gaps=True)

    def _matched(
        self, alignment: Alignment, reach: float, partial_gaps: bool
    ) -> tuple[Match, Pose]:
        """Gaps that the events cover only in part can still speak for leaving them alone."""
        sample = self.sample.inverted() if alignment.inverted else self.sample
        pose = sample.pose(alignment.geometry, alignment.clock)
        totals = sample.totals([pose.clock], self.cell_px, ticks=8, reach=reach)
        totals = replace(totals, seen=ALL_TIME) if partial_gaps else totals
        return Match(sample.changes, totals, pose), pose

    def agrees(self) -> bool:
        """True if events and frames match clearly, in half of the gaps or pixel by pixel.

        The match smears a fast subject over its ticks, which fine timing does not.
        """
        matched = self.match.agreement(self.pose, share=0.5) >= LEAST_AGREEMENT
        return matched or self.alignment.explained > _WELL_EXPLAINED

    def better_nearby(self) -> Alignment | None:
        """An alignment close by that matches plainly better, if there is one."""
        better = self.match.improve(self.pose, SIMILARITY + OFFSET, steps=5)[0]
        gain = _SLIGHT_GAIN if self._differs_slightly(better) else _NEARBY_GAIN
        if not self._gains(self.match, better, gain):
            return None
        return replace(self.alignment, geometry=better.geometry, clock=better.clock)

    def is_beaten_by(self, other: Alignment) -> bool:
        """True if the `other` alignment is plainly better, both pixel by pixel and by a match."""
        if not explains_more(other, self.alignment):
            return False
        match, pose = self._matched(other, reach=0, partial_gaps=False)
        slight = other.inverted == self.alignment.inverted and self._differs_slightly(pose)
        return self._gains(match, pose, _SLIGHT_GAIN if slight else _FOUND_GAIN)

    def _differs_slightly(self, pose: Pose) -> bool:
        times_us = self.sample.changes.times_us
        apart_us = np.abs(pose.clock.to_events(times_us) - self.pose.clock.to_events(times_us))
        intervals = (apart_us.max() + pose.clock.longest_delay_us) / self.match.interval_us
        apart_px = pose.geometry.distance_px(self.pose.geometry)
        return intervals <= _SLIGHT_INTERVALS and apart_px < _SLIGHT_PX

    def _gains(self, match: Match, pose: Pose, gain: float) -> bool:
        """Whether `pose` leaves under `gain` of the misfit, in most of the gaps.

        It must gain in the very best too: where events drop out, a wrong rig may cover more gaps.
        Plain sums seem a little late, so the alignment may be later too, as the other is free to.
        """
        late_us = np.linspace(0, _SLIGHT_INTERVALS, 3) * self.match.interval_us
        own = [self.pose.plus(OFFSET, each) for each in late_us]

        def left(share: float) -> float:
            plain = max(0.0, *(self.match.agreement(each, share) for each in own))
            return (1 + _NOISE - match.agreement(pose, share) ** 2) / (1 + _NOISE - plain**2)

        return left(_MOST_GAPS) < gain and left(_BEST_GAPS) < 1

    def is_contradicted(self, frames: FrameStream) -> bool:
        """True if things move in several gaps, and events are plenty but do not show it.

        Only places where the frames change count, so flicker elsewhere does no harm.
        """
        if self.alignment.explained >= LEAST_EXPLAINED:
            return False
        match, verdicts = self.match, []
        changes, sums = match.pair(self.pose)
        focus = np.array([np.sqrt(blur(change**2, 4)) for change in changes]).reshape(sums.shape)
        each = correlations(changes * focus, sums * focus)
        on_and_off = np.array([1, 1, 0], np.float32)
        for gap_us, change, r in zip(match.times_us, changes, each, strict=True):
            fired = match.totals.between(self.pose.clock.to_events(gap_us), on_and_off)[0].sum()
            due = np.maximum(np.abs(change) - _NOISE, 0).sum() * self.cell_px**2
            gap = int(np.searchsorted(frames.times_us, gap_us[0]))
            if fired > max(due, _FEWEST_EVENTS) and _moves(frames, gap):
                verdicts.append(r)
        if len(verdicts) < 2:
            return False
        return bool(np.quantile(verdicts, _CONTRADICTING_GAPS) < _CONTRADICTION)


def _moves(frames: FrameStream, gap: int) -> bool:
    """Whether optical flow explains a gap's change, as it cannot for flicker, noise or a cut."""
    size = within(frames.size, _FLOW_PIXELS)
    first, last = (luminance(image, size) for image in frames.read([gap, gap + 1]))
    back = backward_warp(last, dis_flow(first, last))
    before, after = (np.mean(blur(image - first, 1) ** 2) for image in (last, back))
    return bool(before > 1 and after < _FLOW_GAIN * before)  # The change exceeds a grey level.
