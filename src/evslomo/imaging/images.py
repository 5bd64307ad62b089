"""Small operations on images that many stages share."""

from dataclasses import replace

import cv2
import numpy as np

from evslomo.core import FrameStream, Size

LUMA = (0.299, 0.587, 0.114)  # the weights of red, green and blue in luminance


def resize(image: np.ndarray, size: Size) -> np.ndarray:
    """Average when shrinking and interpolate when growing; the field of view is kept."""
    if Size.of(image) == size:
        return image
    shrinking = size.pixels < Size.of(image).pixels
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def resized(frames: FrameStream, size: Size | None) -> FrameStream:
    """The frames at `size`, or at their own without one."""
    size = size or frames.size
    return replace(frames, size=size, read=lambda at: (resize(i, size) for i in frames.read(at)))


def luminance(image: np.ndarray, size: Size | None = None) -> np.ndarray:
    """(H, W) float32 from 0 to 255, whatever the image's depth; resized if `size` is given."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image
    values = resize(grey.astype(np.float32), size or Size.of(image))
    return values / 257 if image.dtype == np.uint16 else values


def blur(image: np.ndarray, sigma_px: float) -> np.ndarray:
    taps = 2 * round(2.5 * sigma_px) + 1
    return cv2.GaussianBlur(image, (taps, taps), sigma_px)


def within(size: Size, pixels: int) -> Size:
    """`size` divided by the smallest whole number that leaves at most about `pixels`."""
    step = max(1, int(np.ceil(np.sqrt(size.pixels / pixels))))
    return Size(max(1, round(size.width / step)), max(1, round(size.height / step)))


def to_8bit(image: np.ndarray) -> np.ndarray:
    return (image >> 8).astype(np.uint8) if image.dtype == np.uint16 else image


def as_rgb8(image: np.ndarray) -> np.ndarray:
    """Any grey or RGB frame as (H, W, 3) uint8."""
    image = to_8bit(image)
    return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB) if image.ndim == 2 else image
