"""The last step: warp and blend the key frames at full size, in PyTorch and fused for the CPU."""

from typing import TypeVar

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from evslomo.core import Size
from evslomo.core.compiled import compiled
from evslomo.models.layers import warp

_LUMA = (0.299, 0.587, 0.114)
_BAND_ROWS = 32

Planar = TypeVar("Planar", np.ndarray, Tensor)


def gained(fields: Planar, gains: Planar) -> Planar:
    """Fields (..., 11, H, W), changed in place to brighten the key frames by (..., 2, 1, 1)."""
    fields[..., 4:6, :, :] *= gains
    fields[..., 6:8, :, :] *= gains
    return fields


def compose(first: Tensor, last: Tensor, fields: Tensor, origin: Tensor | None = None) -> Tensor:
    """The new frame from key frames (N, 1 or 3, H, W) and `fields` (N, 11, h, w).

    The fields are two flows, four weights, damping, residual and greying, as `Fields` describes.
    They are stretched over the key frames or, given an `origin`, cover a window that starts there.
    """
    if origin is None:
        (height, width), (h, w) = first.shape[-2:], fields.shape[-2:]
        stretch = fields.new_tensor([width / w, height / h] * 2 + [1] * 7).view(-1, 1, 1)
        fields = F.interpolate(fields * stretch, (height, width), mode="bilinear")
        unmoved, origin = [first, last], fields.new_zeros(())
    else:
        unmoved = list(
            warp(torch.cat([first, last], 1), origin.expand_as(fields[:, :2]), "nearest").chunk(
                2, 1
            )
        )
    back, on, weights, damping, residual, greying = fields.split([2, 2, 4, 1, 1, 1], 1)
    moved = [warp(first, back + origin, "bicubic"), warp(last, on + origin, "bicubic")]
    mixture = (torch.stack(moved + unmoved, 1) * weights[:, :, None]).sum(1)
    luma = mixture.new_tensor(_LUMA if mixture.shape[1] == 3 else [1]).view(-1, 1, 1)
    grey = (mixture * luma).sum(1, keepdim=True)
    return (1 - greying) * mixture + (greying - damping) * grey + residual


def compose_image(first: np.ndarray, last: np.ndarray, fields: np.ndarray) -> np.ndarray:
    """`compose` for one frame, from and to 8 or 16-bit images.

    It works in bands of rows, so that nothing but the images is ever held at full size.
    """
    size, (_, h, w) = Size.of(first), fields.shape
    wide = cv2.resize(fields.reshape(-1, w), (size.width, len(fields) * h)).reshape(
        -1, h, size.width
    )
    luma = tuple(map(np.float32, _LUMA if first.ndim == 3 else (1,)))
    white, out = np.float32(np.iinfo(first.dtype).max), np.empty(first.shape, first.dtype)
    for top in range(0, size.height, _BAND_ROWS):
        rows = slice(top, top + _BAND_ROWS)
        band = _band(wide, top, len(out[rows]), size.width / w, size.height / h)
        moved = [
            cv2.remap(key, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
            for key, (x, y) in ((first, band[:2]), (last, band[2:4]))
        ]
        images = tuple(
            np.require(i, None, ("C", "W")).ravel() for i in (*moved, first[rows], last[rows])
        )
        _blend(images, band[4:].reshape(7, -1), luma, white, out[rows].ravel())
    return out


@compiled
def _band(wide: np.ndarray, top: int, rows: int, across: float, down: float) -> np.ndarray:
    """Rows of the fields, stretched downwards, with each flow as the point where it lands."""
    count, height, width = wide.shape
    band = np.empty((count, rows, width), np.float32)
    for row in range(rows):
        y = max((top + row + 0.5) / down - 0.5, 0.0)
        share, above, below = np.float32(y % 1), int(y), min(int(y) + 1, height - 1)
        for n in range(count):
            scale, start, slope = 1.0, 0.0, 0.0
            if n < 4:
                scale, start, slope = (down, top + row, 0.0) if n % 2 else (across, 0.0, 1.0)
            a, b, line = wide[n, above], wide[n, below], band[n, row]
            for x in range(width):
                line[x] = (a[x] + share * (b[x] - a[x])) * scale + start + slope * x
    return band


@compiled
def _blend(
    images: tuple[np.ndarray, ...],
    planes: np.ndarray,
    luma: tuple[np.float32, ...],
    white: np.float32,
    out: np.ndarray,
) -> None:
    """Flat arrays. The length of `luma` fixes the channels at compile time, so this vectorises."""
    (a, b, c, d), damping, residual, greying = images, planes[4], planes[5], planes[6]
    wa, wb, wc, wd = planes[0], planes[1], planes[2], planes[3]
    for i in range(len(wa)):
        grey = np.float32(0)
        for k in range(len(luma)):
            j = len(luma) * i + k
            grey += luma[k] * (wa[i] * a[j] + wb[i] * b[j] + wc[i] * c[j] + wd[i] * d[j])
        shift = (greying[i] - damping[i]) * grey + residual[i] * white + np.float32(0.5)
        for k in range(len(luma)):
            j = len(luma) * i + k
            value = wa[i] * a[j] + wb[i] * b[j] + wc[i] * c[j] + wd[i] * d[j]
            value = (np.float32(1) - greying[i]) * value + shift
            out[j] = np.int32(min(max(value, np.float32(0)), white))
