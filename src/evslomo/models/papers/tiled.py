"""What the networks from the literature share: event tensors, tiles and training crops."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from evslomo.core import Clip, Contrast, Frame, Gap, InputError, Size, Span
from evslomo.events.contrast import fit_contrast
from evslomo.events.voxels import voxel_grid
from evslomo.imaging.images import as_rgb8, resize
from evslomo.models.base import Batch, Model, to_tensor
from evslomo.models.papers import windows
from evslomo.models.precision import half_precision

UNIT_CONTRAST = 0.25
"""The change of log luminance that counts as 1 in an event tensor."""
VOXEL_LIMIT = 12.0
"""Keeps hot pixels within the range that the networks were trained on."""


def event_voxels(
    gap: Gap, span: Span, bins: int, size: Size, on: float = 1.0, off: float = -1.0
) -> Tensor:
    """`voxel_grid` resized to `size`, each event scaled by the sensor's contrast threshold.

    Equal motion then gives equal tensors on a sensitive sensor and on a dull one.
    """
    contrast = gap.contrast or Contrast()
    on, off = on * contrast.on / UNIT_CONTRAST, off * contrast.off / UNIT_CONTRAST
    voxels = voxel_grid(gap.events, span, bins, gap.grid, on, off)
    if size != gap.grid:
        voxels = np.stack([resize(plane, size) for plane in voxels])
    return torch.from_numpy(voxels.clip(-VOXEL_LIMIT, VOXEL_LIMIT, out=voxels))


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


Inputs = Callable[[float], Batch]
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
        return Clip(calibrated(clip.gap), clip.truths)

    def sample(self, studied: Clip, crop: int, rng: np.random.Generator) -> Batch:
        [sample] = self.targets(studied, crop, 1, rng)
        return sample

    def targets(self, clip: Clip, crop: int, count: int, rng: np.random.Generator) -> list[Batch]:
        """`inputs` and `truth` at `count` rising times, all in one random window and in RGB."""
        if crop > min(clip.gap.size):
            raise InputError(
                f"Frames of {clip.gap.size} are too small for training crops of {crop} pixels.",
                "Choose a smaller crop.",
            )
        corner = rng.integers(np.array(clip.gap.size.shape) - crop + 1).tolist()
        window = windows.Window(*(slice(at, at + crop) for at in corner))
        gap = windows.crop(clip.gap, window)
        before, after = (frame if rng.random() > 0.1 else None for frame in (gap.before, gap.after))
        gap = replace(gap, before=before, after=after).map_frames(_rgb)
        chosen = np.sort(rng.choice(len(clip.truths), count, replace=count > len(clip.truths)))
        truths = [_rgb(windows.crop_frame(clip.truths[n], window)) for n in chosen]
        inputs = self.inputs(gap)
        return [inputs(gap.fraction(t.time_us)) | {"truth": to_tensor(t.image)} for t in truths]


def _rgb(frame: Frame) -> Frame:
    return replace(frame, image=as_rgb8(frame.image))
