"""The last step: warp and blend the key frames, in PyTorch to learn and fused for the CPU."""

import math
from typing import Any, Generic, NamedTuple, TypeVar

import cv2
import numpy as np
import torch
from torch import Tensor

from evslomo.core import Size
from evslomo.core.compiled import compiled
from evslomo.core.gap import Region
from evslomo.imaging.images import LUMA
from evslomo.models.layers import enlarge, warp

_BAND_PIXELS = 32_000  # so that a band stays in the cache

Array = TypeVar("Array", bound=Any)
"""A NumPy array or a tensor."""


class Fields(NamedTuple, Generic[Array]):
    """How to make a new frame from two key frames. Each is (channels, H, W), or a batch of those.

    They are at the working size; the flows may be at half of it, but count in its pixels.
    """

    to_first: Array  # x and y of the flow to the first key frame
    to_last: Array
    warped: Array  # the weights of the first and the last key frame, warped
    unmoved: Array  # and of both as they are
    damping: Array  # the share of the blend's luminance to take away
    residual: Array  # the luminance to add, 0 to 1
    greying: Array  # the share of the blend's colour to take away

    def brightened(self, gains: Array) -> "Fields[Array]":
        """For key frames that are to be multiplied by `gains` (..., 2, 1, 1)."""
        return self._replace(warped=self.warped * gains, unmoved=self.unmoved * gains)


def compose(first: Tensor, last: Tensor, fields: Fields[Tensor], origin: Tensor) -> Tensor:
    """A window of the new frame, whose corner is at `origin` in the key frames (N, C, H, W)."""
    flows = [
        origin + (flow if flow.shape == fields.warped.shape else enlarge(flow))
        for flow in (fields.to_first, fields.to_last)
    ]
    sources = [warp(first, flows[0], "bicubic"), warp(last, flows[1], "bicubic")]
    sources += [warp(key, origin.expand_as(flows[0]), "nearest") for key in (first, last)]
    weights = torch.cat([fields.warped, fields.unmoved], 1)
    blend = (torch.stack(sources, 1) * weights[:, :, None]).sum(1)
    luma = blend.new_tensor(LUMA if blend.shape[1] == 3 else [1]).view(-1, 1, 1)
    grey = (blend * luma).sum(1, keepdim=True)
    return (1 - fields.greying) * blend + (fields.greying - fields.damping) * grey + fields.residual


def compose_image(
    first: np.ndarray,
    last: np.ndarray,
    fields: Fields[np.ndarray],
    working: Size,
    window: Region | None = None,
    mode: int = cv2.INTER_CUBIC,
) -> np.ndarray:
    """`compose` for a whole frame, from and to 8 or 16-bit images of any size.

    `working` is the part of the fields that covers the view; the rest is padding. The work is done
    in bands of rows, so that nothing but the images is ever held at full size. Rows beyond a
    `window` of the working size stay as in the first key frame.
    """
    size = Size.of(first)
    across, down = size.width / working.width, size.height / working.height
    padded_height, padded_width = fields.warped.shape[1:]
    wide = Fields(*(_widened(field, across * padded_width / field.shape[2]) for field in fields))
    flow_rows = down * padded_height / fields.to_first.shape[1]
    luma = tuple(map(np.float32, LUMA if first.ndim == 3 else (1,)))
    white, out = np.float32(np.iinfo(first.dtype).max), first.copy()
    start, stop = (window.y, window.y + window.height) if window else (0, working.height)
    start, stop = int(start * down), min(math.ceil(stop * down), size.height)
    band = max(_BAND_PIXELS // size.width, 1)
    for top in range(start, stop, band):
        rows = slice(top, min(top + band, stop))
        sources = []
        for key, flow in ((first, wide.to_first), (last, wide.to_last)):
            x, y = _landings(flow, flow_rows, top, rows.stop, size.width, across, down)
            sources.append(cv2.remap(key, x, y, mode, borderMode=cv2.BORDER_REPLICATE))
        flat = tuple(
            np.require(image, None, ("C", "W")).reshape(len(image), -1)
            for image in (*sources, first[rows], last[rows])
        )
        _blend(flat, wide, down, top, luma, white, out[rows].reshape(len(flat[0]), -1))
    return out


def _widened(planes: np.ndarray, scale: float) -> np.ndarray:
    """(C, H, W) stretched along its rows."""
    if scale == 1:
        return np.ascontiguousarray(planes)
    rows = planes.reshape(-1, planes.shape[2])
    return cv2.resize(rows, None, fx=scale, fy=1).reshape(*planes.shape[:2], -1)


@compiled
def _row(plane: np.ndarray, stretch: float, row: int, out: np.ndarray) -> None:
    """One row of a plane that is stretched downwards."""
    y = max((row + 0.5) / stretch - 0.5, 0.0)
    share, above, below = np.float32(y % 1), plane[int(y)], plane[min(int(y) + 1, len(plane) - 1)]
    for x in range(len(out)):
        out[x] = above[x] + share * (below[x] - above[x])


@compiled
def _landings(
    flow: np.ndarray, stretch: float, top: int, bottom: int, width: int, across: float, down: float
) -> np.ndarray:
    """(2, rows, width): the x and y at which a band of the flow points."""
    points = np.empty((2, bottom - top, width), np.float32)
    for row in range(top, bottom):
        xs, ys = points[0, row - top], points[1, row - top]
        _row(flow[0], stretch, row, xs)
        _row(flow[1], stretch, row, ys)
        for x in range(width):
            xs[x] = xs[x] * np.float32(across) + np.float32(x)
            ys[x] = ys[x] * np.float32(down) + np.float32(row)
    return points


@compiled
def _blend(
    sources: tuple[np.ndarray, ...],
    fields: Fields[np.ndarray],
    stretch: float,
    top: int,
    luma: tuple[np.float32, ...],
    white: np.float32,
    out: np.ndarray,
) -> None:
    """Images come as flat rows. The length of `luma` fixes the channels, so this vectorises."""
    channels = len(luma)
    wa, wb, wc, wd, damping, residual, greying = np.empty((7, out.shape[1] // channels), np.float32)
    for row in range(len(out)):
        _row(fields.warped[0], stretch, top + row, wa)
        _row(fields.warped[1], stretch, top + row, wb)
        _row(fields.unmoved[0], stretch, top + row, wc)
        _row(fields.unmoved[1], stretch, top + row, wd)
        _row(fields.damping[0], stretch, top + row, damping)
        _row(fields.residual[0], stretch, top + row, residual)
        _row(fields.greying[0], stretch, top + row, greying)
        a, b, c, d, line = (
            sources[0][row],
            sources[1][row],
            sources[2][row],
            sources[3][row],
            out[row],
        )
        for i in range(len(wa)):
            grey = np.float32(0)
            for k in range(channels):
                j = channels * i + k
                grey += luma[k] * (wa[i] * a[j] + wb[i] * b[j] + wc[i] * c[j] + wd[i] * d[j])
            shift = (greying[i] - damping[i]) * grey + residual[i] * white + np.float32(0.5)
            for k in range(channels):
                j = channels * i + k
                value = wa[i] * a[j] + wb[i] * b[j] + wc[i] * c[j] + wd[i] * d[j]
                value = (np.float32(1) - greying[i]) * value + shift
                line[j] = np.int32(min(max(value, np.float32(0)), white))
