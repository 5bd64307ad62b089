"""From a rough pose to a fraction of a pixel, with no more terms than the footage supports."""

from collections.abc import Sequence

from evslomo.rig.evidence import Evidence
from evslomo.rig.locate import MEDIUM_CELLS
from evslomo.rig.match import PERSPECTIVE, READOUT, SIMILARITY, Match, Pose
from evslomo.rig.parallax import corrected

_FINE_CELLS = 600_000  # Over all gaps.
_WORTH = 1.03  # A term must cut the unexplained share by this factor.


def polish(
    evidence: Evidence, pose: Pose, timing: Sequence[int], expected: bool
) -> tuple[Pose, Match]:
    """Refine the geometry and the `timing` terms. Also returns the finest match.

    If the pose's first geometry is the `expected` one, it is kept unless another does better.
    """
    spatial = SIMILARITY + PERSPECTIVE
    free = {*spatial, *timing}
    fine_px = evidence.cell_px(_FINE_CELLS / max(len(evidence.changes), 4))
    cell_px = evidence.cell_px(MEDIUM_CELLS)
    for _ in range(2):
        medium = evidence.match(pose, cell_px, reach=0.75)
        pose = medium.improve(pose, sorted(free))[0]
    if cell_px > 3 * fine_px:
        pose = evidence.match(pose, 2 * fine_px).improve(pose, sorted(free))[0]

    match = evidence.match(pose, fine_px, ticks=12, reach=0.2)
    pose, unexplained = match.improve(pose, sorted(free))
    for terms in (READOUT[:1], READOUT[1:], PERSPECTIVE, spatial if expected else ()):
        if free & set(terms):
            rest = free - set(terms)
            simpler, left = match.improve(pose.without(terms), sorted(rest), steps=5)
            if left < _WORTH * unexplained:
                pose, unexplained, free = simpler, left, rest

    match = Match(evidence.changes, match.totals, pose)
    pose = match.improve(pose, sorted(free))[0]
    local = corrected(match, corrected(medium, pose))
    return (pose if local is pose else match.improve(local, sorted(free))[0]), match
