"""All that a pixel near a subject may be painted from, and the clues for choosing among it."""

from typing import Generic, NamedTuple

import cv2
import numpy as np

from evslomo.core import Size
from evslomo.core.gap import Region
from evslomo.imaging.images import as_rgb8, luminance, resize
from evslomo.models.guided.compose import Array
from evslomo.models.guided.features import GapFeatures, Moment, Planes
from evslomo.models.guided.first_pass import Drawn
from evslomo.models.guided.subjects.layers import (
    REACH_PX,
    Background,
    affine_map,
    distance_to_tracks,
    subject_layers,
)
from evslomo.models.tracker.tracks import Tracks


class Sources(NamedTuple, Generic[Array]):
    """One value for each image that the new frame is a weighted sum of."""

    flowed: Array  # the frame as optical flow made it
    near_first: Array  # the first key frame, moved as the nearest track moves
    near_last: Array
    next_first: Array  # and as the nearest other body does
    next_last: Array
    back_first: Array  # the four key frames, moved as the background moves
    back_last: Array
    back_before: Array
    back_after: Array
    behind_first: Array  # what lay behind `near_first`, and tints the subject's soft edge
    behind_last: Array


WEIGHED = Sources._fields.index("behind_first")  # Those before it share the pixel among them.
_COMPARED = [
    ("near_first", "near_last"),
    ("next_first", "next_last"),
    ("near_first", "behind_first"),
    ("near_last", "behind_last"),
    ("back_first", "back_last"),
    ("back_first", "back_before"),
    ("back_last", "back_after"),
    ("back_first", "back_after"),
    ("back_last", "back_before"),
    ("back_before", "back_after"),
    ("flowed", "back_first"),
    ("flowed", "back_last"),
    ("flowed", "near_first"),
    ("flowed", "near_last"),
    ("near_first", "back_first"),
    ("near_last", "back_last"),
]
_MOST_VIBRATION = 10  # by which the sources that do not vibrate become less likely
_COLOUR_SCALE = np.sqrt(np.arange(256) / 32, dtype=np.float32)  # of a mean difference in levels


class SubjectInputs(NamedTuple, Generic[Array]):
    """What the subjects' network is given. Each is (channels, H, W), or a batch of those."""

    lights: Array  # the luminance of all `Sources`, 0 to 1
    priors: Array  # of the weighed ones: 0 where a source is out of view or unknown
    differences: Array  # in colour, between pairs of them
    layers: Array  # for both tracks: its distance and error, and both keys' likeness to its point
    events: Array  # `Events`, stacked


class Events(NamedTuple, Generic[Array]):
    """Those of the first pass's `Planes` that come from events, and two values for all pixels."""

    guide: Array
    seen: Array
    before: Array
    after: Array
    closing: Array
    recent: Array
    coming: Array
    fraction: Array
    step: Array


CHANNELS = SubjectInputs(len(Sources._fields), WEIGHED, len(_COMPARED), 8, len(Events._fields))


