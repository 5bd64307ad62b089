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
_BLOCK_PX = 16  # Colours hold over about so many pixels, while fine texture averages out.
_LEAST_COHERENCE = 0.36  # Of the finest detail, over a block: above that of grey photographs.
_LEAST_CONTRAST = 0.02  # Of the mean level. A grey sensor's fixed pattern is fainter.
_LEAST_SIDE_PX = 32  # Below it, noise can pass for a mosaic.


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
    if not (_alternates(image) or _has_steady_pattern(image)):
        return None
    falling = _difference(image[:-1:2, :-1:2], image[1::2, 1::2])
    rising = _difference(image[:-1:2, 1::2], image[1::2, :-1:2])
    return ("rggb", "bggr") if rising <= falling else ("grbg", "gbrg")


def _alternates(image: np.ndarray) -> bool:
    """Shows a mosaic in a smooth picture, however quickly its colours change."""
    across = _difference(image[:, 1:], image[:, :-1]), _difference(image[:, 2:], image[:, :-2])
    down = _difference(image[1:], image[:-1]), _difference(image[2:], image[:-2])
    return all(adjacent > _MOSAIC_RATIO * apart for adjacent, apart in (across, down))


def _has_steady_pattern(image: np.ndarray) -> bool:
    """Shows it under sharp texture: a chequer, or stripes both ways. One way is readout noise."""
    height, width = (side // _BLOCK_PX for side in image.shape)
    grey = image[: height * _BLOCK_PX, : width * _BLOCK_PX].astype(np.float32)
    smooth, sharp = np.array([1, 2, 1]) / 4, np.array([-1, 2, -1]) / 4
    odd_x = np.tile(np.array([1, -1], np.float32), grey.shape[1] // 2)
    odd_y = np.tile(np.array([[1], [-1]], np.float32), (grey.shape[0] // 2, 1))
    chequer = cv2.sepFilter2D(grey, -1, sharp, sharp) * odd_x * odd_y
    columns = cv2.sepFilter2D(grey, -1, sharp, smooth) * odd_x
    rows = cv2.sepFilter2D(grey, -1, smooth, sharp) * odd_y

    def blocks(detail: np.ndarray) -> np.ndarray:
        return cv2.resize(detail, (width, height), interpolation=cv2.INTER_AREA)

    steady = np.mean(blocks(chequer) ** 2) + abs(np.mean(blocks(columns) * blocks(rows)))
    total = np.mean(chequer**2) + np.sqrt(np.mean(columns**2) * np.mean(rows**2))
    return bool(steady > max(_LEAST_COHERENCE * total, (_LEAST_CONTRAST * grey.mean()) ** 2))


def _difference(a: np.ndarray, b: np.ndarray) -> float:
    return cv2.norm(a, b, cv2.NORM_L1) / a.size
