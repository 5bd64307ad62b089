"""Labelled pictures side by side, and the comparison video made of them."""

from collections.abc import Mapping

import cv2
import numpy as np

from evslomo.core import Size
from evslomo.signal.images import resize

_FONT = cv2.FONT_HERSHEY_SIMPLEX


def as_rgb8(image: np.ndarray) -> np.ndarray:
    """Any grey or RGB frame as (H, W, 3) uint8."""
    image = (image >> 8).astype(np.uint8) if image.dtype == np.uint16 else image
    return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB) if image.ndim == 2 else image


def _strip(text: str, size: Size) -> np.ndarray:
    strip = np.full((*size.shape, 3), 24, np.uint8)
    (width, height), _ = cv2.getTextSize(text or " ", _FONT, 1, 1)
    margin = size.height // 4
    scale = min(0.55 * size.height / height, max(size.width - 2 * margin, 1) / width)
    origin = (margin, round((size.height + scale * height) / 2) - 1)
    cv2.putText(strip, text, origin, _FONT, scale, (235,) * 3, 1 + size.height // 40, cv2.LINE_AA)
    return strip


def side_by_side(
    images: Mapping[str, np.ndarray], caption: str = "", columns: int | None = None
) -> np.ndarray:
    """(H, W, 3) uint8: each image under its label, at the first one's size, over a caption.

    Images fill rows of `columns`, one row by default. No text covers a picture.
    """
    size = Size.of(next(iter(images.values())))
    line_px = 2 * max(10, size.height // 28)
    tiles = [
        np.vstack([_strip(label, Size(size.width, line_px)), resize(as_rgb8(image), size)])
        for label, image in images.items()
    ]
    columns = columns or len(tiles)
    tiles += [np.full_like(tiles[0], 24)] * (-len(tiles) % columns)
    rows = [np.hstack(tiles[n : n + columns]) for n in range(0, len(tiles), columns)]
    if caption:
        rows.append(_strip(caption, Size(columns * size.width, line_px)))
    return np.vstack(rows)
