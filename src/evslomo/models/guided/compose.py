"""The last step: warp and blend the key frames at full size, in PyTorch and fused for the CPU."""

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from evslomo.core import Size
from evslomo.core.compiled import compiled
from evslomo.models.layers import warp
from evslomo.signal.flow import follow, resize_flow
from evslomo.signal.images import resize

_LUMA = (0.299, 0.587, 0.114)


def compose(first: Tensor, last: Tensor, fields: Tensor, origin: Tensor | None = None) -> Tensor:
    """The new frame from key frames (N, 1 or 3, H, W) and `fields` (N, 10, h, w).

    The fields are two flows, four weights, damping and residual, as `Fields` describes. They
    are stretched over the key frames or, given an `origin`, cover a window that starts there.
    """
    if origin is None:
        (height, width), (h, w) = first.shape[-2:], fields.shape[-2:]
        stretch = fields.new_tensor([width / w, height / h] * 2 + [1] * 6).view(-1, 1, 1)
        fields = F.interpolate(fields * stretch, (height, width), mode="bilinear")
        unmoved, origin = [first, last], fields.new_zeros(())
    else:
        unmoved = list(
            warp(torch.cat([first, last], 1), origin.expand_as(fields[:, :2]), "nearest").chunk(
                2, 1
            )
        )
    back, on, weights, damping, residual = fields.split([2, 2, 4, 1, 1], 1)
    moved = [warp(first, back + origin, "bicubic"), warp(last, on + origin, "bicubic")]
    mixture = (torch.stack(moved + unmoved, 1) * weights[:, :, None]).sum(1)
    luma = mixture.new_tensor(_LUMA if mixture.shape[1] == 3 else [1]).view(-1, 1, 1)
    return mixture + residual - damping * (mixture * luma).sum(1, keepdim=True)


def compose_image(first: np.ndarray, last: np.ndarray, fields: np.ndarray) -> np.ndarray:
    """`compose` for one frame, from and to 8 or 16-bit images."""
    size = Size.of(first)
    moved = [
        follow(key, resize_flow(cv2.merge(list(flow)), size), cv2.INTER_CUBIC)
        for key, flow in ((first, fields[:2]), (last, fields[2:4]))
    ]
    weights = [resize(plane, size) for plane in fields[4:]]
    out = np.empty(first.shape, first.dtype)
    luma = _LUMA if first.ndim == 3 else (1.0,)
    top = np.float32(np.iinfo(first.dtype).max)
    _blend(
        tuple(image.ravel() for image in (*moved, first, last)),
        tuple(plane.ravel() for plane in weights),
        tuple(map(np.float32, luma)),
        top,
        out.ravel(),
    )
    return out


@compiled
def _blend(
    images: tuple[np.ndarray, ...],
    planes: tuple[np.ndarray, ...],
    luma: tuple[np.float32, ...],
    top: np.float32,
    out: np.ndarray,
) -> None:
    """Flat arrays. The length of `luma` fixes the channels at compile time, so this vectorises."""
    (a, b, c, d), (wa, wb, wc, wd, damping, residual) = images, planes
    for i in range(len(wa)):
        shift = residual[i] * top + np.float32(0.5)
        for k in range(len(luma)):
            j = len(luma) * i + k
            shift -= (
                damping[i] * luma[k] * (wa[i] * a[j] + wb[i] * b[j] + wc[i] * c[j] + wd[i] * d[j])
            )
        for k in range(len(luma)):
            j = len(luma) * i + k
            value = wa[i] * a[j] + wb[i] * b[j] + wc[i] * c[j] + wd[i] * d[j] + shift
            out[j] = np.int32(min(max(value, np.float32(0)), top))
