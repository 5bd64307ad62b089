"""Which points of the key frames to track: those whose motion optical flow does not explain."""

import cv2
import numpy as np

from evslomo.core import Size
from evslomo.events.sums import counts
from evslomo.imaging.flow import backward_warp, resize_flow
from evslomo.imaging.images import blur, resize
from evslomo.models.guided.features import GapFeatures
from evslomo.models.tracker import Tracker
from evslomo.models.tracker.follow import Looks, follow
from evslomo.models.tracker.patches import TrackedGap
from evslomo.models.tracker.rigid import rigidly
from evslomo.models.tracker.tracks import Tracks, track

_START = 0.1  # the share of the gap, next to a key frame, whose events are held against the flow
_LEAST_EXCESS = 0.5  # events a pixel
_MOST_CANDIDATES, _MOST_TRACKS = 96, 40  # from each key frame
_PROBED = 0.08  # the share of the gap through which all candidates are followed
_APART_PX = 11.0  # of tracks that move alike


def subject_tracks(tracker: Tracker, features: GapFeatures) -> Tracks | None:
    """Tracks in pixels of the working size, or None if flow explains all."""
    if not len(features.events):
        return None
    size = min(features.size, features.gap.shared_size, key=lambda size: size.pixels)
    flows = [_flows(features, key) for key in (0, 1)]
    found = [_candidates(features, key, flows[key]) for key in (0, 1)]
    keys, points = np.repeat([0, 1], [len(each) for each in found]), np.concatenate(found)
    if not len(keys):
        return None
    scale = np.divide(size, features.size)
    cells = (points[:, ::-1] // 2).astype(int)
    expected = np.array(
        [[flow[*cell] for flow in flows[key]] for key, cell in zip(keys, cells, strict=True)]
    )
    gap, points = TrackedGap.of(features.gap, size), (points + 0.5) * scale - 0.5
    probes = follow(tracker, gap, keys, points, share=_PROBED)
    chosen = _worth_following(keys, points, probes, expected * scale)
    if not len(chosen):
        return None
    tracks = rigidly(track(tracker, gap, keys[chosen], points[chosen]))
    tracks = tracks.take((tracks.errors < 2).mean(1) > 0.1)
    places, errors = (tracks.places + 0.5) / scale - 0.5, tracks.errors / scale.mean()
    return tracks._replace(places=places, errors=errors) if len(tracks.keys) else None


def _flows(features: GapFeatures, key: int) -> tuple[np.ndarray, np.ndarray]:
    """Two velocities away from a key frame, in pixels a gap, at half size.

    One is the flow between the key frames. The other is how the wider surroundings set off.
    """
    chain = features.trajectories
    setting_off = (chain.forward[0], chain.backward[-1])[key] * len(chain.forward)
    coarse = resize_flow(setting_off, Size(*(max(n // 8, 1) for n in features.half)))
    around = resize_flow(cv2.medianBlur(coarse, 5), features.half)
    return 2 * (features.forward, features.backward)[key], 2 * around


def _candidates(
    features: GapFeatures, key: int, flows: tuple[np.ndarray, np.ndarray]
) -> np.ndarray:
    """Pixels (N, 2) near which more events set in than the flows account for, best first."""
    on, off, dark, _ = features.calibration.contrast
    bounds = np.searchsorted(features.times, (1 - _START, 2) if key else (-1, _START))
    near = counts(features.events[slice(*bounds)], features.gap.grid).sum(0)
    fired = resize(features.fit(near), features.half)
    light = np.log(features.keys[key] + dark)
    slopes = cv2.magnitude(
        *(cv2.Sobel(light, -1, *axis, ksize=1, scale=0.5) for axis in ((1, 0), (0, 1)))
    )
    speed = np.maximum(*(cv2.magnitude(*cv2.split(flow)) for flow in flows))
    way = blur(speed, 3) * _START
    expected = blur(resize(slopes, features.half), 1) * (2 * way + 6 * _START) * 2 / (on + off)
    excess = (
        blur(fired, 1)
        - cv2.dilate(expected, np.ones((3, 3))) * (way > 0.1)
        - expected * (way <= 0.1) * 0.5
    )
    if excess.max() < _LEAST_EXCESS:
        return np.empty((0, 2))
    # A subject's pixels differ from the other key frame; those that it is about to cover do not.
    other = backward_warp(features.keys[1 - key], resize_flow(flows[1] / 2, features.padded))
    differs = np.abs(np.log(other + dark) - light).clip(max=0.6)
    unexplained = resize(cv2.dilate(excess, np.ones((3, 3))), features.padded)
    score = features.cut(
        blur((0.15 + differs) * np.sqrt(unexplained.clip(0)) * (unexplained > _LEAST_EXCESS), 1.2)
    )
    rows, columns = np.nonzero((score == cv2.dilate(score, np.ones((5, 5)))) & (score > 0.08))
    best = np.argsort(-score[rows, columns], kind="stable")[:_MOST_CANDIDATES]
    return np.column_stack([columns, rows])[best].astype(float)


def _worth_following(
    keys: np.ndarray, points: np.ndarray, probes: list[Looks], expected: np.ndarray
) -> np.ndarray:
    """The clearest points that stray from both `expected` velocities (N, 2, 2), well apart."""
    errors, strays, ways = np.empty(len(keys)), np.empty(len(keys), bool), np.empty_like(points)
    for n, seen in enumerate(probes):
        elapsed, moved = np.abs(seen.times - keys[n]), seen.poses[:, :2] - points[n]
        spreads = np.sqrt(np.linalg.inv(seen.information)[:, [0, 1], [0, 1]].sum(1))
        misses = np.linalg.norm(moved - elapsed[:, None] * expected[n][:, None], axis=2)
        allowed = (
            spreads
            + 0.3
            + elapsed * (12 + 0.35 * np.linalg.norm(expected[n], axis=1, keepdims=True))
        )
        strays[n], errors[n], ways[n] = (
            (misses > allowed).any(1).all(),
            spreads.mean(),
            moved[-1] / (elapsed[-1] + 1e-3),
        )
    chosen: list[int] = []
    for n in np.argsort(errors):
        alike = (keys[chosen] == keys[n]) & (np.hypot(*(points[chosen] - points[n]).T) < _APART_PX)
        alike &= np.hypot(*(ways[chosen] - ways[n]).T) < 12 + 0.1 * np.hypot(*ways[n])
        if (
            strays[n]
            and errors[n] < 2
            and not alike.any()
            and np.sum(keys[chosen] == keys[n]) < _MOST_TRACKS
        ):
            chosen.append(n)
    return np.array(chosen, int)
