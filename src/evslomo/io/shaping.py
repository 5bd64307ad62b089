"""What is done to a finished frame before it is shown: crop, scale, gain and a time stamp."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from evslomo.core import InputError, Region, Size
from evslomo.core.limits import check_frame_size
from evslomo.io.scene_time import seconds

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_LABEL_GREY, _TEXT_GREY = 24, 235
_STAMP_WIDTH = 5.5  # in line heights; fixed, so that the label does not jitter with its digits


@dataclass(frozen=True)
class Shaping:
    """`region` is cut out first and then brought to `size`; None leaves either step out.

    `origin_us` is the time of the recording's first frame, from which labels count.
    """

    origin_us: int
    region: Region | None = None
    size: Size | None = None
    gain: float = 1.0
    stamp: bool = False

    @classmethod
    def of(
        cls,
        frame: Size,
        origin_us: int,
        crop: str | Sequence[int] | None = None,
        scale: float = 1.0,
        gain: float = 1.0,
        stamp: bool = False,
    ) -> "Shaping":
        """From the user's options, for frames of that size."""
        for option, value in (("--scale", scale), ("--gain", gain)):
            if not 0 < value < math.inf:
                raise InputError(f"{option} cannot be {value}.", "Give a positive number.")
        region = None if crop is None else _region(crop, frame)
        sides = (region.width, region.height) if region else frame
        size = Size(*(max(round(side * scale), 1) for side in sides))
        check_frame_size(size, f"With --scale {scale:g}, the output")
        return cls(int(origin_us), region, size, gain, stamp)

    def picture(self, image: np.ndarray) -> np.ndarray:
        """All but the stamp. The image itself comes back if there is nothing to do."""
        if self.region:
            image = self.region.cut(image).copy()
        if self.size and self.size != Size.of(image):
            shrinking = self.size.pixels < Size.of(image).pixels
            method = cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC
            image = cv2.resize(image, self.size, interpolation=method)
        return image if self.gain == 1 else cv2.addWeighted(image, self.gain, image, 0, 0)

    def __call__(self, image: np.ndarray, time_us: int) -> np.ndarray:
        """The finished picture; the stamp may be drawn on `image` itself."""
        image = self.picture(image)
        if self.stamp:
            size = Size.of(image)
            height = min(line_height(size), size.height)
            box = Size(min(round(_STAMP_WIDTH * height), size.width), height)
            text = label(f"{seconds(time_us - self.origin_us)} s", box).astype(image.dtype)
            text *= np.iinfo(image.dtype).max // 255
            np.atleast_3d(image)[-box.height :, : box.width] = text[..., None]
        return image


def line_height(picture: Size) -> int:
    """Of text that is legible beside a picture of this size; even, as video likes it."""
    return 2 * max(10, picture.height // 28)


def label(text: str, size: Size) -> np.ndarray:
    """(H, W) uint8: one line of light text on dark, as large as fits."""
    strip = np.full(size.shape, _LABEL_GREY, np.uint8)
    (width, height), _ = cv2.getTextSize(text or " ", _FONT, 1, 1)
    margin = size.height // 4
    scale = min(0.55 * size.height / height, max(size.width - 2 * margin, 1) / width)
    origin = (margin, round((size.height + scale * height) / 2) - 1)
    cv2.putText(
        strip, text, origin, _FONT, scale, (_TEXT_GREY,), 1 + size.height // 40, cv2.LINE_AA
    )
    return strip


def _region(crop: str | Sequence[int], frame: Size) -> Region:
    numbers = re.split(r"[\s,x]+", crop.strip()) if isinstance(crop, str) else np.ravel(crop)
    if len(numbers) != 4 or not all(re.fullmatch(r"-?\d{1,9}", str(n)) for n in numbers):
        raise InputError(
            f"--crop cannot be {crop}.", "Give X,Y,WIDTH,HEIGHT in whole pixels: 40,20,160,120."
        )
    x, y, width, height = region = Region(*map(int, numbers))
    if not (0 <= x < x + width <= frame.width and 0 <= y < y + height <= frame.height):
        raise InputError(
            f"--crop {x},{y},{width},{height} is not a part of the {frame} frames.",
            "Give the X,Y of its top left pixel, and then its WIDTH,HEIGHT.",
        )
    return region
