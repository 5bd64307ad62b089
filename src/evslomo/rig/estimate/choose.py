"""The best rig to within a few pixels, and how clearly it beats every other.

Under steady motion a shift in time looks like a shift in space. A *slide* is such a pair of shifts.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from evslomo.rig.clock import Clock
from evslomo.rig.estimate.event_totals import EventTotals
from evslomo.rig.estimate.match import Match
from evslomo.rig.estimate.pose import OFFSET, SHIFT, SIMILARITY, SPATIAL, Pose, Terms
from evslomo.rig.estimate.propose_geometries import COARSE_CELLS, search
from evslomo.rig.estimate.sample import Sample
from evslomo.rig.geometry import Geometry

SAME_FRAME = 0.9
"""In frame intervals. Closer clocks pair each frame with the same moment; the rest is jitter."""
_ALIKE_FOUND, _ALIKE_FITTED, _SAME_HILL = 3, 2, 5
"""In coarse cells: how far apart two poses can be and still be one, as the search finds them and
once they are fitted, and how far a slide can carry the geometry."""
_SEARCHED, _TRIED, _KEPT = 1000, 10, 4
"""Poses that are taken from the search, improved at coarse cells, and improved at medium ones."""
_SEARCH_GAPS, _FEWEST_SEARCH_GAPS = 48, 6
"""Gaps in the search over all its clocks, which bounds its time, and the fewest for each clock."""
_HOPEFUL = 0.6
"""Poses with less than this share of the best agreement do not catch up at finer cells."""
_LEAST_COVERED = 0.4
"""The share of the gaps that the events must span. A few gaps can match by chance."""
_TIE = 0.1
"""The lead that is needed over what is expected: the given geometry, and the stated polarity."""
_CLEAR = 0.8
"""An agreement that events of the wrong polarity reach only where the motion repeats."""
_NOISE = 0.05
"""A misfit that even the true rig leaves. It keeps two near-perfect fits from seeming apart."""
_SLIDE_NOISE = 0.01
"""The agreement that a steady pan loses by chance when offset and geometry slide together."""
_SHARP = 1 / 12
"""The agreement that such a slide must lose over a frame interval for a sharpness of one."""
_SMALL_SUBJECT, _BLOB_AGREEMENT = 0.02, 0.7
"""Where less than this share of the view changes, a wrong mounting can lay its few blobs on each
other and agree this well, though no rival was found."""
_OFFSET_FREEDOM, _TERM_FREEDOM = 2, 0.6
"""The independent values that fitting the offset, and each spatial term, can match by chance."""
_SIDE_PEAK_DIP = 0.2
"""The rise in agreement after a dip that makes a second peak."""
_SLIDE_REACH, _SLIDE_WALL = 10, 4
"""In half intervals to either side: how far a slide is followed, and where it must fit worse."""


@dataclass(frozen=True, eq=False)
class Prior:
    """What is known beforehand: the expected `geometry`, which wins ties.

    Its `free` terms may be fitted, and with `search` any other mounting is tried too. If it fits
    and is `trusted`, it tells the offset of steady motion, which a shift of the view could mimic.
    """

    geometry: Geometry
    free: Terms = SPATIAL
    search: bool = False
    trusted: bool = True


@dataclass(frozen=True, eq=False)
class Choice:
    """A pose, its `agreement` on a `sample`, and the grounds for doubting it.

    `rival` is the best agreement of a wholly different pose. `sharpness`, 0 to 1, is the lead over
    a clock that is off while the geometry slides to make up for it. `expected` says that the pose
    has the expected geometry, and `inverted` that the sample's events have been inverted.
    """

    sample: Sample
    pose: Pose
    agreement: float
    rival: float
    sharpness: float
    expected: bool
    inverted: bool = False

    def lead(self, other: float) -> float:
        """The share of what another agreement leaves unexplained that this pose explains."""
        own, others = (1 + _NOISE - max(r, 0) ** 2 for r in (self.agreement, other))
        return max(0.0, 1 - own / others)

    @property
    def uniqueness(self) -> float:
        return self.lead(self.rival)

    @property
    def confidence(self) -> float:
        return min(self.uniqueness, self.sharpness)


def choose(
    sample: Sample, prior: Prior, others: Sequence[Geometry], clocks: Sequence[Clock]
) -> Choice:
    """The best polarity and clock, with the `prior` geometry unless a better one can be reached
    from any of the `others`."""
    plain = _choose_pose(sample, prior, others, clocks)
    if plain.agreement >= _CLEAR:
        return plain
    inverted = _choose_pose(sample.inverted(), prior, others, clocks)
    return replace(inverted, inverted=True) if inverted.lead(plain.agreement) >= _TIE else plain


def resolve_steady_motion(choice: Choice, spatial: Terms) -> Choice:
    """Tell a shift in time from one in space, where motion is nearly steady.

    Things that move at slightly different speeds, such as cars at two distances, fit at one offset
    only. The difference is a fraction of a pixel, so it shows at the finest cells alone.
    """
    sample = choice.sample
    half_us = sample.changes.interval_us / 2
    medium, fine = (
        sample.totals([choice.pose.clock], cell_px, ticks=4, reach=_SLIDE_REACH / 2)
        for cell_px in (sample.medium_px, sample.fine_px)
    )

    def fitted(pose: Pose) -> tuple[float, Pose]:
        for totals in (medium, fine, fine):
            match = Match(sample.changes, totals, pose)
            pose = match.improve(pose, spatial, steps=5)[0]
        return 1 - match.agreement(pose) ** 2 if match.covered.all() else np.nan, pose

    # The misfit and the pose at each half interval, outwards until the best has a wall each side.
    fits, best = {0: fitted(choice.pose)}, 0
    while missing := set(range(best - _SLIDE_WALL, best + _SLIDE_WALL + 1)) - fits.keys():
        n = min(missing, key=abs)
        way = int(np.sign(n))
        if abs(n) > _SLIDE_REACH:
            return replace(choice, sharpness=0.0)
        fits[n] = fitted(fits[n - way][1].plus(OFFSET, way * half_us))
        if np.isnan(fits[n][0]):
            return choice
        best = min(fits, key=lambda k: fits[k][0])
    wall = min(fits[best - _SLIDE_WALL][0], fits[best + _SLIDE_WALL][0])
    return replace(choice, pose=fits[best][1], sharpness=1 - fits[best][0] / wall)


def _choose_pose(
    sample: Sample, prior: Prior, others: Sequence[Geometry], clocks: Sequence[Clock]
) -> Choice:
    cell_px = -(-max(sample.stream.size) // COARSE_CELLS)
    coarse = sample.totals(list(clocks), cell_px, ticks=4, reach=1)
    few = sample.changes.few(max(_FEWEST_SEARCH_GAPS, _SEARCH_GAPS // len(clocks)))

    fixed = [sample.pose(prior.geometry, clock) for clock in clocks]
    fixed.sort(key=lambda pose: -_agreement(Match(few, coarse, pose), pose))
    fixed = _shortlist(sample, coarse, fixed[:_TRIED], OFFSET)

    found = (sample.pose(*pair) for pair in islice(search(few, coarse, others, clocks), _SEARCHED))
    moved = _distinct(sample, found, _ALIKE_FOUND * cell_px, _TRIED)
    moved = _shortlist(sample, coarse, moved, prior.free[: len(SIMILARITY)] + OFFSET)

    medium = sample.totals([p.clock for p in fixed + moved], sample.medium_px, ticks=4, reach=1.5)
    best_fixed = _decide(sample, medium, fixed, (), () if prior.trusted else SHIFT)
    best_moved = _decide(sample, medium, moved, prior.free, prior.free)
    return best_moved if best_moved.lead(best_fixed.agreement) >= _TIE else best_fixed


def _agreement(match: Match, pose: Pose) -> float:
    return match.agreement(pose) if match.covered.mean() >= _LEAST_COVERED else 0.0


def _ranked(
    sample: Sample, totals: EventTotals, poses: Iterable[Pose], free: Terms
) -> list[tuple[float, Pose]]:
    """Each pose improved, with its agreement; the best first."""
    results = []
    for pose in poses:
        match = Match(sample.changes, totals, pose)
        better = match.improve(pose, free)[0]
        results.append((_agreement(match, better), better))
    return sorted(results, key=lambda result: -result[0])


def _shortlist(
    sample: Sample, totals: EventTotals, poses: Sequence[Pose], free: Terms
) -> list[Pose]:
    """The best few that differ. The runner-up always stays, to be the winner's rival."""
    ranked = _ranked(sample, totals, poses, free)
    close = [pose for n, (r, pose) in enumerate(ranked) if n < 2 or r > _HOPEFUL * ranked[0][0]]
    return _distinct(sample, close, _ALIKE_FITTED * totals.cell_px, _KEPT)


