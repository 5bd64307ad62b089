"""How close an image is to the truth. Images are grey or RGB, uint8 or uint16, and alike."""

import math
from typing import Literal

import cv2
import numpy as np

from evslomo.core import InputError, Size
from evslomo.core.compiled import compiled

Window = Literal["box", "gaussian", "gaussian-3d"]

_LEAST_MSE = 1e-3 / 255**2
_BOX = 7
_TAPS, _SIGMA = 11, 1.5
_C1, _C2 = 0.01**2, 0.03**2  # SSIM's constants, for values from 0 to 1
LEAST_SIDE_PX = {"box": _BOX, "gaussian": _TAPS, "gaussian-3d": 1}


def _peak(image: np.ndarray, truth: np.ndarray) -> int:
    if (image.shape, image.dtype) != (truth.shape, truth.dtype):
        raise InputError(
            f"A {image.dtype} image of shape {image.shape} cannot be scored against "
            f"a {truth.dtype} one of shape {truth.shape}."
        )
    return int(np.iinfo(truth.dtype).max)


def mse(image: np.ndarray, truth: np.ndarray) -> float:
    """Mean squared error with values from 0 to 1."""
    scale = truth.size * _peak(image, truth) ** 2
    return cv2.norm(image, truth, cv2.NORM_L2SQR) / scale


def decibels(error: float) -> float:
    """The PSNR of an `mse`; at most 78.13 dB, so that one exact frame leaves a mean finite."""
    return -10 * math.log10(max(error, _LEAST_MSE))


def psnr(image: np.ndarray, truth: np.ndarray) -> float:
    """Peak signal-to-noise ratio in dB, over all channels together."""
    return decibels(mse(image, truth))


def ssim(image: np.ndarray, truth: np.ndarray, window: Window = "box") -> float:
    """Mean structural similarity (Wang et al. 2004).

    `box` is scikit-image's default: 7x7, with sample covariance. `gaussian` is the original
    11x11 window of sigma 1.5. Both leave out the border. `gaussian-3d` extends that window across
    the colour channels and repeats the border, as the VFIT and EA-VFI releases do.
    """
    peak = _peak(image, truth)
    side = LEAST_SIDE_PX[window]
    if min(truth.shape[:2]) < side:
        raise InputError(f"SSIM needs frames of {side}x{side} or more, not {Size.of(truth)}.")
    if window == "box":
        a, b = (np.ascontiguousarray(v).reshape(len(v), -1) for v in (image, truth))
        return _box_ssim(a, b, np.atleast_3d(truth).shape[2], float(peak))
    a, b = (v.astype(np.float32) / peak for v in (image, truth))
    similarity = _gaussian_ssim(a, b, across_colour=window == "gaussian-3d" and a.ndim == 3)
    edge = side // 2
    return float(similarity[edge : -edge or None, edge : -edge or None].mean(dtype=np.float64))


@compiled
def _box_ssim(a: np.ndarray, b: np.ndarray, channels: int, peak: float) -> float:
    """One pass over (H, W * channels) images, with exact running sums down each column."""
    height, row = a.shape
    width, n = row - (_BOX - 1) * channels, _BOX * _BOX
    c1, c2 = _C1 * (peak * n) ** 2, _C2 * peak**2 * n * (n - 1)
    columns, boxes = np.zeros((4, row)), np.zeros((4, width))
    total = 0.0
    for y in range(height):
        gone, weight = max(y - _BOX, 0), 1.0 if y >= _BOX else 0.0
        for x in range(row):
            u, v, p, q = float(a[y, x]), float(b[y, x]), weight * a[gone, x], weight * b[gone, x]
            columns[0, x] += u - p
            columns[1, x] += v - q
            columns[2, x] += u * u + v * v - p * p - q * q
            columns[3, x] += u * v - p * q
        if y < _BOX - 1:
            continue
        for k in range(4):
            for x in range(width):
                box = 0.0
                for tap in range(_BOX):
                    box += columns[k, np.uint64(x + tap * channels)]
                boxes[k, x] = box
        for x in range(width):
            cross, square = boxes[0, x] * boxes[1, x], boxes[0, x] ** 2 + boxes[1, x] ** 2
            above = (2 * cross + c1) * (2 * (n * boxes[3, x] - cross) + c2)
            total += above / ((square + c1) * (n * boxes[2, x] - square + c2))
    return total / (width * (height - _BOX + 1))


def _gaussian_ssim(a: np.ndarray, b: np.ndarray, across_colour: bool) -> np.ndarray:
    def mean(values: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(values, (_TAPS, _TAPS), _SIGMA, borderType=cv2.BORDER_REPLICATE)

    # Centred values keep float32 variances exact enough in bright, flat regions.
    centre = np.float32(b.mean())
    a, b = a - centre, b - centre
    moments = [mean(values) for values in (a, b, a * a + b * b, a * b)]
    if across_colour:
        mixing = cv2.GaussianBlur(np.eye(3), (1, _TAPS), _SIGMA, borderType=cv2.BORDER_REPLICATE)
        moments = [cv2.transform(values, mixing) for values in moments]
    u, v, squares, products = moments
    structure = (2 * (products - u * v) + _C2) / (squares - u * u - v * v + _C2)
    u, v = u + centre, v + centre
    return structure * (2 * u * v + _C1) / (u * u + v * v + _C1)
