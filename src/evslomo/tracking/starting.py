"""Taking hold of points, each at the size of the picture at which it is followed best.

The tracker sees 32 pixels across. A plain, large or blurred thing needs a smaller picture to show
its outline in those, so each size is tried on one gap.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from evslomo.imaging.images import blur, luminance
from evslomo.models.tracker import Tracker
from evslomo.models.tracker.patches import SIDE
from evslomo.tracking.crossing import Crossing, Follower
from evslomo.tracking.footage import SizedGap
from evslomo.tracking.legs import WORST_ERROR_PX, Leg
from evslomo.tracking.registration import patch_of
from evslomo.tracking.templates import Sighting, Template

NOTHING_TO_HOLD = "the picture is blank there, or a plain edge; choose a corner or a spot"

_SOFTEN_PX = 1.5  # leaves a twentieth of the pixels' noise in a slope
_LEAST_SLOPE = 0.35  # levels a pixel, in the direction in which a patch changes least
_GOOD_ERROR_PX = 0.175  # about the least that a size gives; it is tried only if that would gain
_UNFOUND_PX = 1.0  # is added to the error of a point that the next key frame does not show
_CLEAR_GAIN = 0.75  # A smaller size is more easily misled by neighbours, so it must be better.


class Start(NamedTuple):
    """A point's first template, and its `error` in the trial, in the frames' pixels."""

    gap: SizedGap
    template: Template
    error: float


def starts(
    tracker: Tracker, gaps: Sequence[SizedGap], key: int, places: np.ndarray
) -> dict[int, Start]:
    """For those of (N, 2) `places` in a key frame that can be held, by their index.

    `gaps` is one gap that has this key frame, from fine to coarse.
    """
    best: dict[int, Start] = {}
    for gap in gaps:
        tried = {}
        for n, place in enumerate(places):
            settled = n in best and best[n].error < _GOOD_ERROR_PX * gap.scale
            if not settled and _weakest_slope(gap, key, place) >= _LEAST_SLOPE:
                named = Sighting(gap.from_frame(place))
                tried[n] = Follower([Template(gap, key, named)], named)
        legs = Crossing(tracker, gap, key).cross(list(tried.values()))
        for n, follower in tried.items():
            error = _mean_error(gap, legs.get(follower), WORST_ERROR_PX * gaps[0].scale)
            error += _UNFOUND_PX * gaps[0].scale * follower.missed
            if n not in best or error < _CLEAR_GAIN * best[n].error:
                best[n] = Start(gap, follower.templates[0], error)
    return best


def _mean_error(gap: SizedGap, leg: Leg | None, worst_px: float) -> float:
    """Over the part in view; where the point is lost, it counts as the worst."""
    if leg is None:
        return worst_px
    errors = np.fmin(gap.scale * leg.errors, worst_px)
    return float(errors[gap.shows(leg.places)].mean())


def _weakest_slope(gap: SizedGap, key: int, place: np.ndarray) -> float:
    """The root of the smaller eigenvalue of the structure tensor, after Shi and Tomasi."""
    patch = blur(luminance(patch_of(gap.image(key), place, SIDE // 2, gap.scale)), _SOFTEN_PX)
    slopes = np.stack([cv2.Sobel(patch, -1, *way, scale=1 / 8).ravel() for way in ((1, 0), (0, 1))])
    return float(np.sqrt(max(np.linalg.eigvalsh(slopes @ slopes.T / patch.size)[0], 0)))
