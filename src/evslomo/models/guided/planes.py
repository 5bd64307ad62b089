"""Steps on stacks of float32 planes (N, C, H, W) at which torch is slow on a CPU.

There, OpenCV or Numba takes them when no gradient is needed.
"""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from evslomo.core.compiled import compiled
from evslomo.models.layers import enlarge, sample, sampling_grid


def _plain(planes: Tensor) -> bool:
    return planes.is_cpu and not planes.requires_grad


def _each(planes: Tensor, shape: tuple[int, int], fill: Callable[..., object]) -> Tensor:
    """New planes of `shape`, each made by `fill(plane, dst=new_plane)`."""
    made = planes.new_empty(*planes.shape[:2], *shape)
    for sources, targets in zip(planes.numpy(), made.numpy(), strict=True):
        for source, target in zip(sources, targets, strict=True):
            fill(source, dst=target)
    return made


def _resized(planes: Tensor, height: int, width: int) -> Tensor:
    return _each(
        planes, (height, width), lambda plane, dst: cv2.resize(plane, (width, height), dst)
    )


def shrink(planes: Tensor) -> Tensor:
    """The mean of each 2x2 block."""
    if _plain(planes):
        return _resized(planes, planes.shape[2] // 2, planes.shape[3] // 2)
    rows = planes[..., ::2, :] + planes[..., 1::2, :]
    return (rows[..., ::2] + rows[..., 1::2]) * 0.25


def grow(planes: Tensor) -> Tensor:
    """At twice the size."""
    if _plain(planes):
        return _resized(planes, planes.shape[2] * 2, planes.shape[3] * 2)
    return enlarge(planes)


def box(planes: Tensor, side: int) -> Tensor:
    """The mean over a window; what lies outside the picture counts as zero."""
    if _plain(planes):
        mean = partial(cv2.blur, ksize=(side, side), borderType=cv2.BORDER_CONSTANT)
        return _each(planes, (planes.shape[2], planes.shape[3]), mean)
    padded = F.pad(planes, [side // 2] * 4)
    return padded.unfold(2, side, 1).mean(-1).unfold(3, planes.shape[3], 1).mean(3)


def transposed(runs: Tensor) -> Tensor:
    """(N, A, B, length) as contiguous (N, B, A, length). The length is four at most."""
    if not _plain(runs):
        return runs.transpose(1, 2).contiguous()
    swapped = runs.new_empty(runs.transpose(1, 2).shape)
    images = (each.contiguous().view(torch.uint8).numpy() for each in (runs, swapped))
    for image, target in zip(*images, strict=True):  # A run's bytes are a pixel's channels.
        cv2.transpose(image, target)
    return swapped


def warp_inside(images: Tensor, flows: Tensor) -> tuple[Tensor, Tensor]:
    """Images (N, 1, any, any) where flows (N, 2, H, W) point, and 1 where that is within them."""
    if not _plain(flows):
        points = sampling_grid(flows, images.shape)
        reach = torch.maximum(points[..., 0].abs(), points[..., 1].abs())
        return sample(images, points), reach.lt_(1)[:, None]
    moved, inside = flows.new_empty(2, len(flows), 1, *flows.shape[2:])
    for arrays in zip(images[:, 0], flows, moved[:, 0], inside[:, 0], strict=True):
        _warp(*(each.contiguous().numpy() for each in arrays))
    return moved, inside


@compiled
def _warp(image: np.ndarray, flow: np.ndarray, moved: np.ndarray, inside: np.ndarray) -> None:
    (height, width), pixels = image.shape, image.ravel()
    zero, half, right, bottom = np.array([0, 0.5, width - 1, height - 1], np.float32)
    # Two loops for each row: the first vectorises, and the second only looks pixels up.
    corners, shares = np.empty((3, moved.shape[1]), np.uint32), np.empty((2, moved.shape[1]), "f4")
    for row in range(len(moved)):
        for n in range(moved.shape[1]):
            x, y = flow[0, row, n] + np.float32(n), flow[1, row, n] + np.float32(row)
            inside[row, n] = (x > -half) & (x < right + half) & (y > -half) & (y < bottom + half)
            x, y = min(x if x > zero else zero, right), min(y if y > zero else zero, bottom)
            left, top = np.int32(x), np.int32(y)
            shares[0, n], shares[1, n] = x - np.float32(left), y - np.float32(top)
            corners[0, n], corners[1, n] = top * width + left, x < right
            corners[2, n] = width * (y < bottom)
        for n in range(moved.shape[1]):
            at, across, down = corners[0, n], corners[1, n], corners[2, n]
            upper = pixels[at] + shares[0, n] * (pixels[at + across] - pixels[at])
            at += down
            lower = pixels[at] + shares[0, n] * (pixels[at + across] - pixels[at])
            moved[row, n] = upper + shares[1, n] * (lower - upper)
