"""The first pass at even times through a gap, and what those frames say of one among them."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from evslomo.core import Size
from evslomo.imaging.flow import backward_warp, resize_flow
from evslomo.imaging.images import luminance, resize
from evslomo.models.guided.compose import compose_image, gained
from evslomo.models.guided.evidence import Evidence, Inputs

_STEPS = 16  # between the knots; a jolt within one step would mislead the second pass
_BANDS = (0, 1, 2, 3), (2, 3, 5, 6)  # steps from the target, over which weights rise and fall

FirstPass = Callable[[Inputs], np.ndarray]
"""`Evidence.at` to the fields (11, H, W) that the first pass makes of it."""


def remembering(first_pass: FirstPass) -> FirstPass:
    """For one `Evidence`. It keeps the knots that factors of 2, 4 and 8 ask for again."""
    kept: dict[int, np.ndarray] = {}

    def recall(inputs: Inputs) -> np.ndarray:
        eighths = 8 * inputs["scalars"][0].item()
        if abs(eighths - (n := round(eighths))) > 1e-3:
            return first_pass(inputs)
        if n not in kept:
            kept[n] = first_pass(inputs)
        return kept[n].copy()

    return recall


class Knots:
    """`images` is luminance from key frame to key frame, and `detours` each one's flow from a
    straight, even path. Those are smooth, and may be smaller than the working `size`.
    """

    def __init__(
        self, images: Sequence[np.ndarray], detours: Sequence[np.ndarray], size: Size
    ) -> None:
        self.size = size
        self.images, self.detours = [resize(image, self.size) for image in images], detours

    def around(self, fraction: float, fields: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Follow each pixel of the first pass's frame at `fraction` straight through the knots.

        Returns its detour if acceleration is constant, and how much brighter near and farther
        knots show it, (2, H, W). Their errors come from other events, so they average out.
        """
        travel, times = _motion(fields, fraction, self.size)[1], np.linspace(0, 1, len(self.images))
        arc, steps = times * (1 - times), np.abs(times - fraction) * (len(times) - 1)
        shares = arc * fraction * (1 - fraction) / (arc @ arc)
        bands = np.stack([np.interp(steps, band, (0, 1, 1, 0)) for band in _BANDS])
        weights = bands / bands.sum(1, keepdims=True) - (1 - steps).clip(min=0)
        coarse = resize_flow(travel, Size.of(self.detours[0]))
        steady, changes = np.zeros_like(coarse), np.zeros((2, *self.size.shape), np.float32)
        for n, (image, detour) in enumerate(zip(self.images, self.detours, strict=True)):
            ahead = float(times[n] - fraction)
            steady += float(shares[n]) * backward_warp(detour, ahead * coarse)
            if weights[:, n].any():
                moved = backward_warp(image, ahead * travel, cv2.INTER_CUBIC)
                for band in np.flatnonzero(weights[:, n]):
                    changes[band] += float(weights[band, n]) * moved
        return steady, changes


def rehearse(
    evidence: Evidence, first_pass: FirstPass
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The images and detours of `Knots`; the images are as fine as the events."""
    size = max(evidence.size, evidence.gap.shared_size, key=lambda size: size.pixels)
    first, last = (luminance(key.image, size) for key in evidence.frames)
    a, b = ((257 * key).round().astype(np.uint16) for key in (first, last))
    images, detours, none = [], [], np.zeros((*evidence.half.shape, 2), np.float32)
    for n in range(1, _STEPS):
        inputs = evidence.at(n / _STEPS)
        fields = evidence.cut(gained(first_pass(inputs), inputs["gains"]))
        images.append(luminance(compose_image(a, b, fields)))
        detours.append(_motion(fields, n / _STEPS, evidence.half)[0])
    return [first, *images, last], [none, *detours, none]


def _motion(fields: np.ndarray, fraction: float, size: Size) -> tuple[np.ndarray, np.ndarray]:
    """The detour and the travel in the first pass's fields, as flows of `size`."""
    back, on = (resize_flow(cv2.merge(list(fields[n : n + 2])), size) for n in (0, 2))
    return back + fraction * (on - back), on - back
