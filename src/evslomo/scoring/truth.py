"""A withheld frame as the yardstick for every method that rebuilds it."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from evslomo.core import InputError, Size
from evslomo.core.compiled import compiled
from evslomo.scoring.metrics import LEAST_SIDE_PX, Window, decibels, mse, ssim

_MOVING_LEVELS = 24
"""A change of this many levels in any channel is motion, not noise."""
_FEWEST_MOVING = 4  # pixels at half size; fewer are noise
_LAPLACIAN_PX = 3
_TILE_PX = 16
_UNSEEN_DETAIL = 20.0
"""The Laplacian energy of noise of one level. Less than that is invisible, and hardly counts."""


class Measures(NamedTuple):
    """NaN marks what a frame does not have: motion, colour, or both plain and detailed parts.

    `moving_psnr` and `colour_error` (RMS distance in Cb and Cr, in 8-bit levels) cover the
    fast-moving regions. `sharpness_db` and `noise_db` compare fine detail with the truth's, in
    the more and the less detailed half of the frame: 0 is alike, negative is smoother.
    """

    psnr: float
    ssim: float
    mse: float
    moving_psnr: float
    colour_error: float
    sharpness_db: float
    noise_db: float


def check_size(size: Size, window: Window, name: str) -> None:
    if min(size) < (least := max(LEAST_SIDE_PX[window], _LAPLACIAN_PX)):
        raise InputError(
            f"{name} has frames of {size}; scoring needs {least}x{least} or more.",
            "Give larger frames.",
        )


def halved(image: np.ndarray) -> np.ndarray:
    """Means of 2x2 pixels: the resolution at which video keeps colour."""
    height, width = (side // 2 for side in image.shape[:2])
    even = image[: 2 * height, : 2 * width]
    return cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA)


class Truth:
    """An 8-bit frame, with the work that all methods' scores share done once.

    Fast-moving regions are where it differs much from either of the `halved` key frames around
    it. They cover an object's place now and at the key frames, where it leaves trails.
    """

    def __init__(
        self, image: np.ndarray, keys: tuple[np.ndarray, np.ndarray], window: Window = "box"
    ) -> None:
        self.image, self.window = image, window
        small = halved(image)
        change = cv2.max(*(cv2.absdiff(small, key) for key in keys))
        change = np.maximum.reduce(cv2.split(change))
        self.moving = (change > _MOVING_LEVELS).view(np.uint8)
        self.moving_count = cv2.countNonZero(self.moving)
        self.full_moving = cv2.resize(self.moving, Size.of(image), interpolation=cv2.INTER_NEAREST)
        self.chroma = _chroma(small) if image.ndim == 3 else None
        self.detail = _detail(image)
        self.detailed = self.detail > np.median(self.detail)

    def measure(self, image: np.ndarray) -> Measures:
        error, similarity = mse(image, self.image), ssim(image, self.image, self.window)
        moving_psnr = colour_error = math.nan
        if self.moving_count >= _FEWEST_MOVING:
            squares = cv2.norm(image, self.image, cv2.NORM_L2SQR, self.full_moving)
            values = cv2.countNonZero(self.full_moving) * image[0, 0].size
            moving_psnr = decibels(squares / values / 255**2)
            if self.chroma is not None:
                squares = cv2.norm(_chroma(halved(image)), self.chroma, cv2.NORM_L2SQR, self.moving)
                colour_error = math.sqrt(squares / self.moving_count)
        detail = _detail(image)
        sharpness_db, noise_db = (
            10 * math.log10(detail[part].sum() / self.detail[part].sum())
            if part.any()
            else math.nan
            for part in (self.detailed, ~self.detailed)
        )
        return Measures(
            decibels(error), similarity, error, moving_psnr, colour_error, sharpness_db, noise_db
        )


def _chroma(image: np.ndarray) -> np.ndarray:
    return cv2.merge(cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb))[1:])


def _detail(image: np.ndarray) -> np.ndarray:
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image
    return _laplacian_energy(np.ascontiguousarray(grey)) / _TILE_PX**2 + _UNSEEN_DETAIL


@compiled
def _laplacian_energy(grey: np.ndarray) -> np.ndarray:
    """The sum of the squared Laplacian in each tile."""
    height, width = grey.shape[0] - 2, grey.shape[1] - 2
    tiles = np.zeros((-(-height // _TILE_PX), -(-width // _TILE_PX)))
    columns = np.zeros(width, np.int32)
    for row in range(len(tiles)):
        columns[:] = 0
        for y in range(row * _TILE_PX, min((row + 1) * _TILE_PX, height)):
            for x in range(width):
                around = np.int32(grey[y, x + 1]) + grey[y + 2, x + 1]
                around += np.int32(grey[y + 1, x]) + grey[y + 1, x + 2]
                columns[x] += (4 * np.int32(grey[y + 1, x + 1]) - around) ** 2
        for x in range(width):
            tiles[row, x // _TILE_PX] += columns[x]
    return tiles