def _decide(
    sample: Sample, totals: EventTotals, poses: Sequence[Pose], spatial: Terms, sliding: Terms
) -> Choice:
    """The best pose, with its `spatial` terms fitted; `sliding` ones may mimic an offset."""
    ranked = _ranked(sample, totals, poses, spatial + OFFSET)
    best = ranked[0][1]
    match = Match(sample.changes, totals, best)
    best = match.improve(best, spatial + OFFSET)[0]
    agreement = _agreement(match, best)

    slide = max(_slide(sample, totals, best, sliding, way) for way in (-1, 1))
    sharpness = float(np.clip((agreement - slide) / _SHARP, 0, 1))

    # A pose close by that does no better than a slide lies on the same hill, and is no rival.
    cell_px = max(sample.stream.size) / COARSE_CELLS
    rivals = []
    for r, pose in ranked:
        far = pose.geometry.distance_px(best.geometry) > _SAME_HILL * cell_px
        alike = _alike(sample, pose, best, _ALIKE_FITTED * cell_px)
        if not alike and (far or r > slide + _SLIDE_NOISE):
            rivals.append(r)
    rival = max(_chance(match, best, spatial), _side_peak(match, best), *rivals)
    if spatial == SPATIAL and sample.changes.area < _SMALL_SUBJECT:
        rival = max(rival, _BLOB_AGREEMENT)
    return Choice(sample, best, agreement, rival, sharpness, expected=not spatial)


