"""What the networks from the literature share: event tensors, tiles and training crops."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from evslomo.core import Clip, Contrast, Events, Frame, Gap, Size, Span
from evslomo.events.contrast import fit_contrast
from evslomo.events.voxels import voxel_grid
from evslomo.imaging.images import as_rgb8, resize
from evslomo.models.base import Losses, Model, Sample, to_tensor
from evslomo.models.papers import windows
from evslomo.models.precision import half_precision

UNIT_CONTRAST = 0.25
"""The change of log luminance that counts as 1 in an event tensor."""
VOXEL_LIMIT = 12.0
"""Keeps hot pixels within the range that the networks were trained on."""
_ENDS_SHARE = 0.1  # of the samples lack each outer key frame, as a recording's ends do
_ONE_LEVEL = 1 / 255  # Smaller errors are not worth learning.


def event_voxels(
    gap: Gap, span: Span, bins: int, size: Size, on: float = 1.0, off: float = -1.0
) -> Tensor:
    """`voxel_grid` resized to `size`, each event scaled by the sensor's contrast threshold.

    Equal motion then gives equal tensors on a sensitive sensor and on a dull one.
    """
    contrast = gap.contrast or Contrast()
    on, off = on * contrast.on / UNIT_CONTRAST, off * contrast.off / UNIT_CONTRAST
    if size != gap.grid and size.width <= gap.grid.width and size.height <= gap.grid.height:
        share = size.pixels / gap.grid.pixels
        events = _on_coarser_grid(gap.events.during(span), gap.grid, size)
        voxels = voxel_grid(events, span, bins, size, on * share, off * share)
    else:
        voxels = voxel_grid(gap.events, span, bins, gap.grid, on, off)
        if size != gap.grid:
            voxels = np.stack([resize(plane, size) for plane in voxels])
    return torch.from_numpy(voxels.clip(-VOXEL_LIMIT, VOXEL_LIMIT, out=voxels))


def _on_coarser_grid(events: Events, grid: Size, size: Size) -> Events:
    """Positions at which each event is shared among cells as its pixel's area is.

    That equals shrinking each plane of a voxel grid, without ever making the large planes.
    """

    def placed(positions: np.ndarray, scale: float) -> np.ndarray:
        start = positions.astype(np.float32) * np.float32(scale)
        cell = np.floor(start)
        return cell + np.maximum(start + scale - (cell + 1), 0) / scale

    x, y = placed(events.x, size.width / grid.width), placed(events.y, size.height / grid.height)
    return replace(events, x=x, y=y)


def split_at(gap: Gap, fraction: float) -> tuple[Span, Span]:
    """The parts of the gap before and after the target time."""
    time_us = gap.time_us(fraction)
    return Span(gap.first.time_us, time_us), Span(time_us, gap.last.time_us)


def reverse(voxels: Tensor) -> Tensor:
    """The (..., bins, H, W) voxels of the same motion played backwards."""
    return -voxels.flip(-3)


def stack_frames(frames: Sequence[Frame]) -> Tensor:
    return torch.stack([to_tensor(frame.image) for frame in frames])


def cross_fade(keys: Tensor, fraction: Tensor) -> Tensor:
    """Blend (N, 2, C, H, W) key frames at (N,) fractions."""
    return torch.lerp(keys[:, 0], keys[:, 1], fraction.view(-1, 1, 1, 1))


def calibrated(gap: Gap) -> Gap:
    return gap if gap.contrast else replace(gap, contrast=fit_contrast([gap]))


Inputs = Callable[[float], Sample]
"""From a fraction of a gap to the arguments of `forward`, without the batch axis."""


class Tiles(NamedTuple):
    gap: Gap
    inputs: list[tuple[windows.Window, Inputs]]


class TiledModel(Model):
    """A network whose `forward` takes the tensors of `inputs`, stacked, and returns frames.

    Frames are rendered one tile at a time, so that memory hardly depends on their size.
    """

    @dataclass(frozen=True)
    class Config:
        tile_px: int = 640
        """About the longest side that the network is run on at once."""
        psnr_weight: float = 0.0
        """Of `psnr_loss`, which is in none of the papers."""

    config: Config

    def inputs(self, gap: Gap) -> Inputs:
        raise NotImplementedError

    def prepare(self, gap: Gap) -> Tiles:
        gap, parts = calibrated(gap), windows.tiles(gap.size, self.config.tile_px)
        return Tiles(gap, [(window, self.inputs(windows.crop(gap, window))) for window in parts])

    def render(self, state: Tiles, fractions: Sequence[float]) -> Tensor:
        gap, device = state.gap, self.device
        channels = np.atleast_3d(gap.first.image).shape[2]
        frames = torch.zeros(len(fractions), channels, *gap.size.shape, device=device)
        for window, inputs in state.inputs:
            weights = frames.new_tensor(windows.tile_weights(window, gap.size))
            for n, fraction in enumerate(fractions):
                arguments = {name: x[None].to(device) for name, x in inputs(fraction).items()}
                with half_precision(device):
                    frames[n, :, window.rows, window.columns] += weights * self(**arguments)[0]
        if gap.mask is not None:
            # To these networks no events means no motion, which is untrue where none are seen.
            seen = frames.new_tensor(resize(gap.mask.astype(np.float32), gap.size))
            keys = stack_frames([gap.first, gap.last]).to(device)
            frames = cross_fade(keys[None], frames.new_tensor(fractions)).lerp(frames, seen)
        return frames.clamp_(0, 1)

    def study(self, clip: Clip) -> Clip:
        return Clip(calibrated(clip.gap).map_frames(_rgb), [_rgb(truth) for truth in clip.truths])

    def sample(self, studied: Clip, crop: int, rng: np.random.Generator) -> Sample:
        """`inputs` and the `truth`, at one time in a random window."""
        clip = windows.random_crop(studied, crop, rng)
        before, after = (
            frame if rng.random() > _ENDS_SHARE else None
            for frame in (clip.gap.before, clip.gap.after)
        )
        gap, truth = (
            replace(clip.gap, before=before, after=after),
            clip.truths[int(rng.integers(len(clip.truths)))],
        )
        return self.inputs(gap)(gap.fraction(truth.time_us)) | {"truth": to_tensor(truth.image)}

    def psnr_loss(self, made: Tensor, truth: Tensor) -> Losses:
        """The log of each sample's squared error: easy samples then count as they do in PSNR."""
        if not self.config.psnr_weight:
            return {}
        errors = (made - truth).square().flatten(1).mean(1)
        return {"psnr": self.config.psnr_weight * (errors + _ONE_LEVEL**2).log().mean()}


def _rgb(frame: Frame) -> Frame:
    return replace(frame, image=as_rgb8(frame.image))
