"""The first pass at even times through a gap, and what those frames say of one among them."""

from collections.abc import Sequence

import cv2
import numpy as np

from evslomo.core import Size
from evslomo.imaging.flow import backward_warp, resize_flow
from evslomo.imaging.images import luminance, resize
from evslomo.models.guided.compose import Fields, compose_image
from evslomo.models.guided.features import GapFeatures
from evslomo.models.guided.parts import Motion

KNOTS = [n / 16 for n in range(1, 16)]
_BANDS = (0, 1, 2, 3), (2, 3, 5, 6)  # steps from the target, over which weights rise and fall


class KnotFrames:
    """`images` is luminance from key frame to key frame, and `nonlinear` each one's
    nonlinear flow. Those are smooth, and may be smaller than the working `size`.
    """

    def __init__(
        self, images: Sequence[np.ndarray], nonlinear: Sequence[np.ndarray], size: Size
    ) -> None:
        self.size = size
        self.sharp_images, self.nonlinear = images, nonlinear
        self.images = [resize(image, size) for image in images]

    @classmethod
    def of(cls, features: GapFeatures, knots: Sequence[Fields[np.ndarray]]) -> "KnotFrames":
        """From the fields at `KNOTS`. The images are as fine as the events."""
        gap = features.gap
        size = max(features.size, gap.shared_size, key=lambda size: size.pixels)
        first, last = (luminance(key.image, size) for key in (gap.first, gap.last))
        a, b = ((257 * key).round().astype(np.uint16) for key in (first, last))
        images = [luminance(compose_image(a, b, fields, features.size)) for fields in knots]
        flows = [
            as_flow(Motion.of((fields.to_first, fields.to_last), time).nonlinear / 2)
            for fields, time in zip(knots, KNOTS, strict=True)
        ]
        none = np.zeros_like(flows[0])
        return cls([first, *images, last], [none, *flows, none], features.size)

    def around(self, fraction: float, interframe: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Follow each pixel of the first pass's frame at `fraction` straight through the knots.

        Returns its nonlinear flow if acceleration is constant, and how much brighter near and
        farther knots show it, (2, H, W). Their errors come from other events, and average out.
        """
        times = np.linspace(0, 1, len(self.images))
        arc, steps = times * (1 - times), np.abs(times - fraction) * (len(times) - 1)
        shares = arc * fraction * (1 - fraction) / (arc @ arc)
        bands = np.stack([np.interp(steps, band, (0, 1, 1, 0)) for band in _BANDS])
        weights = bands / bands.sum(1, keepdims=True) - (1 - steps).clip(min=0)
        coarse = resize_flow(interframe, Size.of(self.nonlinear[0]))
        steady, changes = np.zeros_like(coarse), np.zeros((2, *self.size.shape), np.float32)
        for n, (image, flow) in enumerate(zip(self.images, self.nonlinear, strict=True)):
            ahead = float(times[n] - fraction)
            steady += float(shares[n]) * backward_warp(flow, ahead * coarse)
            if weights[:, n].any():
                moved = backward_warp(image, ahead * interframe, cv2.INTER_CUBIC)
                for band in np.flatnonzero(weights[:, n]):
                    changes[band] += float(weights[band, n]) * moved
        return steady, changes


def as_flow(planes: np.ndarray) -> np.ndarray:
    """(2, H, W) as (H, W, 2)."""
    return cv2.merge(list(planes))
