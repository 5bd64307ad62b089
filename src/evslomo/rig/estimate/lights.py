"""Geometry from blinking lights that both cameras see, as in EFI-Net's rig."""

from itertools import combinations

import cv2
import numpy as np

from evslomo.core import EventStream, Size
from evslomo.imaging.images import blur
from evslomo.rig.clock import Clock
from evslomo.rig.estimate.event_totals import EventTotals
from evslomo.rig.estimate.frame_changes import FrameChanges
from evslomo.rig.geometry import Geometry, rescale


def from_lights(
    changes: FrameChanges, frame: Size, stream: EventStream, clock: Clock
) -> list[Geometry]:
    """The eight homographies that pair the four outermost lights; none if there are no lights.

    Unlike the search over mountings, this holds at any angle, zoom and perspective. `clock` need
    only put the frames at a time when the lights were blinking.
    """
    in_frames = _corners(np.abs(changes.images).mean(axis=0))
    if in_frames is None:
        return []
    whole = clock.to_events([[changes.times_us[0, 0], changes.times_us[-1, 1]]])
    totals = EventTotals.around(stream, whole, 0, round(changes.interval_us), 1)
    in_events = _corners(totals.planes[-1, :2].sum(axis=0))
    if in_events is None:
        return []
    targets = rescale(in_frames, Size.of(changes.images[0]), frame).astype(np.float32)
    orders = [np.roll(in_events[::way], turn, axis=0) for way in (1, -1) for turn in range(4)]
    return [Geometry(stream.size, frame, cv2.getPerspectiveTransform(o, targets)) for o in orders]


def _corners(activity: np.ndarray) -> np.ndarray | None:
    """(4, 2) in order round the outline: the small, busy spots that span the largest area."""
    smooth = blur(activity, 1)
    busy = (smooth > max(0.3 * smooth.max(), 4 * np.median(smooth))).astype(np.uint8)
    _, _, stats, centres = cv2.connectedComponentsWithStats(busy)
    spots = centres[1:][stats[1:, cv2.CC_STAT_AREA] < 0.01 * busy.size].astype(np.float32)
    if not 4 <= len(spots) <= 16:
        return None
    outline = cv2.convexHull(spots)[:, 0]
    corners = max(map(np.array, combinations(outline, 4)), key=cv2.contourArea, default=None)
    return corners if corners is not None and cv2.contourArea(corners) > 0.02 * busy.size else None
