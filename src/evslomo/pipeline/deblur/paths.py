"""The path of each pixel of an image, from one or two images taken around it."""

from collections.abc import Iterable, Mapping
from math import prod

import numpy as np

from evslomo.core import Size
from evslomo.imaging.flow import dis_flow, resize_flow
from evslomo.imaging.images import resize


def paths(
    image: np.ndarray, others: Mapping[float, np.ndarray], times: Iterable[float]
) -> list[np.ndarray]:
    """Flows from `image`, taken at time 0, to each of `times`.

    `others` holds images by their times. Each pixel follows the line or parabola through its
    places in them. All images are (H, W) luminance.
    """
    size = Size.of(image)
    half = Size(*(max(side // 2, 1) for side in size))
    start = resize(image, half).clip(0)
    flows = {when: dis_flow(start, resize(other, half).clip(0)) for when, other in others.items()}

    def at(time: float) -> np.ndarray:
        total = np.zeros((*half.shape, 2), np.float32)
        for when, flow in flows.items():
            total += flow * prod((time - n) / (when - n) for n in (0, *flows) if n != when)
        return resize_flow(total, size)

    return [at(time) for time in times]
