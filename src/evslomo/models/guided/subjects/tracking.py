"""Track those points of the key frames whose motion optical flow does not explain."""

from functools import cached_property

import numpy as np

from evslomo.models.guided.features import GapFeatures
from evslomo.models.guided.subjects.candidates import Candidates, candidates
from evslomo.models.tracker import Tracker
from evslomo.models.tracker.follow import STRIDE_PX, Looks, follow, reversals
from evslomo.models.tracker.patches import TrackedGap
from evslomo.models.tracker.rigid import rigidly
from evslomo.models.tracker.tracks import Tracks, track

_MOST_CLEAR, _MOST_FAINT = 16, 96  # candidates in each key frame
_FAINT = 0.45  # the bar for candidates, beside that for clear ones
_PROBED = 0.08  # the share of the gap through which all candidates are followed
_SEEN_PX = 2.0  # the largest error of a point that is seen
# Flow copes with a point whose velocity differs from it by this much, and by a share of itself.
_STRAY_PX, _STRAY = 12.0, 0.35
_VIBRATING = 4  # reversals of events in a gap, where flow finds little motion
_APART_PX = 11.0  # of tracks that move alike; twice that on a vibrating part
_MOST_TRACKS = 40  # from each key frame
_BESIDE_PX, _BETTER = 16.0, 0.7  # A track this near, with this share of the error, does its job.
_SHARP_PX = 0.7  # the error of a track that needs no confirming
_UNFOUND = 1.3  # by which errors grow if the other key frame does not confirm a track


class SubjectSearch:
    """Looks for what flow does not explain in one region of a gap."""

    def __init__(self, tracker: Tracker, features: GapFeatures) -> None:
        self.tracker, self.features = tracker, features
        self.size = min(features.size, features.gap.shared_size, key=lambda size: size.pixels)
        self.scale = np.divide(self.size, features.size)

    @cached_property
    def gap(self) -> TrackedGap:
        return TrackedGap.of(self.features.dull_gap, self.size)

    @cached_property
    def worthwhile(self) -> bool:
        """Faint things are sought only where clear ones show that something is fast."""
        if not len(self.features.events):
            return False
        clear = candidates(self.features, _MOST_CLEAR).scaled(self.scale)
        return bool(len(clear.keys) and len(_worth_following(self.tracker, self.gap, clear).keys))

    def tracks(self, effort: float = 1) -> Tracks | None:
        """In pixels of the working size, or None if flow explains all.

        More `effort` tracks more points, in finer steps.
        """
        if not self.worthwhile:
            return None
        faint = candidates(self.features, _MOST_FAINT, _FAINT / effort).scaled(self.scale)
        keys, points, _ = _worth_following(self.tracker, self.gap, faint, effort)
        if not len(keys):
            return None
        tracks = track(self.tracker, self.gap, keys, points, STRIDE_PX / effort)
        tracks = tracks.take(_reliable(tracks))
        if not _convincing(tracks, self.gap).any():
            return None
        tracks = rigidly(tracks)
        places = (tracks.places + 0.5) / self.scale - 0.5
        return tracks._replace(places=places, errors=tracks.errors / self.scale.mean())


def _worth_following(
    tracker: Tracker, gap: TrackedGap, found: Candidates, effort: float = 1
) -> Candidates:
    """The clearest of the points that stray from the flow or vibrate, well apart."""
    keys, points, flows = found
    probes = follow(tracker, gap, keys, points, share=_PROBED)
    judged = (_judged(*each) for each in zip(probes, keys, points, flows, strict=True))
    strays, errors, velocities = map(np.array, zip(*judged, strict=True))
    slow = np.linalg.norm(flows, axis=2).max(1) < _STRAY_PX
    vibrates = slow & (reversals(gap.events, points, reach_px=3) >= _VIBRATING)

    chosen: list[int] = []
    for n in np.argsort(errors):
        others = [other for other in chosen if keys[other] == keys[n]]
        near = np.hypot(*(points[others] - points[n]).T) < _APART_PX * (1 + vibrates[n]) / effort
        apart = np.hypot(*(velocities[others] - velocities[n]).T)
        alike = vibrates[n] | (apart < _STRAY_PX + 0.1 * np.hypot(*velocities[n]))
        needed = vibrates[n] or (strays[n] and errors[n] < _SEEN_PX)
        if needed and not (near & alike).any() and len(others) < _MOST_TRACKS * effort:
            chosen.append(n)
    return Candidates(*(column[chosen] for column in found))


def _reliable(tracks: Tracks) -> np.ndarray:
    """Leave out tracks that are soon lost, and those beside a much better one, as at a rim."""
    errors = np.median(tracks.errors, 1) * np.where(tracks.found, 1, _UNFOUND)
    some = np.s_[:, :: tracks.places.shape[1] // 16]
    places, seen = tracks.places[some], tracks.errors[some] < 2 * _SEEN_PX
    apart = np.linalg.norm(places[:, None] - places, axis=3) * seen[:, None]
    beaten = (np.quantile(apart, 0.8, axis=2) < _BESIDE_PX) & (errors < _BETTER * errors[:, None])
    beaten &= (tracks.keys[:, None] == tracks.keys) | tracks.found
    return ~beaten.any(1) & ((tracks.errors < _SEEN_PX).mean(1) > 0.1)


def _convincing(tracks: Tracks, gap: TrackedGap) -> np.ndarray:
    """Without one such track, the subject changes its shape, and flow draws it better."""
    leaves = ~gap.shows(tracks.places[np.arange(len(tracks.keys)), tracks.keys - 1])
    return tracks.found | leaves | (np.quantile(tracks.errors, 0.25, axis=1) < _SHARP_PX)


def _judged(
    seen: Looks, key: int, point: np.ndarray, flows: np.ndarray
) -> tuple[bool, float, np.ndarray]:
    """Whether a point strays from both flows, its mean error, and its velocity."""
    elapsed, moved = np.abs(seen.times - key), seen.poses[:, :2] - point
    errors = np.sqrt(np.linalg.inv(seen.information)[:, [0, 1], [0, 1]].sum(1))
    misses = np.linalg.norm(moved - elapsed[:, None] * flows[:, None], axis=2)
    allowed = elapsed * (_STRAY_PX + _STRAY * np.linalg.norm(flows, axis=1, keepdims=True))
    strays = (misses > allowed + errors + 0.3).any(1).all()
    return bool(strays), errors.mean(), moved[-1] / (elapsed[-1] + 1e-3)
