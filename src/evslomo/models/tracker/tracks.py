"""From a point's looks to its track: smooth, and tied to the key frames at both ends."""

from typing import NamedTuple

import numpy as np

from evslomo.models.tracker.follow import STRIDE_PX, Looks, follow, match
from evslomo.models.tracker.model import Tracker
from evslomo.models.tracker.network import ARM_PX
from evslomo.models.tracker.patches import Queries, TrackedGap
from evslomo.models.tracker.smoothing import resampled, smoothed
from evslomo.models.tracker.vibration import with_full_swing

_TURNED, _AS_CLEAR = 0.25, 0.92  # radians; a share
_FOUND_PX = 1.5  # the largest error of a point that counts as found in a key frame
_BIAS_PX = 0.3  # that all looks at a point share
_KEY_WEIGHT = 4.0  # of a sighting in a key frame, which has no lag and is the mean of several
# The spread, in gaps, of the lag that all points share and of each one's own part.
_COMMON_LAG, _OWN_LAG = 0.03, 0.003
_LAGS = (-0.05, 0.15)
# Looks count little until a point is this far from its key frame, in pixels or in gaps.
_NEXT_TO_KEY_PX, _NEXT_TO_KEY, _NEXT_TO_KEY_WEIGHT = 2.5, 0.04, 0.02
_POOLED = 0.03  # the share of the gap over which looks give an error
_UNSEEN_PX = 30.0  # the error of a point that was not seen


