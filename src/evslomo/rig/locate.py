"""The best rig to within a few pixels, and how clearly it beats every other."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from evslomo.rig.clock import Clock
from evslomo.rig.evidence import Evidence
from evslomo.rig.geometry import Geometry
from evslomo.rig.match import Match
from evslomo.rig.pose import OFFSET, SIMILARITY, Pose
from evslomo.rig.search import CELLS, search
from evslomo.rig.totals import Totals

MEDIUM_CELLS = 10_000
_TRIED, _KEPT = 10, 4


@dataclass(frozen=True, eq=False)
class Located:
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
    evidence: Evidence,
    expected: Geometry,
    others: Sequence[Geometry],
    clocks: Sequence[Clock],
    spatial: tuple[int, ...],
) -> tuple[Located, Located]:
    """The best clock for the `expected` geometry as it is, and the best pose that the
    `spatial` terms reach from any of the `others`."""
    cell_px = -(-max(evidence.stream.size) // CELLS)
    coarse = evidence.totals(list(clocks), cell_px, ticks=4, reach=1)
    few = evidence.changes.spread(max(6, 48 // len(clocks)))
    found = (evidence.pose(*pair) for pair in islice(search(few, coarse, others, clocks), 1000))
    moved = _distinct(evidence, found, 3 * cell_px, _TRIED)
    fixed = [evidence.pose(expected, clock) for clock in clocks]
    fixed.sort(key=lambda pose: -_agreement(Match(few, coarse, pose), pose))

    groups = [
        _shortlist(evidence, coarse, fixed[:_TRIED], OFFSET),
        _shortlist(evidence, coarse, moved, spatial[: len(SIMILARITY)] + OFFSET),
    ]
    clocks = [pose.clock for group in groups for pose in group]
    medium = evidence.totals(clocks, evidence.cell_px(MEDIUM_CELLS), ticks=4, reach=1.5)
    return (
        _decide(evidence, medium, groups[0], ()),
        _decide(evidence, medium, groups[1], spatial),
    )


def _agreement(match: Match, pose: Pose) -> float:
    return match.agreement(pose) if match.covered.mean() >= 0.4 else 0.0


def _ranked(
    evidence: Evidence, totals: Totals, poses: Iterable[Pose], free: Sequence[int]
) -> list[tuple[float, Pose]]:
    results = []
    for pose in poses:
        match = Match(evidence.changes, totals, pose)
        better = match.improve(pose, free)[0]
        results.append((_agreement(match, better), better))
    return sorted(results, key=lambda result: -result[0])


def _shortlist(
    evidence: Evidence, totals: Totals, poses: Sequence[Pose], free: Sequence[int]
) -> list[Pose]:
    ranked = _ranked(evidence, totals, poses, free)
    close = [pose for n, (r, pose) in enumerate(ranked) if n < 2 or r > 0.6 * ranked[0][0]]
    return _distinct(evidence, close, 2 * totals.cell_px, _KEPT)


def _decide(
    evidence: Evidence, totals: Totals, poses: Sequence[Pose], spatial: tuple[int, ...]
) -> Located:
    ranked = _ranked(evidence, totals, poses, spatial + OFFSET)
    best = ranked[0][1]
    match = Match(evidence.changes, totals, best)
    best = match.improve(best, spatial + OFFSET)[0]
    slides = []
    for step in np.array([-0.5, 0.5]) * evidence.changes.interval_us:
        pose = best
        for _ in range(2):
            pose = pose.plus(OFFSET, step)
            if spatial:
                pose = Match(evidence.changes, totals, pose).improve(pose, spatial, steps=4)[0]
        slides.append(_agreement(Match(evidence.changes, totals, pose), pose))
    slide, cell_px = max(slides), max(evidence.stream.size) / CELLS
    # A pose close by that does no better than a slide lies on the same hill, and is no rival.
    rivals = (
        r
        for r, pose in ranked
        if not _alike(evidence, pose, best, 2 * cell_px)
        and (r > slide + 0.01 or pose.geometry.distance_px(best.geometry) > 5 * cell_px)
    )
    # Among so many poses, some will match a few blobs by chance.
    chance = np.sqrt(-np.expm1(-(2 + 0.6 * len(spatial)) / match.samples(best)))
    agreement, rival = _agreement(match, best), max(float(chance), _echo(match, best), *rivals)
    # In a steady pan, a slide loses up to 0.01 by chance.
    sharpness = float(np.clip(12 * (agreement - slide), 0, 1))
    return Located(best, agreement, rival, sharpness, not spatial)


def _echo(match: Match, pose: Pose) -> float:
    """The best agreement beyond a dip within about an interval, as flickering lamps give."""
    heights = [0.0]
    for way in (-1, 1):
        steps = [way * n * match.totals.tick_us for n in range(6)]
        values = np.array([match.agreement(pose.plus(OFFSET, step)) for step in steps])
        heights += values[values > np.minimum.accumulate(values) + 0.2].tolist()
    return max(heights)


def _alike(evidence: Evidence, one: Pose, other: Pose, within_px: float) -> bool:
    starts = evidence.changes.times_us[:, 0]
    apart_us = np.abs(one.clock.to_events(starts) - other.clock.to_events(starts)).min()
    if apart_us > 0.9 * evidence.changes.interval_us:
        return False
    return one.geometry.distance_px(other.geometry) < within_px


def _distinct(
    evidence: Evidence, poses: Iterable[Pose], within_px: float, count: int
) -> list[Pose]:
    kept: list[Pose] = []
    for pose in poses:
        if not any(_alike(evidence, pose, other, within_px) for other in kept):
            kept.append(pose)
        if len(kept) == count:
            break
    return kept
