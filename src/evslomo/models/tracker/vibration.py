"""The full swing of a vibrating part, by moving its events until its edges are sharp.

The network understates a swing that is faint against the background, but any pixel that an edge
crosses fires. This is contrast maximisation, by Newton's method.
"""

from typing import NamedTuple

import cv2
import numpy as np

from evslomo.core.compiled import compiled
from evslomo.events.index import EventIndex
from evslomo.imaging.images import blur
from evslomo.models.tracker.follow import SEEN_PX, Looks, look, reversals
from evslomo.models.tracker.model import Tracker
from evslomo.models.tracker.network import ARM_PX
from evslomo.models.tracker.patches import Queries, TrackedGap
from evslomo.models.tracker.smoothing import resampled, smoothed

_FEWEST_REVERSALS = 3  # of a pixel's events in a gap, below which nothing vibrates
_REACH_PX = 18  # around the point, within which events count
_SIDE = 4 * _REACH_PX  # of the picture of moved events
_BLURS_PX = (2.5, 2.0, 1.5, 1.2, 1.0, 1.0)  # of that picture, in each round
_GAINS = (1, 1.2, 1.5, 2.2)  # by which each round tries to widen the swing
_SHOWN = 0.06  # of the best direction's information; along a straight edge there is less
_UNTURNED = 0.01  # the weight of not turning, beside that of the events
_PRECISION_PX = 0.3  # of a typical look
_LEAST_SWING_PX = 0.7  # root mean square. Below it, events show the pixel grid and not the edge.
_AGREED = 0.45  # of the swing; curves that differ by less show the same motion
_SHARPER = 0.03  # in mean log density, by which events must beat the network to overrule it
_REAL = 0.12  # and beat standing still, as any curve fits noise a little
_PLACINGS = 24  # looks that place the curve
_GOLDEN = 0.618034  # a step that never falls in with a vibration


class _Nearby(NamedTuple):
    """Events, at x + iy from the point, and at shares of the gap."""

    places: np.ndarray
    times: np.ndarray
    weights: np.ndarray


def with_full_swing(
    tracker: Tracker, gap: TrackedGap, key: int, point: np.ndarray, seen: Looks
) -> Looks:
    """The network's looks at a point, joined or replaced by those of its events if it vibrates."""
    start, count = np.append(point, 0), reversals(gap.events, point[None], SEEN_PX)[0]
    if count < _FEWEST_REVERSALS or not _stays(seen, point):
        return seen
    near, steps = _events_near(gap.events, point), 128 if count < 20 else 512
    followed = smoothed(*seen, steps) - start
    # Plain edges are found from any start, and fine texture only from a good one.
    found = (_registered(near, guess) for guess in (followed, 0 * followed))
    curve, looks = max(found, key=lambda pair: _sharpness(near, pair[0]))
    sharper = _sharpness(near, curve) - _sharpness(near, followed)
    agreed = _swing_px(curve - followed) < _AGREED * _swing_px(curve)
    real = _sharpness(near, curve) > _sharpness(near, 0 * curve) + _REAL
    fits = _swing_px(curve) > _LEAST_SWING_PX and np.abs(curve).max() < _REACH_PX
    if not (real and fits and (agreed or sharper > _SHARPER)):
        return seen

    shown = _shown_directions(looks.information)
    offset = start - curve[-key]
    offset += shown @ _misplacement(tracker, gap, key, point, curve + offset)
    information = looks.information + 0.2 * (np.eye(3) - shown)
    looks = Looks(looks.times, looks.poses + offset, information / _PRECISION_PX**2)
    if not agreed:
        return looks
    # Events overstate a swing a little, by about as much as the network understates it.
    share = seen.information.sum(0).trace() / looks.information.sum(0).trace()
    looks = looks._replace(information=share * looks.information)
    return Looks(*map(np.concatenate, zip(seen, looks, strict=True)))


def _stays(seen: Looks, point: np.ndarray) -> bool:
    """Whether a point is seen near its start throughout. It may slip along a straight edge."""
    information, moved = seen.information[:, :2, :2], seen.poses[:, :2] - point
    squared = np.einsum("ni,nij,nj->n", moved, information, moved)
    away = np.sqrt(squared / np.trace(information, axis1=1, axis2=2))
    return bool(np.quantile(away, 0.9) < _REACH_PX / 2)


def _swing_px(curve: np.ndarray) -> float:
    return float(np.sqrt(curve[:, :2].var(0).sum()))


def _misplacement(
    tracker: Tracker, gap: TrackedGap, key: int, point: np.ndarray, curve: np.ndarray
) -> np.ndarray:
    """Events give the motion, but only the network can say where on the part the point lies."""
    times = np.arange(1, _PLACINGS + 1) * _GOLDEN % 1
    poses, n = resampled(curve, times), np.arange(_PLACINGS)
    queries = Queries(
        0 * n + key, np.tile(point, (len(n), 1)), poses[:, :2], poses[:, 2] / ARM_PX, times
    )
    seen = look(tracker, gap, queries, symmetry=n)
    pull = seen.information @ (seen.poses - poses)[..., None]
    return np.linalg.solve(seen.information.sum(0), pull.sum(0))[:, 0]


