"""From a rough pose to a fraction of a pixel, with no more terms than the footage supports."""

from collections.abc import Sequence

from evslomo.core import Span
from evslomo.rig.estimate.choose import MEDIUM_CELLS
from evslomo.rig.estimate.match import Match
from evslomo.rig.estimate.parallax import corrected
from evslomo.rig.estimate.pose import OFFSET, PERSPECTIVE, READOUT, SPATIAL, Pose
from evslomo.rig.estimate.sample import Sample

# The factors by which terms must cut the unexplained share: any, and those that overrule the
# expected geometry.
_WORTH, _OVERRULE = 1.03, 1.12
_CLOSE = 0.125  # Of a frame interval.


def polish(sample: Sample, pose: Pose, terms: Sequence[int], expected: bool) -> tuple[Pose, Match]:
    """Refine these `terms`, and drop those that do not help. Also returns the finest match.

    If the pose's first geometry is the `expected` one, it is kept unless another does better.
    """
    free = set(terms)
    fine_px, cell_px = sample.fine_px, sample.cell_px(MEDIUM_CELLS)
    for _ in range(2):
        medium = sample.match(pose, cell_px, reach=0.75)
        pose = medium.improve(pose, sorted(free))[0]
    if cell_px > 3 * fine_px:
        pose = sample.match(pose, 2 * fine_px).improve(pose, sorted(free))[0]

    match = sample.match(pose, fine_px, reach=0.125)
    pose, unexplained = match.improve(pose, sorted(free))
    for group in (READOUT[:1], READOUT[1:], PERSPECTIVE, SPATIAL if expected else ()):
        if free & set(group):
            rest = free - set(group)
            simpler, left = match.improve(pose.without(group), sorted(rest), steps=5)
            if left < (_OVERRULE if group == SPATIAL else _WORTH) * unexplained:
                pose, unexplained, free = simpler, left, rest

    local = corrected(match, corrected(medium, pose)) if set(SPATIAL) <= set(terms) else pose
    if local is not pose:
        pose = match.improve(local, sorted(free))[0]
    unbiased = sample.match(pose, fine_px, reach=0.125, ahead=True)
    return unbiased.improve(pose, sorted(free - set(PERSPECTIVE)))[0], match


def cut_together(sample: Sample, pose: Pose, frames: Span, events: Span) -> Pose:
    """The pose with both streams starting or ending at once, if that is close and fits as well.

    Where motion pauses at the key frames, content leaves the offset open by the pause's length.
    Streams seldom start or end so close together unless they were triggered or cut that way.
    """
    shift_us = min((events - pose.clock.to_events(frames)).tolist(), key=abs)
    if abs(shift_us) > _CLOSE * sample.changes.interval_us:
        return pose
    together = pose.plus(OFFSET, shift_us)
    match = sample.match(pose, sample.cell_px(MEDIUM_CELLS), _CLOSE, ahead=True, ticks=48)
    before, after = (1 - match.agreement(each) ** 2 for each in (pose, together))
    return together if after < _OVERRULE * before else pose
