"""Time Lens (Tulyakov et al.), written from Kilic's thesis, section 4.3, alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from evslomo.core import Gap, InputError
from evslomo.models.base import Batch, Losses, Sample
from evslomo.models.layers import UNet, warp, zero_conv
from evslomo.models.papers.tiled import (
    Inputs,
    TiledModel,
    cross_fade,
    event_voxels,
    reverse,
    split_at,
    stack_frames,
)

STAGES = ("warping", "synthesis", "refinement", "averaging")
FLOW_GAIN = 4.0
"""Pixels for each unit that the warping module puts out."""
RGB, FLOW = 3, 2
"""Channels."""


def _module(inputs: int, outputs: int, widths: Sequence[int]) -> nn.Sequential:
    return nn.Sequential(UNet(inputs, widths), zero_conv(widths[0], outputs))


def _warp_both(images: Tensor, flows: Tensor) -> Tensor:
    """(N, 2, C, H, W) images, each along its own of the two flows in (N, 4, H, W)."""
    return warp(images.flatten(0, 1), flows.reshape(-1, 2, *flows.shape[2:])).view_as(images)


class TimeLens(TiledModel):
    """Warps by flow from events, synthesises directly, refines the warps, and blends the three."""

    @dataclass(frozen=True)
    class Config(TiledModel.Config):
        bins: int = 5
        widths: Sequence[int] = (24, 32, 48, 64)
        """Of the levels of each module's U-Net."""
        stage: str = "averaging"
        """The module whose frame `forward` returns: one of `STAGES`."""

    config: Config

    def __init__(self, config: Config | None = None) -> None:
        super().__init__(config)
        bins, widths = self.config.bins, self.config.widths
        if self.config.stage not in STAGES:
            raise InputError(
                f"Time Lens has no stage {self.config.stage!r}.",
                f"Choose from {', '.join(STAGES)}.",
            )
        self.warping = _module(bins, FLOW, widths)
        self.synthesis = _module(2 * RGB + 2 * bins, RGB, widths)
        self.refinement = _module(3 * RGB, 2 * FLOW, widths)
        self.averaging = _module(3 * RGB + 2 * FLOW + 1, 3, widths)  # one logit a candidate

    def inputs(self, gap: Gap) -> Inputs:
        keys = stack_frames([gap.first, gap.last])

        def at(fraction: float) -> Sample:
            spans = split_at(gap, fraction)
            events = torch.stack([event_voxels(gap, s, self.config.bins, gap.size) for s in spans])
            return {"keys": keys, "events": events, "fraction": torch.tensor(float(fraction))}

        return at

    def stages(self, keys: Tensor, events: Tensor, fraction: Tensor) -> dict[str, Tensor]:
        """The RGB frame of each module, by its name in `STAGES`, as in table 4.2."""
        keys = keys.expand(-1, -1, 3, -1, -1).contiguous()
        outward = torch.stack([reverse(events[:, 0]), events[:, 1]], dim=1)
        flows = FLOW_GAIN * self.warping(outward.flatten(0, 1)).float()
        flows = flows.reshape(len(keys), 4, *keys.shape[-2:])
        warped = _warp_both(keys, flows)

        fade = cross_fade(keys, fraction)
        seen = [2 * fade - 1, 4 * (keys[:, 1] - keys[:, 0]), events.flatten(1, 2)]
        synthesis = fade + self.synthesis(torch.cat(seen, dim=1)) / 4

        def beside_synthesis(images: Tensor) -> list[Tensor]:
            return [2 * synthesis - 1, 8 * (images - synthesis[:, None]).flatten(1, 2)]

        residual = self.refinement(torch.cat(beside_synthesis(warped), dim=1)).float()
        refined = _warp_both(warped, residual)

        time = fraction.view(-1, 1, 1, 1).expand_as(fade[:, :1])
        seen = [*beside_synthesis(refined), (flows + residual) / FLOW_GAIN, time]
        shares = torch.cat([1 - time, time, torch.ones_like(time)], dim=1).clamp(min=1e-9)
        attention = (self.averaging(torch.cat(seen, dim=1)) + shares.log()).softmax(1)
        averaged = (torch.cat([refined, synthesis[:, None]], dim=1) * attention[:, :, None]).sum(1)
        frames = cross_fade(warped, fraction), synthesis, cross_fade(refined, fraction), averaged
        return dict(zip(STAGES, frames, strict=True))

    def forward(self, keys: Tensor, events: Tensor, fraction: Tensor) -> Tensor:
        """(N, 2, C, H, W) key frames, (N, 2, B, H, W) voxels before and after, (N,) fractions."""
        frame = self.stages(keys, events, fraction)[self.config.stage]
        return frame if keys.shape[2] == 3 else frame.mean(1, keepdim=True)

    def losses(self, batch: Batch, progress: float) -> Losses:
        stages = self.stages(batch["keys"], batch["events"], batch["fraction"])
        terms = {name: F.l1_loss(frame, batch["truth"]) for name, frame in stages.items()}
        return terms | self.psnr_loss(stages["averaging"], batch["truth"])
