"""EFI-Net (Paikin, Ater, Shaul and Soloveichik, 2021, section 3). See docs/efi-net.md."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from evslomo.core import Clip, Gap, Size
from evslomo.imaging.flow import backward_warp, dis_flow, linear_flows
from evslomo.imaging.images import luminance
from evslomo.models.base import Batch, to_tensor
from evslomo.models.layers import UNet, conv, zero_conv
from evslomo.models.papers.cielab import to_lab, to_rgb
from evslomo.models.papers.efi_losses import (
    colour_loss,
    gradient_loss,
    intensity_loss,
    perceptual_loss,
    temporal_loss,
)
from evslomo.models.papers.tiled import (
    Inputs,
    TiledModel,
    cross_fade,
    event_voxels,
    split_at,
    stack_frames,
)

HEADROOM = 0.1
"""The sigmoid reaches this far past black and white, so that both have a finite logit."""
GAIN = 8.0
"""Brings differences between images to about the size of the other inputs."""
SHRINKS = (1, 1, 1, 2, 2, 4)
"""Ratios of frame size to event grid; each training batch draws one."""


def event_tensor(gap: Gap, fraction: float, bins: int, size: Size) -> Tensor:
    """Section 3.1.1: (4 * bins, H, W), ON then OFF, each before and then after the target."""
    return torch.cat(
        [
            event_voxels(gap, span, bins, size, on, off)
            for on, off in ((1, 0), (0, 1))
            for span in split_at(gap, fraction)
        ]
    )


def _shrink(images: Tensor, like: Tensor) -> Tensor:
    same = images.shape[-2:] == like.shape[-2:]
    return images if same else F.interpolate(images, like.shape[-2:], mode="area")


def _grow(images: Tensor, like: Tensor) -> Tensor:
    same = images.shape[-2:] == like.shape[-2:]
    return images if same else F.interpolate(images, like.shape[-2:], mode="bilinear")


def _logit(lightness: Tensor) -> Tensor:
    return ((lightness + HEADROOM) / (1 + 2 * HEADROOM)).logit(eps=0.01)


def _around(estimate: Tensor, keys: Tensor) -> Tensor:
    """An estimate and two key frames, as the estimate and how far each of them is from it."""
    return torch.cat([2 * estimate - 1, GAIN * (keys - estimate)], dim=1)


def _join(*features: Tensor) -> Tensor:
    return torch.cat([x.contiguous(memory_format=torch.channels_last) for x in features], dim=1)


class LightnessPhase(nn.Module):
    """A U-Net and a sigmoid. It moves an estimate, in logits, freely and between the key frames."""

    def __init__(self, inputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.unet, self.predict = UNet(inputs, widths), zero_conv(widths[0], 2)

    def forward(self, features: Tensor, estimate: Tensor, keys: Tensor) -> Tensor:
        free, along = self.predict(self.unet(features)).float().split(1, dim=1)
        logits = _logit(estimate) + free / 2 + along * _logit(keys).diff(dim=1)
        return logits.sigmoid() * (1 + 2 * HEADROOM) - HEADROOM


class ColourPhase(nn.Module):
    """A U-Net and a tanh. It moves the flow prior freely and towards each of its four sources."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.unet, self.predict = UNet(15, widths), zero_conv(widths[0], 6)

    def forward(self, lightness: Tensor, keys: Tensor, warped: Tensor, fraction: Tensor) -> Tensor:
        prior = cross_fade(warped[:, :, 1:], fraction)
        estimate = torch.cat([lightness, prior], dim=1)
        distances = torch.cat([keys, warped], dim=1) - estimate[:, None]
        features = _join(2 * estimate, 2 * GAIN * distances.flatten(1, 2))
        free, towards = self.predict(self.unet(features)).float().split([2, 4], dim=1)
        pull = (towards[:, :, None] * distances[:, :, 1:]).sum(1)
        return (prior.atanh() + free / GAIN + pull).tanh()


