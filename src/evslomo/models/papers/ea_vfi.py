"""Event Attention VFI (Kilic, 2022, chapter 5). See docs/ea-vfi.md."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from evslomo.core import Clip, Gap, InputError, Span
from evslomo.models.base import Batch, Losses, Sample
from evslomo.models.papers.attention import SepStsEncoder, TemporalAttention
from evslomo.models.papers.sparse import SparseGrid, near
from evslomo.models.papers.synblock import KEYS, SLOPE, Synthesis, four_keys, key_shares, pad_to
from evslomo.models.papers.tiled import Inputs, TiledModel, event_voxels, reverse, split_at
from evslomo.models.precision import working_type

HEADS = 16
POOLINGS = ((1, 8), (2, 4), (4, 2))
"""Over bins and over space, from the coarse scale to the fine one."""
_REACH_PX = 3  # of a SmoothNet's three convolutions
_SPARSE_SHARE = 0.4  # With more of the pixels near events, a plain convolution is faster.


def _larger(a: Tensor, b: Tensor) -> Tensor:
    """The value of larger magnitude, or the positive one of two that are equally large."""
    return torch.where((a >= b) == (a >= -b), a, b)


def pool_bins(voxels: Tensor, factor: int) -> Tensor:
    """The signed value of largest magnitude in each run of bins of (N, T, B, H, W)."""
    # Pair by pair, since the backward pass of `amax` is several times slower.
    return reduce(_larger, voxels.unflatten(2, (-1, factor)).unbind(3))


def pool_space(features: Tensor, factor: int) -> Tensor:
    """The signed value of largest magnitude in each square of (N, C, H, W)."""
    if features.requires_grad:  # Pooling keeps indices, which only the backward pass gains from.
        return _larger(F.max_pool2d(features, factor), -F.max_pool2d(-features, factor))
    squares = features.movedim(1, -1).unflatten(2, (-1, factor)).unflatten(1, (-1, factor))
    return _larger(squares.amax(2).amax(3), squares.amin(2).amin(3)).movedim(-1, 1)


class IntervalConv(nn.Conv3d):
    """A 3x3x3 convolution over (interval, H, W), on tensors laid out as (N, T * C, H, W).

    It runs as one 2-D convolution with a banded weight, which is several times faster.
    """

    def __init__(self, channels: int, width: int) -> None:
        super().__init__(channels, width, 3, padding=1)
        nn.init.kaiming_normal_(self.weight, SLOPE)
        self.bias: nn.Parameter = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor, grid: SparseGrid | None = None) -> Tensor:
        padded = F.pad(self.weight.transpose(1, 2), (0, 0, 0, 0, 0, 0, KEYS - 2, KEYS - 2))
        rows = [padded[:, KEYS - 1 - t : 2 * KEYS - 1 - t].flatten(1, 2) for t in range(KEYS)]
        weight, bias = torch.cat(rows), self.bias.repeat(KEYS)
        return grid.convolve(x, weight, bias) if grid else F.conv2d(x, weight, bias, padding=1)


class SmoothNet(nn.Module):
    """One 3-D convolution, and a residual block of two more."""

    def __init__(self, bins: int, width: int) -> None:
        super().__init__()
        self.entry = IntervalConv(bins, width)
        self.residual = nn.ModuleList(
            [IntervalConv(width, width), nn.LeakyReLU(SLOPE, True), IntervalConv(width, width)]
        )

    def forward(self, voxels: Tensor, grid: SparseGrid | None = None) -> Tensor:
        """(N, T * B, H, W) gives (N, T * width, H, W). With a `grid`, both are its tables."""
        first, activate, second = self.residual
        x = activate(self.entry(voxels, grid))
        return second(activate(first(x, grid)), grid).add_(x)


class EventEncoder(nn.Module):
    """The first stage (figure 5.1): attention, pooling over bins, SmoothNets, pooling in space."""

    def __init__(self, bins: int, width: int, attention: bool) -> None:
        super().__init__()
        self.widths = [width] * len(POOLINGS)
        self.attention = TemporalAttention(bins, HEADS) if attention else None
        self.smooth = nn.ModuleList(SmoothNet(bins // factor, width) for factor, _ in POOLINGS)

    def forward(self, voxels: Tensor) -> list[Tensor]:
        """(N, T, B, H, W) gives (N, T, width, ...) features at 1/8, 1/4 and 1/2 of the size.

        Attention and pooling over bins leave a pixel without events at zero, so they run only on
        the others, which are laid out as one column. If few pixels are near events, the SmoothNets
        leave out the rest too, but for training, in which that does not pay.
        """
        count, _, _, height, width = voxels.shape
        pixels = voxels.movedim(0, 2).flatten(2)
        has_events = pixels.flatten(0, 1).any(0)
        fired, is_near = (
            has_events.nonzero()[:, 0],
            near(has_events.view(count, height, width), _REACH_PX),
        )
        sparse = not torch.is_grad_enabled() and is_near.float().mean() < _SPARSE_SHARE
        grid = SparseGrid(is_near) if sparse else None
        column = pixels.index_select(2, fired)[None, ..., None]
        if self.attention:
            column = column + self.attention(column)
        features = []
        for smooth, (over_bins, over_space) in zip(self.smooth, POOLINGS, strict=True):
            pooled = pool_bins(column, over_bins).to(working_type(column))
            pooled = pooled[0, ..., 0].flatten(0, 1).T
            if grid:
                smoothed = grid.image(smooth(grid.table(fired, pooled), grid))
            else:
                image = pooled.new_zeros(len(has_events), pooled.shape[1]).index_copy_(
                    0, fired, pooled
                )
                smoothed = smooth(image.view(count, height, width, -1).movedim(-1, 1))
            features.append(pool_space(smoothed, over_space).unflatten(1, (KEYS, -1)))
        return features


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

        def at(fraction: float) -> Sample:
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

    def sample(self, studied: Clip, crop: int, rng: np.random.Generator) -> Sample:
        """Voxels are nearly all of a sample, so they travel to the GPU in half precision."""
        sample = super().sample(studied, crop, rng)
        return sample | {"events": sample["events"].half()}

    def losses(self, batch: Batch, progress: float) -> Losses:
        truth = batch["truth"]
        scales = self.scales(batch["keys"], batch["events"].float(), batch["shares"])
        made = scales[-1][..., : truth.shape[-2], : truth.shape[-1]]
        return self.synthesis.losses(scales, truth) | self.psnr_loss(made, truth)
