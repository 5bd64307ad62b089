"""Where each pixel of a new frame lies in the key frames: on a subject, or on the background.

A *map* is (H, W, 2): for each pixel, the x and y of its source, in pixels of the working size.
"""

from typing import NamedTuple

import cv2
import numpy as np

from evslomo.core import Size
from evslomo.core.compiled import compiled
from evslomo.imaging.flow import dis_flow, pixel_grid
from evslomo.imaging.images import luminance, resize
from evslomo.models.guided.features import GapFeatures
from evslomo.models.tracker.tracks import Tracks

REACH_PX = 40  # from a track, within which pixels may be repainted
_CLEAR_PX = 18  # from every track, beyond which a pixel is taken for background
_DOUBT_PX = 4.0  # a track counts as this much further away for each pixel of its error
_OTHER_MOTION_PX = 2.5  # by which a second track must differ, at the key frames, to be another body
_STILL_PX = 0.25
_BACKGROUND_POINTS = 300


def distance_to_tracks(tracks: Tracks, size: Size) -> np.ndarray:
    """(H, W): how far each pixel is from the nearest place that a track passes."""
    clear = np.ones(size.shape, np.uint8)
    for places, errors in zip(tracks.places, tracks.errors, strict=True):
        seen = places[errors < 3].clip(0, np.subtract(size, 1))
        cv2.polylines(clear, [np.rint(seen).astype(np.int32)], False, [0])
    return cv2.distanceTransform(clear, cv2.DIST_L2, 3)


class SubjectLayer(NamedTuple):
    """For each pixel, the rigid motion of one track near it."""

    to_first: np.ndarray  # a map
    to_last: np.ndarray
    track: np.ndarray  # (H, W): which
    distance: np.ndarray  # to that track's point, in pixels


def subject_layers(
    tracks: Tracks, fraction: float, corner: tuple[int, int], size: Size
) -> list[SubjectLayer]:
    """In a window: each pixel's nearest track, and the nearest that moves in another way."""
    places, angles, errors = tracks.at(np.array([fraction, 0, 1]))
    turns = np.exp(1j * (angles[1:] - angles[0]))
    now, *then = places[..., 0] + 1j * places[..., 1]
    shifts = np.array(then) - turns * now
    found = _nearest_two(
        now, (_DOUBT_PX * errors[0]) ** 2, turns, shifts, complex(*corner), *size.shape
    )
    return [
        SubjectLayer(maps[0], maps[1], track, distance)
        for maps, track, distance in zip(*found, strict=True)
    ]


@compiled
def _nearest_two(
    now: np.ndarray,
    handicaps: np.ndarray,
    turns: np.ndarray,
    shifts: np.ndarray,
    corner: complex,
    height: int,
    width: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points are complex. Track n takes a point z to `turns[key, n] * z + shifts[key, n]`."""
    maps = np.empty((2, 2, height, width, 2), np.float32)
    owners, distances = (
        np.empty((2, height, width), np.int32),
        np.empty((2, height, width), np.float32),
    )
    costs, chosen = np.empty(len(now)), np.zeros(2, np.int32)
    for top in range(0, height, 2):  # The choice is made for blocks of four pixels.
        for left in range(0, width, 2):
            z = corner + complex(left + 0.5, top + 0.5)
            for n in range(len(now)):
                costs[n] = (z - now[n]).real ** 2 + (z - now[n]).imag ** 2 + handicaps[n]
            chosen[:] = best = np.argmin(costs)
            least = REACH_PX**2 * 1.0
            for n in range(len(now)):
                if costs[n] < least:
                    apart = 0.0
                    for key in range(2):
                        step = (
                            (turns[key, n] - turns[key, best]) * z
                            + shifts[key, n]
                            - shifts[key, best]
                        )
                        apart += step.real**2 + step.imag**2
                    if apart > _OTHER_MOTION_PX**2:
                        chosen[1], least = n, costs[n]
            for y in range(top, min(top + 2, height)):
                for x in range(left, min(left + 2, width)):
                    z = corner + complex(x, y)
                    for layer in range(2):
                        n = int(chosen[layer])
                        owners[layer, y, x] = n
                        distances[layer, y, x] = np.sqrt(
                            (z - now[n]).real ** 2 + (z - now[n]).imag ** 2
                        )
                        for key in range(2):
                            source = turns[key, n] * z + shifts[key, n]
                            maps[layer, key, y, x, 0], maps[layer, key, y, x, 1] = (
                                source.real,
                                source.imag,
                            )
    return maps, owners, distances


class Background:
    """The motion of what lies behind the subjects, as affine maps (3, 3) fitted around them."""

    def __init__(self, features: GapFeatures, distance: np.ndarray) -> None:
        first, gap = features.halves[0], features.gap
        texture = cv2.cornerMinEigenVal(first, 5)
        clear = resize(features.fit(distance), features.half) > _CLEAR_PX
        peaks = (texture == cv2.dilate(texture, np.ones((3, 3)))) & (
            clear if clear.mean() > 0.05 else True
        )
        rows, columns = np.nonzero(peaks)
        best = np.argsort(-texture[rows, columns], kind="stable")[:_BACKGROUND_POINTS]
        self.cells = rows[best], columns[best]
        self.points = 2 * np.column_stack(self.cells[::-1]).astype(np.float32) + 0.5
        self.active = resize(features.active, features.half)[self.cells][:, None]

        self.forward = self._fit(2 * features.forward[self.cells] * self.active)
        self.outer = [np.eye(3), np.eye(3)]  # from each key frame to the outer one beside it
        for n, (key, frame) in enumerate(
            zip(features.halves, (gap.before, gap.after), strict=True)
        ):
            if frame:
                outer = resize(features.fit(luminance(frame.image, features.size)), features.half)
                self.outer[n] = self._fit(2 * dis_flow(key, outer, rough=True)[self.cells])

    def at(self, to_first: np.ndarray) -> list[np.ndarray]:
        """To the first, last, earlier and later key frame, given the first pass's flow."""
        first = self._fit(to_first[:, *self.cells].T * self.active)
        last = self.forward @ first
        return [first, last, self.outer[0] @ first, self.outer[1] @ last]

    def _fit(self, shifts: np.ndarray) -> np.ndarray:
        """Standing still is preferred, if it fits nearly as many points."""
        matrix = np.eye(3)
        still = np.sum(np.hypot(*shifts.T) < _STILL_PX)
        if len(shifts) >= 6 and still < len(shifts) / 2:
            fitted, agree = cv2.estimateAffine2D(
                self.points, self.points + shifts, ransacReprojThreshold=0.7, maxIters=200
            )
            if (
                fitted is not None
                and agree.sum() > 1.5 * still
                and 0.5 < np.linalg.det(fitted[:, :2]) < 2
            ):
                matrix[:2] = fitted
        return matrix


def affine_map(matrix: np.ndarray, corner: tuple[int, int], size: Size) -> np.ndarray:
    return cv2.transform(pixel_grid(size) + np.array(corner, np.float32), matrix[:2])
