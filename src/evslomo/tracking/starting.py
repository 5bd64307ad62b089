"""Taking hold of a point: at the finest size at which its surroundings show where it is."""

from collections.abc import Sequence

import cv2
import numpy as np

from evslomo.imaging.images import blur, luminance
from evslomo.models.tracker import Tracker
from evslomo.models.tracker.patches import SIDE
from evslomo.tracking.footage import SizedGap
from evslomo.tracking.registration import patch_of
from evslomo.tracking.templates import Sighting, Template, matched

NOTHING_TO_HOLD = "the picture is blank there, or a plain edge. Choose a corner or a spot"

_SURE_PX = 0.2  # the spread with which the network must find a point in its own frame
_USABLE_PX = 0.6  # if it is that sure at no size
_SOFTEN_PX = 1.5  # leaves a twentieth of the pixels' noise in a slope
_LEAST_SLOPE = 0.35  # levels a pixel, in the direction in which the patch changes least


def first_template(
    tracker: Tracker, gaps: Sequence[SizedGap], key: int, place: np.ndarray
) -> tuple[SizedGap, Template] | None:
    """`gaps` is one gap from fine to coarse, and `place` is in the pixels of its key frame."""
    usable = []
    for gap in gaps:
        if _weakest_slope(gap, key, place) < _LEAST_SLOPE:
            continue
        named = Sighting(gap.from_frame(place), 0, 0, 0)
        template = Template(gap, key, named)
        [seen] = matched(tracker, gap, key, [(template, named)])
        if seen.spread < _SURE_PX:
            return gap, template
        if seen.spread < _USABLE_PX:
            usable.append((seen.spread * gap.scale, gap, template))
    return min(usable, key=lambda each: each[0])[1:] if usable else None


def _weakest_slope(gap: SizedGap, key: int, place: np.ndarray) -> float:
    """The root of the smaller eigenvalue of the structure tensor, after Shi and Tomasi."""
    patch = blur(luminance(patch_of(gap.image(key), place, SIDE // 2, gap.scale)), _SOFTEN_PX)
    slopes = np.stack([cv2.Sobel(patch, -1, *way, scale=1 / 8).ravel() for way in ((1, 0), (0, 1))])
    return float(np.sqrt(max(np.linalg.eigvalsh(slopes @ slopes.T / patch.size)[0], 0)))
