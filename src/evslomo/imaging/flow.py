"""Optical flow between images. A flow is (H, W, 2) float32: x and y in pixels."""

from functools import lru_cache

import cv2
import numpy as np

from evslomo.core import Size
from evslomo.imaging.images import resize

_SMALLEST = 32  # DIS needs a few patches a side


def resize_flow(flow: np.ndarray, size: Size) -> np.ndarray:
    """The same motion on a grid of another size."""
    if Size.of(flow) == size:
        return flow
    return resize(cv2.transform(flow, np.diag(np.divide(size, Size.of(flow)))), size)


def dis_flow(a: np.ndarray, b: np.ndarray, rough: bool = False) -> np.ndarray:
    """Where each pixel of `a` lies in `b`. Both are (H, W) luminance from 0 to 255.

    A `rough` flow takes a third of the time, and is enough where a network refines it.
    """
    height, width = a.shape
    pad = (0, max(_SMALLEST - height, 0), 0, max(_SMALLEST - width, 0))
    a, b = (cv2.convertScaleAbs(cv2.copyMakeBorder(i, *pad, cv2.BORDER_REPLICATE)) for i in (a, b))
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    dis.setFinestScale(0)
    if rough:
        dis.setPatchStride(4)
        dis.setGradientDescentIterations(12)
        dis.setVariationalRefinementIterations(1)
    return dis.calc(a, b, None)[:height, :width]  # type: ignore[call-overload]


@lru_cache(maxsize=8)
def pixel_grid(size: Size) -> np.ndarray:
    """Each pixel's x and y, (H, W, 2); shared, so not to be changed."""
    return np.dstack(np.meshgrid(*(np.arange(n, dtype=np.float32) for n in size)))


def backward_warp(image: np.ndarray, flow: np.ndarray, mode: int = cv2.INTER_LINEAR) -> np.ndarray:
    """`image` sampled where `flow` points, with its border repeated."""
    points = pixel_grid(Size.of(flow)) + flow
    return cv2.remap(image, points, None, mode, borderMode=cv2.BORDER_REPLICATE)


def joined(rest: np.ndarray, step: np.ndarray) -> np.ndarray:
    """The flow that takes `step` and then, from where that ends, `rest`."""
    return step + backward_warp(rest, step)


def turned_back(flow: np.ndarray, part: float = 1) -> np.ndarray:
    """The flow from a `part` of the way back to the start, by fixed-point iteration."""
    back = scaled = flow * np.float32(-part)
    for _ in range(2):
        back = backward_warp(scaled, back)
    return back


def linear_flows(
    forward: np.ndarray, backward: np.ndarray, fraction: float
) -> tuple[np.ndarray, np.ndarray]:
    """Flows from the frame at `fraction` to the first and the last key frame, at constant speed.

    `forward` and `backward` are the flows between the key frames.
    """
    return turned_back(forward, fraction), turned_back(backward, 1 - fraction)
