"""New frames where nothing moves: the key frames' mean, which has less noise than any of them."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from evslomo.core import Gap
from evslomo.imaging.images import blur, luminance

_MOST_NOISE = 50.0  # in squared grey levels; a larger difference between frames is not noise
_TOWARDS_MEAN = 0.85  # Not all the way: a cross-fade still follows slow changes of light.


def outer_weights(
    first: np.ndarray, last: np.ndarray, outer: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Each outer key frame's weight in a mean of all that show the same. Images are luminance."""
    mean = (first + last) / 2
    noise = np.median(blur(np.square(last - first), 1.5)[::4, ::4]) + 0.1
    distances = (
        blur(np.square(image - mean), 1.5) / (2 * min(noise, _MOST_NOISE)) for image in outer
    )
    alike = [1 / (1 + np.square(np.square(distance))) for distance in distances]
    return [weight / (2 + sum(alike)) for weight in alike]


def easing(fraction: Any) -> Any:
    """Corrections fade out towards the key frames, so that the output meets them."""
    return (fraction * (1 - fraction) * 12).clip(max=1)


class StillFrames:
    """A cross-fade, drawn towards the mean of the two to four key frames."""

    def __init__(self, gap: Gap) -> None:
        self.first, self.last = gap.first.image, gap.last.image
        outer = [key.image for key in (gap.before, gap.after) if key]
        weights = outer_weights(
            luminance(self.first), luminance(self.last), [*map(luminance, outer)]
        )
        inner = cv2.addWeighted(self.first, 0.5, self.last, 0.5, 0, dtype=cv2.CV_32F)
        self.mean = inner.copy()
        for image, weight in zip(outer, weights, strict=True):
            self.mean += (weight if image.ndim == 2 else weight[..., None]) * (image - inner)

    def image(self, fraction: float) -> np.ndarray:
        share = _TOWARDS_MEAN * float(easing(np.array(fraction)))
        fade = cv2.addWeighted(self.first, 1 - fraction, self.last, fraction, 0, dtype=cv2.CV_32F)
        depth = cv2.CV_8U if self.first.dtype == np.uint8 else cv2.CV_16U
        return cv2.addWeighted(fade, 1 - share, self.mean, share, 0, dtype=depth)
