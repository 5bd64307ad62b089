"""Choosing points on the things that move, for a user who names none."""

import cv2
import numpy as np

from evslomo.core import Size, Span
from evslomo.events.cells import cells, tally
from evslomo.imaging.images import blur, luminance, within
from evslomo.models.tracker import Tracker
from evslomo.models.tracker.tracks import track
from evslomo.pipeline.batch import Progress
from evslomo.tracking.footage import Footage, SizedGap
from evslomo.tracking.marks import Mark

MOST_POINTS = 8  # as many as a report has colours
_CANDIDATES = {3: 36, 11: 12}  # in each key frame, by the size of thing in pixels
_PICKING_PIXELS = 640 * 480  # Larger frames are searched at a smaller size.
_CELLS, _BUSY_EVENTS = 6000, 0.3  # A cell with so many events a pixel holds more than noise.
_NEAREST_SHARE, _FEWEST_EVENTS = 1 / 32, 600  # of a gap, next to the key frame, show what moves
_LEAST_MOTION_PX, _LEAST_SHARE = 0.5, 0.1  # a thing must move so far, and so much of the most
_RIM_PX = 8  # Nearer than this to the view's edge or to another, a point is not picked.
_WORST_SPREAD_PX = 1.0
_ONE_BODY_PX, _ONE_BODY_SHARE = 1.0, 0.03  # by which distances on one body seem to vary
_BODY_PX = 40  # Points further apart are one body only if others link them.
_CAMERA_REACH = 0.5  # Points that move as one over this share of the view are the background.


def picked(tracker: Tracker, footage: Footage, indices: range, progress: Progress) -> list[Mark]:
    """A point on each thing that moves in the busiest of these gaps, the liveliest first."""
    checked = progress(footage.forwards(indices), len(indices), "seeking motion")
    busiest = indices[int(np.argmax([_activity(SizedGap(c, footage.sizes[0])) for c in checked]))]
    size = next((s for s in footage.sizes if s.pixels <= _PICKING_PIXELS), footage.sizes[-1])
    gap = SizedGap(next(footage.forwards([busiest])), size)
    candidates = [_candidates(gap, key) for key in (0, 1)]
    keys = np.repeat([0, 1], [len(each) for each in candidates])
    if not len(keys):
        return []
    points = np.concatenate(candidates)
    tracks = track(tracker, gap.tracked, keys, points[:, :2])
    spreads = np.median(tracks.errors, axis=1)
    # A point that is not found again may have left the view, but is more often astray.
    kept = tracks.found if tracks.found.any() else ~gap.shows(tracks.places).all(1)
    order = np.argsort(spreads / np.sqrt(points[:, 2]))  # The middle of a thing beats its rim.
    order = order[(kept & (spreads < _WORST_SPREAD_PX))[order]]
    chosen = order[_one_a_body(tracks.places[order], size)]
    pixels = np.rint(gap.to_frame(points[chosen, :2])).clip(0).tolist()
    return [
        Mark(x, y, busiest + int(key)) for (x, y), key in zip(pixels, keys[chosen], strict=True)
    ]


def _activity(gap: SizedGap) -> float:
    """The events that come in crowds, as those of moving edges do and those of noise do not."""
    whole, size = gap.checked.gap, within(gap.size, _CELLS)
    counts = tally(cells(whole.events, whole.grid, size), size)
    busy = np.median(counts) + _BUSY_EVENTS * whole.grid.pixels / size.pixels
    return float((counts - busy).clip(0).sum())


def _candidates(gap: SizedGap, key: int) -> np.ndarray:
    """(N, 3): x, y and size of the crowds of events next to a key frame in time."""
    whole = gap.checked.gap
    events = whole.events.during(whole.span)
    near = Span(*sorted(whole.time_us(abs(key - share)) for share in (0, _NEAREST_SHARE)))
    count = max(len(events.during(near)), _FEWEST_EVENTS)
    events = events[-count:] if key else events[:count]
    firing = np.sqrt(tally(cells(events, whole.grid, gap.size), gap.size))
    corners = cv2.cornerMinEigenVal(luminance(gap.image(key), gap.size), 9).clip(0)
    found = []
    for size_px, count in _CANDIDATES.items():
        crowds = blur(firing, size_px)
        score = (crowds - np.median(crowds)).clip(0) * blur(corners, size_px) ** 0.25
        inner = np.s_[_RIM_PX:-_RIM_PX, _RIM_PX:-_RIM_PX]
        score = np.pad(score[inner], _RIM_PX) if score[inner].size else score
        peaks = score == cv2.dilate(score, np.ones((4 * size_px + 1,) * 2, np.uint8))
        rows, columns = np.nonzero(peaks & (score > _LEAST_SHARE * score.max()))
        best = np.argsort(-score[rows, columns])[:count]
        found.append(np.column_stack([columns[best], rows[best], np.full(len(best), size_px)]))
    return np.concatenate(found).astype(float)


def _one_a_body(paths: np.ndarray, size: Size) -> list[int]:
    """Of (N, T, 2) paths, the best first: one of each body that moves, and the background last."""
    if not len(paths):
        return []
    paths = paths[:, :: paths.shape[1] // 40 | 1]  # Odd, so as not to keep step with a vibration.
    motion = np.hypot(*np.ptp(paths, axis=1).T)
    distances = np.linalg.norm(paths[:, None] - paths, axis=-1)
    slack = _ONE_BODY_PX + _ONE_BODY_SHARE * np.minimum(motion[:, None], motion)
    linked = (distances.std(2) < slack) & (distances.mean(2) < _BODY_PX + motion[:, None])
    linked |= np.median(distances, axis=2) < _RIM_PX
    bodies = np.arange(len(paths))
    for one, other in np.argwhere(linked):
        bodies[bodies == bodies[other]] = bodies[one]

    chosen = []
    for body in np.unique(bodies):
        members = np.flatnonzero(bodies == body)
        # The best of those that move about as much as any: the tip of a beam, and not its root.
        best = members[motion[members] >= 0.85 * motion[members].max()][0]
        wide = (np.ptp(paths[members, 0], axis=0) > _CAMERA_REACH * np.array(size)).all()
        if motion[best] > max(_LEAST_MOTION_PX, _LEAST_SHARE * motion.max()):
            chosen.append((wide, -motion[best], int(best)))
    return [best for *_, best in sorted(chosen)[:MOST_POINTS]]
