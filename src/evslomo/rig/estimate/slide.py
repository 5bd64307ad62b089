"""Telling a shift in time from one in space, where motion is nearly steady.

Things that move at slightly different speeds, such as cars at two distances, fit at one offset
only. The difference is a fraction of a pixel, so it shows at the finest cells alone.
"""

from dataclasses import replace

import numpy as np

from evslomo.rig.estimate.choose import MEDIUM_CELLS, Choice
from evslomo.rig.estimate.match import Match
from evslomo.rig.estimate.pose import OFFSET, Pose
from evslomo.rig.estimate.sample import Sample

_REACH = 10  # Half intervals, to either side.
_WALL = 4  # The half intervals over which the misfit must rise, on both sides.


def settled(sample: Sample, located: Choice, spatial: tuple[int, ...]) -> Choice:
    """The best pose along the slide, with the sharpness that the finest cells give it."""
    half_us, clocks = sample.changes.interval_us / 2, [located.pose.clock]
    medium, fine = (
        sample.totals(clocks, cell_px, ticks=4, reach=_REACH / 2)
        for cell_px in (sample.cell_px(MEDIUM_CELLS), sample.fine_px)
    )

    def fitted(pose: Pose) -> tuple[float, Pose]:
        for totals in (medium, fine, fine):
            match = Match(sample.changes, totals, pose)
            pose = match.improve(pose, spatial, steps=5)[0]
        return 1 - match.agreement(pose) ** 2 if match.covered.all() else np.nan, pose

    fits, best = {0: fitted(located.pose)}, 0
    while missing := sorted(set(range(best - _WALL, best + _WALL + 1)) - fits.keys(), key=abs):
        n = missing[0]
        way = int(np.sign(n))
        if abs(n) > _REACH:
            return replace(located, sharpness=0.0)
        fits[n] = fitted(fits[n - way][1].plus(OFFSET, way * half_us))
        if np.isnan(fits[n][0]):
            return located
        best = min(fits, key=lambda k: fits[k][0])
    wall = min(fits[best - _WALL][0], fits[best + _WALL][0])
    return replace(located, pose=fits[best][1], sharpness=1 - fits[best][0] / wall)
