"""Points of a key frame that may belong to a subject which optical flow loses."""

from typing import NamedTuple

import cv2
import numpy as np

from evslomo.core import Size, Span
from evslomo.events.dulling import dullness
from evslomo.events.sums import counts
from evslomo.imaging.flow import backward_warp, resize_flow
from evslomo.imaging.images import blur, resize
from evslomo.models.guided.features import GapFeatures

_START = 0.1  # the share of the gap, next to a key frame, whose events are held against the flow
_LEAST_EXCESS = 0.5  # events a pixel
_MARGIN, _SLOW_PX = 2.0, 6.0  # Flow accounts for the events of this many times its speed, and more.
_MISMATCH = 0.35  # of log brightness between the key frames, at which flow has clearly failed
_LEAST_FIRED = 0.3  # events a pixel, without which nothing could be tracked there
_NEIGHBOURS = np.ones((3, 3), np.uint8)


class Candidates(NamedTuple):
    """N points (N, 2) of the working size, and their key frames, 0 or 1.

    `flows` (N, 2, 2) holds two velocities away from the key frame, in pixels a gap, that need no
    tracker: the flow between the key frames, and how the wider surroundings set off.
    """

    keys: np.ndarray
    points: np.ndarray
    flows: np.ndarray

    def scaled(self, scale: np.ndarray) -> "Candidates":
        return Candidates(self.keys, (self.points + 0.5) * scale - 0.5, self.flows * scale)


def candidates(features: GapFeatures, most: int, bar: float = 1) -> Candidates:
    """The `most` clearest of each key frame.

    A lower `bar` scales the thresholds, and so finds fainter things and more that are none.
    """
    found = (_of_key_frame(features, key, most, bar) for key in (0, 1))
    return Candidates(*map(np.concatenate, zip(*found, strict=True)))


def _of_key_frame(features: GapFeatures, key: int, most: int, bar: float) -> Candidates:
    """Points near which more events set in than flow accounts for, or at which it mismatches."""
    across = 2 * (features.forward, features.backward)[key]
    around = 2 * _surrounding_flow(features, key)
    gap, start = features.dull_gap, key * (1 - _START)
    near = gap.events.during(Span(gap.time_us(start), gap.time_us(start + _START)))
    fired = blur(resize(features.fit(counts(near, gap.grid).sum(0)), features.half), 1)

    excess = fired - _expected_events(features, key, across, around) - bar * _LEAST_EXCESS
    mismatch = blur(_differences(features, key, across, features.half), 1) - bar * _MISMATCH
    unexplained = np.maximum(excess, np.minimum(fired - bar * _LEAST_FIRED, mismatch))
    points = np.empty((0, 2), int)
    if unexplained.max() > 0:
        unexplained = resize(cv2.dilate(unexplained, _NEIGHBOURS), features.padded)
        # A subject's pixels differ from the other key frame; those that it will cover do not.
        differs = _differences(features, key, around, features.padded).clip(max=0.6)
        strength = np.sqrt(unexplained.clip(0) + bar * _LEAST_EXCESS) * (unexplained > 0)
        points = _peaks(features.cut(blur((0.15 + differs) * strength, 1.2)))[:most]
    cells = tuple(points.T[::-1] // 2)
    flows = np.stack([across[cells], around[cells]], 1)
    return Candidates(np.full(len(points), key), points.astype(float), flows)


def _surrounding_flow(features: GapFeatures, key: int) -> np.ndarray:
    chain = features.trajectories
    setting_off = (chain.forward[0], chain.backward[-1])[key] * len(chain.forward)
    coarse = resize_flow(setting_off, Size(*(max(n // 8, 1) for n in features.half)))
    return resize_flow(cv2.medianBlur(coarse, 5), features.half)


def _expected_events(features: GapFeatures, key: int, *flows: np.ndarray) -> np.ndarray:
    """At half size, the most that the key frame's edges would fire at the speed of these flows."""
    on, off, dark, _ = features.calibration.contrast
    light = np.log(features.keys[key] + dark)
    x, y = (cv2.Sobel(light, -1, *axis, ksize=1, scale=0.5) for axis in ((1, 0), (0, 1)))
    step = (on + off) / 2 * dullness(features.gap.contrast)
    events_a_pixel = blur(resize(cv2.magnitude(x, y), features.half), 1) / step
    speed = blur(np.maximum(*(cv2.magnitude(*cv2.split(flow)) for flow in flows)), 3)
    expected = events_a_pixel * (_MARGIN * speed + _SLOW_PX) * _START
    return np.where(speed > 1, cv2.dilate(expected, _NEIGHBOURS), expected / 2)


def _differences(features: GapFeatures, key: int, flow: np.ndarray, size: Size) -> np.ndarray:
    """Of log brightness, from where a flow of the working size points in the other key frame."""
    keys = features.halves if size == features.half else features.keys
    other = backward_warp(keys[1 - key], resize_flow(flow / 2, size))
    dark = features.calibration.contrast.dark + 10  # Noise in the shadows is no difference.
    return np.abs(np.log((other + dark) / (keys[key] + dark)))


def _peaks(score: np.ndarray) -> np.ndarray:
    """The highest first."""
    rows, columns = np.nonzero((score == cv2.dilate(score, np.ones((5, 5)))) & (score > 0.08))
    best = np.argsort(-score[rows, columns], kind="stable")
    return np.column_stack([columns, rows])[best]
