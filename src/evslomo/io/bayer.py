"""Raw frames that still hold their sensor's 2x2 colour mosaic."""

from functools import partial
from pathlib import Path

import cv2
import numpy as np

from evslomo.core import FrameStream, InputError

CONVERSIONS = {
    "rggb": cv2.COLOR_BayerRGGB2RGB,
    "bggr": cv2.COLOR_BayerBGGR2RGB,
    "grbg": cv2.COLOR_BayerGRBG2RGB,
    "gbrg": cv2.COLOR_BayerGBRG2RGB,
}
# Through a lens, neighbours differ less than pixels two apart do, and in pure noise as much.
_MOSAIC_RATIO = 1.25
_LEAST_SIDE_PX = 32  # Below it, noise can reach that ratio.


def demosaiced(
    frames: FrameStream, first: np.ndarray, path: Path, pattern: str | None
) -> FrameStream:
    """The frames in colour if `pattern` names their mosaic. Without one, a mosaic is refused.

    The `first` image shows where green lies, but not which of the other two colours is red.
    """
    pattern = pattern and pattern.lower()
    if pattern not in (None, "none", *CONVERSIONS):
        raise InputError(
            f"{pattern!r} is not a Bayer mosaic.", f"Use one of: {', '.join(CONVERSIONS)}, none."
        )
    if pattern == "none":
        return frames
    if pattern is None:
        if choices := _mosaics(first):
            raise InputError(
                f"The frames of {path} are raw: they hold a Bayer colour mosaic.",
                f"Pass --bayer {choices[0]}, or --bayer {choices[1]} if red and blue come out "
                "swapped. --bayer none keeps them grey.",
            )
        return frames
    if first.ndim == 3:
        raise InputError(f"The frames of {path} are in colour already.", "Leave out --bayer.")
    return frames.map(partial(demosaic, pattern))


def demosaic(pattern: str, image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, CONVERSIONS[pattern])


def _mosaics(image: np.ndarray) -> tuple[str, str] | None:
    """The two patterns that an image could hold, if it holds a mosaic."""
    if image.ndim == 3 or min(image.shape) < _LEAST_SIDE_PX:
        return None
    across = _difference(image[:, 1:], image[:, :-1]), _difference(image[:, 2:], image[:, :-2])
    down = _difference(image[1:], image[:-1]), _difference(image[2:], image[:-2])
    if not all(adjacent > _MOSAIC_RATIO * apart for adjacent, apart in (across, down)):
        return None
    falling = _difference(image[:-1:2, :-1:2], image[1::2, 1::2])
    rising = _difference(image[:-1:2, 1::2], image[1::2, :-1:2])
    return ("rggb", "bggr") if rising <= falling else ("grbg", "gbrg")


def _difference(a: np.ndarray, b: np.ndarray) -> float:
    return cv2.norm(a, b, cv2.NORM_L1) / a.size