class SubjectSources:
    """The per-gap work for painting tracked subjects."""

    def __init__(self, features: GapFeatures, tracks: Tracks) -> None:
        self.features, self.tracks, gap = features, tracks, features.gap
        distance = distance_to_tracks(tracks, features.size)
        self.reach = ((REACH_PX - distance) / 8).clip(0, 1)
        self.background = Background(features, distance)
        keys = gap.first, gap.last, gap.before or gap.first, gap.after or gap.last
        self.images = [key.image for key in keys]
        self.small = [resize(as_rgb8(image), features.size) for image in self.images]
        way = np.linalg.norm(np.diff(tracks.places, axis=1), axis=2).sum(1)
        self.swinging = way > 3 * np.linalg.norm(np.ptp(tracks.places, axis=1), axis=1)
        points = tracks.places[np.arange(len(tracks.keys)), -tracks.keys]
        self.colours = np.array(
            [
                cv2.getRectSubPix(self.small[key], (1, 1), tuple(point))[0, 0]
                for key, point in zip(tracks.keys, points, strict=True)
            ]
        )

    def at(
        self, window: Region, flowed: Drawn, moment: Moment
    ) -> tuple[SubjectInputs[np.ndarray], list[tuple[int, np.ndarray]], Sources[np.ndarray]]:
        """For a window of the working size: the network's inputs, and the sources.

        The latter come as each one's key frame and map, and as 8-bit RGB images.
        """
        fraction = moment.scalars.fraction
        corner, size, tracks = window[:2], Size(*window[2:]), self.tracks
        near, other = layers = subject_layers(tracks, fraction, corner, size)
        back = [affine_map(matrix, corner, size) for matrix in self.background.at(flowed.to_first)]
        forward = self.background.forward
        maps = [
            (0, near.to_first),
            (1, near.to_last),
            (0, other.to_first),
            (1, other.to_last),
            *enumerate(back),
        ]
        maps += [
            (1, cv2.transform(near.to_first, forward[:2])),
            (0, cv2.transform(near.to_last, np.linalg.inv(forward)[:2])),
        ]
        images = Sources(
            window.cut(resize(as_rgb8(flowed.image), self.features.size)),
            *(remapped(self.small[key], points, cv2.INTER_LINEAR) for key, points in maps),
        )

        gap, edge = self.features.gap, tuple(np.subtract(self.features.size, 0.5))
        _, _, errors = tracks.at(np.array([0, 1, fraction]))
        sure = np.where(tracks.keys == np.arange(2)[:, None], 1, 1 / (1 + (errors[:2] / 2) ** 4))
        sure = (sure * np.array([[1.1 - fraction], [0.1 + fraction]])).astype(np.float32)
        distinct = other.track != near.track
        known = [
            sure[0][near.track],
            sure[1][near.track],
            distinct * sure[0][other.track],
            distinct * sure[1][other.track],
        ]
        # Pixels lag behind a vibration, so there the tracks count for more than the guide does.
        vibration = window.cut(self.features.vibration) * self.swinging[near.track]
        calm = 1 / (1 + vibration.clip(max=_MOST_VIBRATION))
        known += [
            share * calm for share in (0.5, 0.5, 0.2 * bool(gap.before), 0.2 * bool(gap.after))
        ]
        in_view = (
            cv2.inRange(points, (-0.5, -0.5), edge) * np.float32(1 / 255) for _, points in maps
        )
        priors = [calm, *(a * b for a, b in zip(known, in_view, strict=False))]

        about_layers, doubts = [], np.log(errors[2], dtype=np.float32).clip(-2, 3) / 2
        for layer, pair in zip(layers, (images[1:3], images[3:5]), strict=True):
            colour = np.take(self.colours, layer.track, 0)
            about_layers += [2 / (1 + layer.distance / 8), doubts[layer.track]]
            about_layers += [_difference(image, colour) for image in pair]
        planes = Planes(*(window.cut(plane) for plane in moment.planes))
        scalars = (np.full(size.shape, value) for value in (fraction, moment.scalars.step))
        events = Events(*(getattr(planes, name) for name in Events._fields[:-2]), *scalars)
        gains = self.gains(moment)
        stacks = (
            [luminance(image) * (gain / 255) for image, gain in zip(images, gains, strict=True)],
            priors,
            [_difference(getattr(images, a), getattr(images, b)) for a, b in _COMPARED],
            about_layers,
            events,
        )
        return (
            SubjectInputs(*(np.stack(planes, dtype=np.float32) for planes in stacks)),
            maps,
            images,
        )

    @staticmethod
    def gains(moment: Moment) -> Sources:
        """What brings each source to the new frame's overall brightness."""
        first, last = moment.gains
        return Sources._make([np.float32(1), *[first, last] * 4, last, first])


def remapped(image: np.ndarray, points: np.ndarray, mode: int) -> np.ndarray:
    return cv2.remap(image, points, None, mode, borderMode=cv2.BORDER_REPLICATE)


def _difference(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Between two 8-bit RGB images, on a scale that suits small and large differences."""
    return cv2.LUT(cv2.transform(cv2.absdiff(a, b), np.full((1, 3), 1 / 3)), _COLOUR_SCALE)
