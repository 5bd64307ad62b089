"""EFI-Net (Paikin, Ater, Shaul and Soloveichik, 2021, section 3). See docs/efi-net.md."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.data import default_collate

from evslomo.core import Clip, Gap, Size
from evslomo.imaging.flow import backward_warp, dis_flow, linear_flows
from evslomo.imaging.images import luminance
from evslomo.models.base import Batch, Losses, Sample, to_tensor
from evslomo.models.layers import UNet, conv, zero_conv
from evslomo.models.papers import windows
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
from evslomo.models.vgg import VGG19

HEADROOM = 0.1
"""The sigmoid reaches this far past black and white, so that both have a finite logit."""
GAIN = 8.0
"""Brings differences between images to about the size of the other inputs."""
_COLOUR_SOURCES = 4  # the two key frames, as they are and as flow moves them


@dataclass(frozen=True, eq=False, kw_only=True)
class Studied(Clip):
    prior_flows: np.ndarray
    """(truths, 2, H, W, 2): optical flow from each true frame's time to the two key frames."""


def _flows_between(gap: Gap) -> tuple[np.ndarray, np.ndarray]:
    first, last = luminance(gap.first.image), luminance(gap.last.image)
    return dis_flow(first, last), dis_flow(last, first)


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
        self.unet = UNet(3 * (1 + _COLOUR_SOURCES), widths)  # Lab: the estimate and each source
        self.predict = zero_conv(widths[0], 2 + _COLOUR_SOURCES)

    def forward(self, lightness: Tensor, keys: Tensor, warped: Tensor, fraction: Tensor) -> Tensor:
        prior = cross_fade(warped[:, :, 1:], fraction)
        estimate = torch.cat([lightness, prior], dim=1)
        distances = torch.cat([keys, warped], dim=1) - estimate[:, None]
        features = _join(2 * estimate, 2 * GAIN * distances.flatten(1, 2))
        free, towards = self.predict(self.unet(features)).float().split([2, _COLOUR_SOURCES], dim=1)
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
        shrinks: Sequence[int] = (1, 1, 1, 2, 2, 4)
        """Ratios of frame size to event grid; each training batch draws one."""
        warm_up: float = 0.1
        """The share of a run before Phase III joins."""
        perceptual_weight: float = 0.0
        perceptual_stride: int = 1
        """The perceptual loss takes every so many images of a batch, as VGG is costly."""
        intensity_weight: float = 1.0
        gradient_weight: float = 0.01
        temporal_weight: float = 0.25
        colour_weight: float = 2.0
        backbone: str = VGG19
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
        flows = _flows_between(gap) if gap.first.image.ndim == 3 else None
        return lambda at: self._inputs(gap, at, linear_flows(*flows, at) if flows else None)

    def _inputs(self, gap: Gap, fraction: float, flows: Sequence[np.ndarray] | None) -> Sample:
        """`flows` lead from the target to the two key frames. Grey frames need none."""
        images = gap.first.image, gap.last.image
        warped = images if flows is None else map(backward_warp, images, flows)
        return {
            "keys": stack_frames([gap.first, gap.last]),
            "events": event_tensor(gap, fraction, self.config.bins, gap.shared_size),
            "warped": torch.stack([to_tensor(image) for image in warped]),
            "fraction": torch.tensor(float(fraction)),
        }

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

    def study(self, clip: Clip) -> Studied:
        """The prior's flows are found once, and on the whole clip, which shows more than a crop."""
        clip = super().study(clip)
        between = _flows_between(clip.gap)
        fractions = [clip.gap.fraction(truth.time_us) for truth in clip.truths]
        flows = [linear_flows(*between, fraction) for fraction in fractions]
        return Studied(clip.gap, clip.truths, prior_flows=np.array(flows, np.float16))

    def sample(self, studied: Studied, crop: int, rng: np.random.Generator) -> Sample:  # type: ignore[override]
        """Each tensor has a first axis of rising target times; events are at the crop's size."""
        most, truths = max(self.config.targets, 2), studied.truths
        window = windows.random_window(studied, crop, rng)
        gap, targets = windows.crop(studied.gap, window), []
        for n in np.sort(rng.choice(len(truths), most, replace=most > len(truths))):
            flows = [flow[window].astype(np.float32) for flow in studied.prior_flows[n]]
            target = self._inputs(gap, gap.fraction(truths[n].time_us), flows)
            truth = to_tensor(truths[n].image[window])
            events = _grow(target["events"][None], truth)[0]
            targets.append(target | {"events": events, "truth": truth})
        kept = torch.from_numpy(rng.permutation(most) < rng.integers(2, most + 1))
        shrink = torch.tensor(rng.choice(self.config.shrinks))
        return default_collate(targets) | {"kept": kept, "shrink": shrink}

    def losses(self, batch: Batch, progress: float) -> Losses:
        """Equation 7. The first sample's draws of `kept` and `shrink` hold for the whole batch."""
        config, count, kept = self.config, len(batch["kept"]), batch["kept"][0]
        keys, events, warped, fraction, rgb = (
            batch[name][:, kept].flatten(0, 1)
            for name in ("keys", "events", "warped", "fraction", "truth")
        )
        keys, warped, truth = to_lab(keys), to_lab(warped), to_lab(rgb)
        events = F.avg_pool2d(events, int(batch["shrink"][0]), ceil_mode=True)
        small, full = self.lightness(keys[:, :, 0], events, fraction)
        colour = self.phase_3(full.detach(), keys, warped, fraction)
        # Zero rather than absent in the warm-up: distributed training needs every gradient.
        joined = progress >= config.warm_up
        terms = {"colour": joined * config.colour_weight * colour_loss(colour, truth[:, 1:])}
        for phase, made in (("1", small), ("2", full)):
            true = _shrink(truth[:, :1], made)
            sequences = made.unflatten(0, (count, -1)), true.unflatten(0, (count, -1))
            terms |= {
                f"intensity_{phase}": config.intensity_weight * intensity_loss(made, true),
                f"gradient_{phase}": config.gradient_weight * gradient_loss(made),
                f"temporal_{phase}": config.temporal_weight * temporal_loss(*sequences),
            }
            if config.perceptual_weight:
                some = slice(None, None, config.perceptual_stride)
                perceptual = perceptual_loss(made[some], true[some], config.backbone)
                terms[f"perceptual_{phase}"] = config.perceptual_weight * perceptual
        if config.psnr_weight:
            lab = torch.cat([full, colour if joined else colour.detach()], dim=1)
            terms |= self.psnr_loss(to_rgb(lab), rgb)
        return terms