class Tracks(NamedTuple):
    """N points at T even times from the first key frame to the last, in the tracker's pixels.

    `places` is (N, T, 2). `angles` (N, T) counts from the point's own key frame, which `keys`
    names. `errors` (N, T) is the spread of each place, and is large where a point was not seen.
    `found` says which points were found in the other key frame, and so are tied to it.
    """

    keys: np.ndarray
    places: np.ndarray
    angles: np.ndarray
    errors: np.ndarray
    found: np.ndarray

    def take(self, rows: np.ndarray) -> "Tracks":
        return Tracks(*(column[rows] for column in self))

    def at(self, fractions: np.ndarray | float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The places, angles and errors at any shares of the gap, with those as the first axes."""
        places, angles, errors = (
            resampled(curves.swapaxes(0, 1), np.asarray(fractions))
            for curves in (self.places, self.angles, self.errors)
        )
        return places, angles, errors


def track(
    tracker: Tracker,
    gap: TrackedGap,
    keys: np.ndarray,
    points: np.ndarray,
    stride_px: float = STRIDE_PX,
) -> Tracks:
    """Follow points (N, 2) of the first or last key frame, as `keys` says, to the other."""

    def followed(rows: np.ndarray, turning: bool) -> list[Looks]:
        found = follow(tracker, gap, keys[rows], points[rows], stride_px, turning=turning)
        return [_away_from_keys(seen) for seen in found]

    looks = followed(np.arange(len(keys)), True)
    # A round thing may seem to turn. If it is seen as clearly without that, it does not.
    turned = np.flatnonzero([np.abs(seen.poses[:, 2]).max() > _TURNED * ARM_PX for seen in looks])
    for n, seen in zip(turned, followed(turned, False) if len(turned) else [], strict=True):
        if _clearness(seen) > _AS_CLEAR * _clearness(looks[n].unturned()):
            looks[n] = seen
    looks = [with_full_swing(tracker, gap, *each) for each in zip(keys, points, looks, strict=True)]
    return tied(tracker, gap, keys, points, looks)


def _clearness(seen: Looks) -> float:
    """The precision of the place, summed over the time for which the point was followed."""
    return float(abs(np.trapezoid(np.linalg.det(seen.information[:, :2, :2]) ** 0.25, seen.times)))


def tied(
    tracker: Tracker, gap: TrackedGap, keys: np.ndarray, points: np.ndarray, looks: list[Looks]
) -> Tracks:
    """Smooth each point's looks, find it in the other key frame, and take out the events' lag."""
    steps = 128 if max(len(seen.times) for seen in looks) <= 128 else 512
    curves = np.stack([smoothed(*seen, steps) for seen in looks])
    covariances = np.stack([_covariances(seen, steps) for seen in looks])

    rows, own, other = np.arange(len(keys)), -keys, keys - 1  # the curves' ends, as indices
    reached, starts = curves[rows, other], np.pad(points, ((0, 0), (0, 1)))
    ends = match(
        tracker, gap, Queries(keys, points, reached[:, :2], reached[:, 2] / ARM_PX, 1.0 - keys)
    )
    end_covariances = np.linalg.inv(ends.information)[:, :2, :2]
    found = gap.shows(ends.poses[:, :2]) & (_spread(end_covariances) < _FOUND_PX)

    both = rows[:, None], np.column_stack([own, other])
    spreads = covariances[both] / 2 + _BIAS_PX**2 * np.eye(2)
    spreads[:, 1] += end_covariances
    information = np.linalg.inv(spreads)
    information[~found, 1] = 0
    misses = np.stack([starts, ends.poses], 1) - curves[both]
    speeds = steps * np.gradient(curves, axis=1)[both]
    lags = _lags(misses[..., :2], speeds[..., :2], information)

    for n, seen in enumerate(looks):
        pins = [1e3 * np.eye(3), _KEY_WEIGHT * found[n] * ends.information[n]]
        curves[n] = smoothed(
            np.append(seen.times - lags[n], [keys[n], 1 - keys[n]]),
            np.vstack([seen.poses, starts[n], ends.poses[n]]),
            np.concatenate([seen.information, pins]),
            steps,
        )
    nearness = 1 - np.abs(np.linspace(0, 1, steps + 1) - keys[:, None])
    curves += (starts - curves[rows, own])[:, None] * nearness[..., None]
    errors = _spread(covariances)
    errors[rows, other] = np.minimum(
        errors[rows, other], np.where(found, _spread(end_covariances), np.inf)
    )
    return Tracks(keys, curves[..., :2], curves[..., 2] / ARM_PX, errors, found)


def _lags(misses: np.ndarray, speeds: np.ndarray, information: np.ndarray) -> np.ndarray:
    """How late events show each point, from how far its curve trails it at both key frames."""
    ahead, scale = (np.einsum("nki,nkij,nkj->n", speeds, information, v) for v in (misses, speeds))
    common = _weighted_median(ahead / (scale + 1e-6), scale)
    common *= scale.sum() / (scale.sum() + _COMMON_LAG**-2)
    return ((ahead + common / _OWN_LAG**2) / (scale + _OWN_LAG**-2)).clip(*_LAGS)


def _away_from_keys(seen: Looks) -> Looks:
    """Next to a key frame the network sees that frame, and not how late the events are."""
    way = np.cumsum(np.hypot(*np.diff(seen.poses[:, :2], axis=0, prepend=seen.poses[:1, :2]).T))
    speed = way[-1] / max(np.ptp(seen.times), 1e-3)
    reach = min(_NEXT_TO_KEY_PX / (speed + 1), _NEXT_TO_KEY)
    weights = np.where(np.minimum(seen.times, 1 - seen.times) < reach, _NEXT_TO_KEY_WEIGHT, 1)
    return seen._replace(information=seen.information * weights[:, None, None])


def _covariances(seen: Looks, steps: int) -> np.ndarray:
    """(steps + 1, 2, 2): how uncertain the looks around each time are."""
    apart = np.linspace(0, 1, steps + 1)[:, None] - seen.times
    nearness = np.exp(-0.5 * (apart / max(_POOLED, np.ptp(seen.times) / len(seen.times))) ** 2)
    nearness /= np.maximum(nearness.sum(1, keepdims=True), 1)
    information = (nearness @ seen.information.reshape(-1, 9)).reshape(-1, 3, 3)
    return np.linalg.inv(information + np.eye(3) / _UNSEEN_PX**2)[:, :2, :2]


def _spread(covariances: np.ndarray) -> np.ndarray:
    return np.sqrt(covariances[..., 0, 0] + covariances[..., 1, 1])


def _weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    order = np.argsort(values)
    return float(values[order][np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)])
