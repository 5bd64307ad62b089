"""Whether events agree with frames as they are, and whether they plainly contradict them."""

from dataclasses import replace

import numpy as np

from evslomo.core import ALL_TIME, FrameStream
from evslomo.imaging.flow import backward_warp, dis_flow
from evslomo.imaging.images import blur, luminance, within
from evslomo.rig.clock import Clock, latency_us
from evslomo.rig.estimate.choose import MEDIUM_CELLS
from evslomo.rig.estimate.match import Match, correlations
from evslomo.rig.estimate.pose import OFFSET, SIMILARITY, Pose
from evslomo.rig.estimate.sample import Sample
from evslomo.rig.geometry import Geometry


class Check:
    """A sample of gaps under the recording's own clock and a `geometry`."""

    def __init__(self, sample: Sample, geometry: Geometry) -> None:
        self.sample, self.late_us = sample, latency_us(sample.changes.interval_us)
        self.pose = sample.pose(geometry, Clock.linear(sample.changes.times_us.ravel()))
        self.cell_px = min(sample.cell_px(MEDIUM_CELLS), 4)
        totals = sample.totals([self.pose.clock], self.cell_px, ticks=8, reach=0.5)
        # Gaps that the events cover only in part can still speak for leaving them alone.
        self.match = Match(sample.changes, replace(totals, seen=ALL_TIME), self.pose)

    def agrees(self) -> bool:
        """True if they match clearly, and no rig close by is worth applying."""
        if self.match.agreement(self.pose, 0.5) < 0.5:
            return False
        better = self.match.improve(self.pose, SIMILARITY + OFFSET, steps=5)[0]
        return not self._gains(self.match, better, 0.5 if self._slight(better) else 0.9)

    def improved_by(self, geometry: Geometry, clock: Clock) -> bool:
        """True if this rig is plainly better than none."""
        pose = self.sample.pose(geometry, clock)
        match = self.sample.match(pose, self.cell_px, reach=0)
        return not self._slight(pose) and self._gains(match, pose, 0.85)

    def _slight(self, pose: Pose) -> bool:
        offset_us = np.abs(pose.clock.offsets_us).max() + sum(map(abs, pose.clock.readout_us)) / 2
        return offset_us <= self.late_us and pose.geometry.distance_px(self.pose.geometry) < 1

    def _gains(self, match: Match, pose: Pose, ratio: float) -> bool:
        """Whether `pose` leaves under `ratio` of the misfit that late pixels cannot account for.

        It must gain in the best gaps too: where events drop out, a wrong rig may cover more gaps.
        """
        late = [self.pose.plus(OFFSET, part * self.late_us) for part in (0, 0.5, 1)]

        def left(share: float) -> float:
            plain = max(0.0, *(self.match.agreement(each, share) for each in late))
            return (1.02 - match.agreement(pose, share) ** 2) / (1.02 - plain**2)

        return left(2 / 3) < ratio and left(0.2) < 1

    def contradicts(self, frames: FrameStream) -> bool:
        """True if things move in several gaps, and events are plenty but do not show it.

        Only places where the frames change count, so flicker elsewhere does no harm.
        """
        match, verdicts = self.match, []
        changes, sums = match.pair(self.pose)
        focus = np.array([np.sqrt(blur(change**2, 4)) for change in changes]).reshape(sums.shape)
        each = correlations(changes * focus, sums * focus)
        for gap, change, r in zip(match.times_us, changes, each, strict=True):
            fired = match.totals.between(gap, np.array([1, 1, 0], np.float32))[0].sum()
            due = np.maximum(np.abs(change) - 0.02, 0).sum() * self.cell_px**2
            if fired > max(due, 100) and _moves(
                frames, int(np.searchsorted(frames.times_us, gap[0]))
            ):
                verdicts.append(r)
        return len(verdicts) >= 2 and np.quantile(verdicts, 0.7) < 0.25


def _moves(frames: FrameStream, gap: int) -> bool:
    """Whether optical flow explains a gap's change, as it cannot for flicker, noise or a cut."""
    size = within(frames.size, 40_000)
    first, last = (luminance(image, size) for image in frames.read([gap, gap + 1]))
    back = backward_warp(last, dis_flow(first, last))
    before, after = (np.mean(blur(image - first, 1) ** 2) for image in (last, back))
    return bool(before > 1 and after < 0.4 * before)
