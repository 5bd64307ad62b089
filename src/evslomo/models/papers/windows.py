"""Parts of a gap: crops to train on, and overlapping tiles that join without a seam."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from evslomo.core import Clip, Events, Frame, Gap, InputError, Size

MARGIN_PX = 32
"""The border of a tile that is thrown away, since the network saw too little around it."""
BLEND_PX = 32
"""The band in which one tile fades into the next."""
STRIDE_PX = 32
"""Tiles start at multiples of this, so that all of them pool the same groups of pixels."""
OVERLAP_PX = 2 * MARGIN_PX + BLEND_PX
_CANDIDATES = 3  # for a training crop; more would show too little that stands still


class Window(NamedTuple):
    """Indexes the first two axes of an image."""

    rows: slice
    columns: slice


def crop_frame(frame: Frame, window: Window) -> Frame:
    return replace(frame, image=np.ascontiguousarray(frame.image[window]))


def crop(gap: Gap, window: Window) -> Gap:
    """The gap as seen through a window on its frames, without its mask."""
    cut = gap.map_frames(lambda frame: crop_frame(frame, window))
    x, width = _crop_axis(gap.events.x, window.columns, gap.grid.width / gap.size.width)
    y, height = _crop_axis(gap.events.y, window.rows, gap.grid.height / gap.size.height)
    grid = Size(width, height)
    events = Events(x, y, gap.events.t, gap.events.p).inside(grid)
    return replace(cut, events=events, grid=grid, mask=None)


def random_crop(clip: Clip, side_px: int, rng: np.random.Generator) -> Clip:
    """A `random_window` of a clip's frames, events and true frames."""
    window = random_window(clip, side_px, rng)
    return Clip(crop(clip.gap, window), [crop_frame(truth, window) for truth in clip.truths])


def random_window(clip: Clip, side_px: int, rng: np.random.Generator) -> Window:
    """Of a few random squares, the one in which most changes. Many would miss a small subject."""
    size, first, middle = clip.gap.size, clip.gap.first.image, clip.truths[len(clip.truths) // 2]
    if side_px > min(size):
        raise InputError(
            f"Frames of {size} are too small for training crops of {side_px} pixels.",
            "Choose a smaller crop.",
        )
    corners = rng.integers(np.array(size.shape) - side_px + 1, size=(_CANDIDATES, 2)).tolist()
    squares = [Window(*(slice(at, at + side_px) for at in corner)) for corner in corners]
    return max(squares, key=lambda square: cv2.norm(first[square], middle.image[square]))


def _crop_axis(positions: np.ndarray, part: slice, density: float) -> tuple[np.ndarray, int]:
    """Event positions on a whole number of cells that cover `part` exactly, and that number."""
    extent = (part.stop - part.start) * density
    cells = max(1, round(extent))
    return (positions + np.float32(0.5 - part.start * density)) * (cells / extent) - 0.5, cells


def tiles(size: Size, tile_px: int) -> list[Window]:
    """The fewest overlapping windows of at most about `tile_px` a side that cover the frame."""
    return [
        Window(rows, columns)
        for rows in _cut(size.height, tile_px)
        for columns in _cut(size.width, tile_px)
    ]


def _cut(length: int, tile_px: int) -> list[slice]:
    inner = max(length - OVERLAP_PX, 1)
    count = -(-inner // max(tile_px - OVERLAP_PX, STRIDE_PX))
    step = -(-inner // (count * STRIDE_PX)) * STRIDE_PX
    return [slice(at, min(at + step + OVERLAP_PX, length)) for at in range(0, inner, step)]


def tile_weights(window: Window, size: Size) -> np.ndarray:
    """(H, W) float32 weights of one of `tiles`; those of all tiles sum to 1 at every pixel."""
    return np.outer(_ramps(window.rows, size.height), _ramps(window.columns, size.width))


def _ramps(part: slice, length: int) -> np.ndarray:
    inward = np.arange(part.stop - part.start, dtype=np.float32) + 0.5
    rise = np.clip((inward - MARGIN_PX) / BLEND_PX, 0, 1)
    opening = rise if part.start > 0 else np.ones_like(rise)
    return opening - (1 - rise[::-1]) * (part.stop < length)
