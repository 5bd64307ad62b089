"""Event Attention VFI (Kilic, 2022, chapter 5). See docs/ea-vfi.md."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from evslomo.core import Gap, InputError, Span
from evslomo.models.base import Batch
from evslomo.models.papers.attention import SepStsEncoder, TemporalAttention
from evslomo.models.papers.synblock import KEYS, SLOPE, Synthesis, four_keys, key_shares, pad_to
from evslomo.models.papers.tiled import Inputs, TiledModel, event_voxels, reverse, split_at

HEADS = 16
POOLINGS = ((1, 8), (2, 4), (4, 2))
"""Over bins and over space, from the coarse scale to the fine one."""


def _larger(highest: Tensor, lowest: Tensor) -> Tensor:
    return torch.where(highest >= -lowest, highest, lowest)


def pool_bins(voxels: Tensor, factor: int) -> Tensor:
    """The signed value of largest magnitude in each run of bins of (N, T, B, H, W)."""
    if factor == 1:
        return voxels
    runs = voxels.unflatten(2, (-1, factor))
    return _larger(runs.amax(3), runs.amin(3))


def pool_space(features: Tensor, factor: int) -> Tensor:
    """The signed value of largest magnitude in each square of (N, C, H, W)."""
    return _larger(F.max_pool2d(features, factor), -F.max_pool2d(-features, factor))


class IntervalConv(nn.Conv3d):
    """A 3x3x3 convolution over (interval, H, W), on tensors laid out as (N, T * C, H, W).

    It runs as one 2-D convolution with a banded weight, which is several times faster.
    """

    def __init__(self, channels: int, width: int) -> None:
        super().__init__(channels, width, 3, padding=1)
        nn.init.kaiming_normal_(self.weight, SLOPE)
        self.bias: nn.Parameter = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        padded = F.pad(self.weight.transpose(1, 2), (0, 0, 0, 0, 0, 0, KEYS - 2, KEYS - 2))
        rows = [padded[:, KEYS - 1 - t : 2 * KEYS - 1 - t].flatten(1, 2) for t in range(KEYS)]
        return F.conv2d(x, torch.cat(rows), self.bias.repeat(KEYS), padding=1)


class SmoothNet(nn.Module):
    """One 3-D convolution, and a residual block of two more."""

    def __init__(self, bins: int, width: int) -> None:
        super().__init__()
        self.entry = IntervalConv(bins, width)
        self.residual = nn.Sequential(
            IntervalConv(width, width), nn.LeakyReLU(SLOPE), IntervalConv(width, width)
        )

    def forward(self, voxels: Tensor) -> Tensor:
        """(N, T, B, H, W) gives (N, T * width, H, W)."""
        x = self.entry(voxels.flatten(1, 2).contiguous(memory_format=torch.channels_last))
        x = F.leaky_relu(x, SLOPE)
        return x + self.residual(x)


class EventEncoder(nn.Module):
    """The first stage (figure 5.1): attention, pooling over bins, SmoothNets, pooling in space."""

    def __init__(self, bins: int, width: int, attention: bool) -> None:
        super().__init__()
        self.widths = [width] * len(POOLINGS)
        self.attention = TemporalAttention(bins, HEADS) if attention else None
        self.smooth = nn.ModuleList(SmoothNet(bins // factor, width) for factor, _ in POOLINGS)

    def forward(self, voxels: Tensor) -> list[Tensor]:
        if self.attention:
            voxels = voxels + self.attention(voxels)
        return [
            pool_space(smooth(pool_bins(voxels, bins)), space).unflatten(1, (KEYS, -1))
            for smooth, (bins, space) in zip(self.smooth, POOLINGS, strict=True)
        ]


class EaVfi(TiledModel):
    """Events alone predict the deformable kernels that are applied to four key frames."""

    @dataclass(frozen=True)
    class Config(TiledModel.Config):
        bins: int = 16
        """Per interval; a multiple of 4."""
        width: int = 24
        """Channels per interval in the SmoothNets."""
        head_width: int = 48
        kernel: int = 3
        """Taps along each side of a deformable kernel."""
        attention: bool = True
        sep_sts: bool = False
        """Replace the whole first stage by VFIT's encoder (figure 5.5)."""
        pyramid: bool = True
        """See `Synthesis`. The thesis has none."""

    config: Config
    context = True

    def __init__(self, config: Config | None = None) -> None:
        super().__init__(config)
        config = self.config
        if config.bins < 1 or config.bins % 4:
            raise InputError(
                f"EA-VFI cannot pool {config.bins} bins by 2 and by 4.", "Choose a multiple of 4."
            )
        self.encoder = (
            SepStsEncoder(KEYS, config.bins, [config.width * n for n in (1, 2, 3, 4)])
            if config.sep_sts
            else EventEncoder(config.bins, config.width, config.attention)
        )
        self.synthesis = Synthesis(
            self.encoder.widths, config.head_width, config.kernel, config.pyramid
        )

    def inputs(self, gap: Gap) -> Inputs:
        keys, bins = four_keys(gap), self.config.bins
        before = Span((gap.before or gap.first).time_us, gap.first.time_us)
        after = Span(gap.last.time_us, (gap.after or gap.last).time_us)

        def at(fraction: float) -> Batch:
            spans = before, *split_at(gap, fraction), after
            a, b, c, d = (event_voxels(gap, span, bins, gap.size) for span in spans)
            events = torch.stack([a, b, reverse(c), reverse(d)])
            return {"keys": keys, "events": events, "shares": key_shares(gap, fraction)}

        return at

    def scales(self, keys: Tensor, events: Tensor, shares: Tensor) -> list[Tensor]:
        return self.synthesis(self.encoder(pad_to(events, 8)), pad_to(keys, 8), shares)

    def forward(self, keys: Tensor, events: Tensor, shares: Tensor) -> Tensor:
        """(N, 4, C, H, W) key frames, (N, 4, B, H, W) voxels and (N, 4) `key_shares`."""
        return self.scales(keys, events, shares)[-1][..., : keys.shape[-2], : keys.shape[-1]]

    def losses(self, batch: Batch, progress: float) -> Batch:
        scales = self.scales(batch["keys"], batch["events"], batch["shares"])
        return self.synthesis.losses(scales, batch["truth"])