def _events_near(events: EventIndex, point: np.ndarray) -> _Nearby:
    height, width = events.weights.shape
    y, x = np.mgrid[-_REACH_PX : _REACH_PX + 1, -_REACH_PX : _REACH_PX + 1]
    x, y = x + round(point[0]), y + round(point[1])
    places = x - point[0] + 1j * (y - point[1])
    used = (x >= 0) & (x < width) & (y >= 0) & (y < height) & (abs(places) < _REACH_PX)
    pixels = (y * width + x)[used]
    counts = events.starts[pixels + 1] - events.starts[pixels]
    rows = np.arange(counts.sum()) + np.repeat(events.starts[pixels + 1] - counts.cumsum(), counts)
    places = np.repeat(places[used], counts)
    # A pixel goes on firing after an edge has passed. Only its first event is prompt.
    first = (events.signs[rows] != events.signs[rows - 1]) | (places != np.roll(places, 1))
    places = places[first]
    return _Nearby(places, events.times[rows[first]], (1 - (abs(places) / _REACH_PX) ** 2) ** 2)


def _registered(near: _Nearby, curve: np.ndarray) -> tuple[np.ndarray, Looks]:
    """A curve (steps + 1, 3) under which the events are sharper, and the looks that give it."""
    steps = len(curve) - 1
    times = (np.arange(steps) + 0.5) / steps
    for blur_px in _BLURS_PX:
        # Newton's steps are short while edges are smeared, so larger swings are tried too.
        curve = max(
            (gain * curve for gain in _GAINS), key=lambda each: _sharpness(near, each, blur_px)
        )
        moved = _moved(near, curve)
        density = _log_density(moved, near.weights, blur_px)
        information, pull = _normal_equations(near, moved, density, steps)
        scale = np.linalg.norm(information, axis=(1, 2)).mean() + 1e-9
        information, pull, shown = information / scale, pull / scale, _shown_directions(information)
        information, poses = shown @ information @ shown, resampled(curve, times)
        target = pull @ shown + (information @ poses[..., None])[..., 0] + 1e-3 * poses @ shown
        information += 1e-3 * np.eye(3)
        information[:, 2, 2] += _UNTURNED * np.linalg.norm(information, axis=(1, 2))
        looks = Looks(times, np.linalg.solve(information, target[..., None])[..., 0], information)
        curve = smoothed(times, looks.poses, information / _PRECISION_PX**2, steps)
    return curve, looks


def _shown_directions(information: np.ndarray) -> np.ndarray:
    """The projection (3, 3) of a pose that leaves out the direction along a straight edge."""
    values, vectors = np.linalg.eigh(information.sum(0)[:2, :2])
    along = np.append(vectors[:, 0], 0) * (values[0] < _SHOWN * values[1])
    return np.eye(3) - np.outer(along, along)


def _moved(near: _Nearby, curve: np.ndarray) -> np.ndarray:
    """Where each event lies on the part, in the picture of moved events. Turns are small."""
    x, y, turn = resampled(curve, near.times).T
    places = (near.places - x - 1j * y) * (1 - 1j * turn / ARM_PX)
    return (np.column_stack([places.real, places.imag]) + _SIDE / 2).clip(2, _SIDE - 3)


def _log_density(moved: np.ndarray, weights: np.ndarray, blur_px: float) -> np.ndarray:
    """At twice the resolution, so that an event may count for its nearest cell."""
    columns, rows = np.rint(2 * moved).astype(int).T
    picture = np.bincount(rows * 2 * _SIDE + columns, weights, 4 * _SIDE**2).astype(np.float32)
    picture = blur(picture.reshape(2 * _SIDE, -1), 2 * blur_px)
    return cv2.log(picture + 0.02 * picture.max())


def _sharpness(near: _Nearby, curve: np.ndarray, blur_px: float = _BLURS_PX[-1]) -> float:
    moved = _moved(near, curve)
    columns, rows = np.rint(2 * moved).astype(int).T
    density = _log_density(moved, near.weights, blur_px)
    return float(np.average(density[rows, columns], weights=near.weights))


@compiled
def _normal_equations(
    near: _Nearby, moved: np.ndarray, density: np.ndarray, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each step of time, to bring its events onto the ridges of the density.

    Only the direction across a ridge counts: along it, the background makes the density vary.
    """
    information, pull, row = np.zeros((steps, 3, 3)), np.zeros((steps, 3)), np.empty(3)
    for i in range(len(moved)):
        x, y = round(2 * moved[i, 0]), round(2 * moved[i, 1])
        d = density[y - 1 : y + 2, x - 1 : x + 2]
        xx, yy = 4 * (2 * d[1, 1] - d[1, 0] - d[1, 2]), 4 * (2 * d[1, 1] - d[0, 1] - d[2, 1])
        xy = d[0, 2] + d[2, 0] - d[0, 0] - d[2, 2]
        apart = np.hypot((xx - yy) / 2, xy)
        curvature = (xx + yy) / 2 + apart
        if curvature <= 0:
            continue
        angle = np.arctan2(2 * xy, xx - yy) / 2
        row[0], row[1] = np.cos(angle), np.sin(angle)
        row[2] = (row[1] * near.places[i].real - row[0] * near.places[i].imag) / ARM_PX
        slope = row[0] * (d[1, 2] - d[1, 0]) + row[1] * (d[2, 1] - d[0, 1])
        step = min(int(near.times[i] * steps), steps - 1)
        for j in range(3):
            pull[step, j] -= near.weights[i] * slope * row[j]
            for k in range(3):
                information[step, j, k] += near.weights[i] * curvature * row[j] * row[k]
    return information, pull