def _slide(sample: Sample, totals: EventTotals, pose: Pose, spatial: Terms, way: int) -> float:
    """The agreement one frame interval away, once the geometry has made up for what it can."""
    for _ in range(2):
        pose = pose.plus(OFFSET, way * sample.changes.interval_us / 2)
        if spatial:
            pose = Match(sample.changes, totals, pose).improve(pose, spatial, steps=4)[0]
    return _agreement(Match(sample.changes, totals, pose), pose)


def _chance(match: Match, pose: Pose, spatial: Terms) -> float:
    """The agreement that the best of so many poses reaches on unrelated blobs."""
    freedom = _OFFSET_FREEDOM + _TERM_FREEDOM * len(spatial)
    return float(np.sqrt(-np.expm1(-freedom / match.samples(pose))))


def _side_peak(match: Match, pose: Pose) -> float:
    """The best agreement beyond a dip within about an interval, as flickering lamps give."""
    heights = [0.0]
    for way in (-1, 1):
        steps = [way * n * match.totals.tick_us for n in range(6)]
        values = np.array([match.agreement(pose.plus(OFFSET, step)) for step in steps])
        heights += values[values > np.minimum.accumulate(values) + _SIDE_PEAK_DIP].tolist()
    return max(heights)


def _alike(sample: Sample, one: Pose, other: Pose, within_px: float) -> bool:
    """Whether two poses are less than a frame interval apart in time, and close in space."""
    starts = sample.changes.times_us[:, 0]
    apart_us = np.abs(one.clock.to_events(starts) - other.clock.to_events(starts)).min()
    if apart_us > SAME_FRAME * sample.changes.interval_us:
        return False
    return one.geometry.distance_px(other.geometry) < within_px


def _distinct(sample: Sample, poses: Iterable[Pose], within_px: float, count: int) -> list[Pose]:
    """The first `count` poses that are not `_alike`."""
    kept: list[Pose] = []
    for pose in poses:
        if not any(_alike(sample, pose, other, within_px) for other in kept):
            kept.append(pose)
        if len(kept) == count:
            break
    return kept