class EfiNet(TiledModel):
    """Lightness at the events' size, then at the frames' size, then colour."""

    @dataclass(frozen=True)
    class Config(TiledModel.Config):
        bins: int = 4
        header: int = 16
        """Channels that each header layer makes."""
        phase_1: Sequence[int] = (32, 48, 80, 128)
        """The U-Net's width at each level; likewise for the other phases."""
        phase_2: Sequence[int] = (32, 48, 80, 128)
        phase_3: Sequence[int] = (16, 32, 48)
        targets: int = 2
        """The most target times per pair of key frames in training; at least 2 are drawn."""
        warm_up: float = 0.1
        """The share of a run before Phase III joins."""
        perceptual_weight: float = 0.0
        intensity_weight: float = 1.0
        gradient_weight: float = 0.01
        temporal_weight: float = 0.25
        colour_weight: float = 2.0
        backbone: str = "timm/vgg19.tv_in1k"
        """A Hugging Face model or a .safetensors file, for the perceptual loss."""

    config: Config

    def __init__(self, config: Config | None = None) -> None:
        super().__init__(config)
        config = self.config
        self.event_header = conv(4 * config.bins, config.header)
        self.frame_header = conv(3, config.header)
        self.phase_1 = LightnessPhase(2 * config.header, config.phase_1)
        self.phase_2 = LightnessPhase(3 + config.header, config.phase_2)
        self.phase_3 = ColourPhase(config.phase_3)

    def inputs(self, gap: Gap) -> Inputs:
        keys, images = stack_frames([gap.first, gap.last]), (gap.first.image, gap.last.image)
        first, last = map(luminance, images)
        flows = (dis_flow(first, last), dis_flow(last, first)) if keys.shape[1] == 3 else None

        def at(fraction: float) -> Batch:
            warped = map(backward_warp, images, linear_flows(*flows, fraction)) if flows else images
            return {
                "keys": keys,
                "events": event_tensor(gap, fraction, self.config.bins, gap.shared_size),
                "warped": torch.stack([to_tensor(image) for image in warped]),
                "fraction": torch.tensor(float(fraction)),
            }

        return at

    def lightness(self, keys: Tensor, events: Tensor, fraction: Tensor) -> tuple[Tensor, Tensor]:
        """Phases I and II: L at the events' size and at full size, from (N, 2, H, W) key L."""
        fade = cross_fade(keys[:, :, None], fraction)
        small_keys, small_fade = _shrink(keys, events), _shrink(fade, events)
        event_features = self.event_header(_join(events))
        frame_features = self.frame_header(_join(_around(small_fade, small_keys)))
        small = self.phase_1(_join(frame_features, event_features), small_fade, small_keys)

        estimate = fade + _grow(small - small_fade, keys)
        features = _join(_around(estimate, keys), _grow(event_features, keys))
        return small, self.phase_2(features, estimate, keys)

    def forward(self, keys: Tensor, events: Tensor, warped: Tensor, fraction: Tensor) -> Tensor:
        """The (N, C, H, W) frames at (N,) fractions. Grey frames skip Phase III.

        `keys` is (N, 2, C, H, W), grey or RGB; `warped` is the same frames moved to the target by
        optical flow; `events` is (N, 4 * bins, h, w), of any size.
        """
        lab = to_lab(keys)
        _, lightness = self.lightness(lab[:, :, 0], events, fraction)
        if keys.shape[2] == 1:
            return to_rgb(F.pad(lightness, (0, 0, 0, 0, 0, 2)))[:, :1]
        colour = self.phase_3(lightness, lab, to_lab(warped), fraction)
        return to_rgb(torch.cat([lightness, colour], dim=1))

    def sample(self, studied: Clip, crop: int, rng: np.random.Generator) -> Batch:
        """Each tensor has a first axis of target times; events are at the size of the crop."""
        count = int(rng.integers(2, max(self.config.targets, 2) + 1))
        targets = self.targets(studied, crop, max(self.config.targets, 2), rng)
        for target in targets:
            target["events"] = _grow(target["events"][None], target["truth"])[0]
        stacked = {name: torch.stack([target[name] for target in targets]) for name in targets[0]}
        kept = torch.from_numpy(rng.permutation(len(targets)) < count)
        return {**stacked, "kept": kept, "shrink": torch.tensor(rng.choice(SHRINKS))}

    def losses(self, batch: Batch, progress: float) -> Batch:
        """Equation 7. The first sample's draws of `kept` and `shrink` hold for the whole batch."""
        config, count, kept = self.config, len(batch["kept"]), batch["kept"][0]
        keys, events, warped, fraction, truth = (
            batch[name][:, kept].flatten(0, 1)
            for name in ("keys", "events", "warped", "fraction", "truth")
        )
        keys, warped, truth = to_lab(keys), to_lab(warped), to_lab(truth)
        events = F.avg_pool2d(events, int(batch["shrink"][0]), ceil_mode=True)
        small, full = self.lightness(keys[:, :, 0], events, fraction)
        colour = self.phase_3(full.detach(), keys, warped, fraction)
        # Zero rather than absent in the warm-up: distributed training needs every gradient.
        colour_weight = config.colour_weight * (progress >= config.warm_up)
        terms = {"colour": colour_weight * colour_loss(colour, truth[:, 1:])}
        for phase, made in (("1", small), ("2", full)):
            true = _shrink(truth[:, :1], made)
            sequences = made.unflatten(0, (count, -1)), true.unflatten(0, (count, -1))
            terms |= {
                f"intensity_{phase}": config.intensity_weight * intensity_loss(made, true),
                f"gradient_{phase}": config.gradient_weight * gradient_loss(made),
                f"temporal_{phase}": config.temporal_weight * temporal_loss(*sequences),
            }
            if config.perceptual_weight:
                perceptual = perceptual_loss(made, true, config.backbone)
                terms[f"perceptual_{phase}"] = config.perceptual_weight * perceptual
        return terms
