"""The best rig to within a few pixels, and how clearly it beats every other."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from evslomo.rig.clock import Clock
from evslomo.rig.estimate.event_totals import EventTotals
from evslomo.rig.estimate.match import Match
from evslomo.rig.estimate.pose import OFFSET, SIMILARITY, Pose
from evslomo.rig.estimate.propose_geometries import CELLS, search
from evslomo.rig.estimate.sample import Sample
from evslomo.rig.geometry import Geometry

MEDIUM_CELLS = 10_000
_TRIED, _KEPT = 10, 4


@dataclass(frozen=True, eq=False)
class Choice:
    """A pose and its `agreement`; the best agreement of a wholly different `rival` pose; and its
    `sharpness`: the lead over a clock that is off while the geometry slides to make up for it."""

    pose: Pose
    agreement: float
    rival: float
    sharpness: float
    expected: bool  # The pose has the expected geometry, as it was given.

    def lead(self, other: float) -> float:
        """The share of what another agreement leaves unexplained that this pose explains."""
        return max(0.0, 1 - (1.05 - self.agreement**2) / (1.05 - max(other, 0) ** 2))

    @property
    def uniqueness(self) -> float:
        return self.lead(self.rival)

    @property
    def confidence(self) -> float:
        return min(self.uniqueness, self.sharpness)


def locate(
    sample: Sample,
    expected: Geometry,
    others: Sequence[Geometry],
    clocks: Sequence[Clock],
    spatial: tuple[int, ...],
) -> tuple[Choice, Choice]:
    """The best clock for the `expected` geometry as it is, and the best pose that the
    `spatial` terms reach from any of the `others`."""
    cell_px = -(-max(sample.stream.size) // CELLS)
    coarse = sample.totals(list(clocks), cell_px, ticks=4, reach=1)
    few = sample.changes.spread(max(6, 48 // len(clocks)))
    found = (sample.pose(*pair) for pair in islice(search(few, coarse, others, clocks), 1000))
    moved = _distinct(sample, found, 3 * cell_px, _TRIED)
    fixed = [sample.pose(expected, clock) for clock in clocks]
    fixed.sort(key=lambda pose: -_agreement(Match(few, coarse, pose), pose))

    groups = [
        _shortlist(sample, coarse, fixed[:_TRIED], OFFSET),
        _shortlist(sample, coarse, moved, spatial[: len(SIMILARITY)] + OFFSET),
    ]
    clocks = [pose.clock for group in groups for pose in group]
    medium = sample.totals(clocks, sample.cell_px(MEDIUM_CELLS), ticks=4, reach=1.5)
    return (
        _decide(sample, medium, groups[0], ()),
        _decide(sample, medium, groups[1], spatial),
    )


def _agreement(match: Match, pose: Pose) -> float:
    return match.agreement(pose) if match.covered.mean() >= 0.4 else 0.0


def _ranked(
    sample: Sample, totals: EventTotals, poses: Iterable[Pose], free: Sequence[int]
) -> list[tuple[float, Pose]]:
    results = []
    for pose in poses:
        match = Match(sample.changes, totals, pose)
        better = match.improve(pose, free)[0]
        results.append((_agreement(match, better), better))
    return sorted(results, key=lambda result: -result[0])


def _shortlist(
    sample: Sample, totals: EventTotals, poses: Sequence[Pose], free: Sequence[int]
) -> list[Pose]:
    ranked = _ranked(sample, totals, poses, free)
    close = [pose for n, (r, pose) in enumerate(ranked) if n < 2 or r > 0.6 * ranked[0][0]]
    return _distinct(sample, close, 2 * totals.cell_px, _KEPT)


def _decide(
    sample: Sample, totals: EventTotals, poses: Sequence[Pose], spatial: tuple[int, ...]
) -> Choice:
    ranked = _ranked(sample, totals, poses, spatial + OFFSET)
    best = ranked[0][1]
    match = Match(sample.changes, totals, best)
    best = match.improve(best, spatial + OFFSET)[0]
    slides = []
    for step in np.array([-0.5, 0.5]) * sample.changes.interval_us:
        pose = best
        for _ in range(2):
            pose = pose.plus(OFFSET, step)
            if spatial:
                pose = Match(sample.changes, totals, pose).improve(pose, spatial, steps=4)[0]
        slides.append(_agreement(Match(sample.changes, totals, pose), pose))
    slide, cell_px = max(slides), max(sample.stream.size) / CELLS
    # A pose close by that does no better than a slide lies on the same hill, and is no rival.
    rivals = (
        r
        for r, pose in ranked
        if not _alike(sample, pose, best, 2 * cell_px)
        and (r > slide + 0.01 or pose.geometry.distance_px(best.geometry) > 5 * cell_px)
    )
    # Among so many poses, some will match a few blobs by chance.
    chance = np.sqrt(-np.expm1(-(2 + 0.6 * len(spatial)) / match.samples(best)))
    agreement, rival = _agreement(match, best), max(float(chance), _echo(match, best), *rivals)
    # In a steady pan, a slide loses up to 0.01 by chance.
    sharpness = float(np.clip(12 * (agreement - slide), 0, 1))
    return Choice(best, agreement, rival, sharpness, not spatial)


def _echo(match: Match, pose: Pose) -> float:
    """The best agreement beyond a dip within about an interval, as flickering lamps give."""
    heights = [0.0]
    for way in (-1, 1):
        steps = [way * n * match.totals.tick_us for n in range(6)]
        values = np.array([match.agreement(pose.plus(OFFSET, step)) for step in steps])
        heights += values[values > np.minimum.accumulate(values) + 0.2].tolist()
    return max(heights)


def _alike(sample: Sample, one: Pose, other: Pose, within_px: float) -> bool:
    starts = sample.changes.times_us[:, 0]
    apart_us = np.abs(one.clock.to_events(starts) - other.clock.to_events(starts)).min()
    if apart_us > 0.9 * sample.changes.interval_us:
        return False
    return one.geometry.distance_px(other.geometry) < within_px


def _distinct(sample: Sample, poses: Iterable[Pose], within_px: float, count: int) -> list[Pose]:
    kept: list[Pose] = []
    for pose in poses:
        if not any(_alike(sample, pose, other, within_px) for other in kept):
            kept.append(pose)
        if len(kept) == count:
            break
    return kept
