"""Frame synthesis by deformable kernels, coarse to fine (thesis equations 5.1 to 5.3).

Tensors with a T axis hold one entry for each of the four key frames around the target.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from evslomo.core import Gap
from evslomo.models.base import Losses
from evslomo.models.layers import enlarge, warp, zero_conv
from evslomo.models.papers.tiled import stack_frames

KEYS = 4
SLOPE = 0.2
OFFSET_GAIN = 4.0
"""Lets the motion that all taps share be learned faster than their spread."""
OUTER_SHARE = 0.1
"""Enough weight for the masks to learn a use for the outer key frames."""
CENTRE_LOGIT = 7.0
"""Through a softmax, this gives an untrained kernel's middle tap nearly all the weight."""
COARSE_WEIGHT = 0.25
"""Of the losses on a pyramid's two smaller results, which only guide the last."""


def deformable(image: Tensor, weights: Tensor, offsets: Iterable[Tensor]) -> Tensor:
    """Equation 5.2: each pixel of an (N, C, H, W) image as a weighted sum of K bilinear taps.

    `weights` is (N, K, H, W). Each of the K `offsets` is (N, 2, H, W): x and y in pixels from the
    tap's place in a square kernel, row by row. The image's border is repeated.
    """
    side, total = round(weights.shape[1] ** 0.5), torch.zeros_like(image)
    # One tap at a time keeps the tensors small enough for the processor's cache.
    for tap, (weight, offset) in enumerate(zip(weights.split(1, dim=1), offsets, strict=True)):
        place = offset.new_tensor([tap % side, tap // side]) - side // 2
        total.addcmul_(warp(image, offset + place[:, None, None]), weight)
    return total


def three_sizes(images: Tensor) -> list[Tensor]:
    """(N, C, H, W) images at a quarter, a half and the whole of their size."""
    half = F.interpolate(images, scale_factor=0.5, mode="bilinear", antialias=True)
    return [F.interpolate(half, scale_factor=0.5, mode="bilinear", antialias=True), half, images]


def pad_to(tensor: Tensor, multiple: int) -> Tensor:
    """Repeat the last rows and columns of an (N, T, C, H, W) tensor up to a multiple."""
    right, bottom = -tensor.shape[-1] % multiple, -tensor.shape[-2] % multiple
    return F.pad(tensor, (0, right, 0, bottom, 0, 0), "replicate") if right or bottom else tensor


def head(channels: Sequence[int], start: Tensor) -> nn.Sequential:
    """Four 3x3 convolutions, the third doubling the size. Untrained, it gives `start`."""
    a, b, c = channels
    layers = [
        nn.Conv2d(a, b, 3, padding=1),
        nn.Conv2d(b, c, 3, padding=1),
        nn.ConvTranspose2d(c, c, 3, stride=2, padding=1, output_padding=1),
    ]
    last = zero_conv(c, len(start))
    for layer in layers:
        nn.init.kaiming_normal_(layer.weight, SLOPE)
    last.bias = nn.Parameter(start.clone())
    return nn.Sequential(*(m for layer in layers for m in (layer, nn.LeakyReLU(SLOPE, True))), last)


class Lead(NamedTuple):
    """What a SynBlock starts from: (N * T, 2, H, W) motion in pixels, (N, T, H, W) mask logits."""

    motion: Tensor
    logits: Tensor


class SynBlock(nn.Module):
    """Figure 5.2: a deformable kernel on each key frame, and masks that blend the four results."""

    def __init__(self, features: int, width: int, side: int, softmax: bool, centre: float) -> None:
        """`centre` is the untrained output for the middle tap's weight."""
        super().__init__()
        taps = side**2
        self.softmax = softmax
        self.weights = head([features, width, taps], centre * torch.eye(taps)[taps // 2])
        self.horizontal = head([features, width, taps], torch.zeros(taps))
        self.vertical = head([features, width, taps], torch.zeros(taps))
        self.fuse = nn.Sequential(nn.Conv2d(KEYS * features, width, 1), nn.LeakyReLU(SLOPE))
        self.masks = head([width] * 3, torch.zeros(KEYS))

    def forward(self, features: Tensor, frames: Tensor, lead: Lead) -> tuple[Tensor, Lead]:
        """(N, T, F, H / 2, W / 2) features and (N * T, C, H, W) frames give (N, C, H, W)."""
        apart = features.flatten(0, 1).contiguous(memory_format=torch.channels_last)
        joined = features.flatten(1, 2).contiguous(memory_format=torch.channels_last)
        heads = self.weights, self.horizontal, self.vertical
        weights, across, down = (each(apart).contiguous().float() for each in heads)
        shared = torch.stack([across.mean(1), down.mean(1)], dim=1)
        motion = lead.motion + OFFSET_GAIN * shared
        logits = lead.logits + self.masks(self.fuse(joined)).contiguous().float()

        centre, taps = motion - shared, zip(across.unbind(1), down.unbind(1), strict=True)
        offsets = (centre + torch.stack(tap, dim=1) for tap in taps)
        warped = deformable(frames, weights.softmax(1) if self.softmax else weights, offsets)
        frame = (warped.unflatten(0, (-1, KEYS)) * logits.softmax(1)[:, :, None]).sum(1)
        return frame, Lead(motion, logits)


class Synthesis(nn.Module):
    """Equation 5.1: three SynBlocks, each adding to the enlarged result of the one before.

    With `pyramid`, the finer blocks get only the detail that the coarser frames lack, and start
    from the motion and the masks of the block before. Untrained, the sum is then a cross-fade.
    """

    def __init__(self, features: Sequence[int], width: int, side: int, pyramid: bool) -> None:
        super().__init__()
        self.pyramid = pyramid
        self.blocks = nn.ModuleList(
            SynBlock(
                count, width, side, softmax=n == 0, centre=float(pyramid) if n else CENTRE_LOGIT
            )
            for n, count in enumerate(features)
        )

    def forward(self, features: Sequence[Tensor], frames: Tensor, shares: Tensor) -> list[Tensor]:
        """The target at 1/4, 1/2 and full size, from features at 1/8, 1/4 and 1/2 of the size.

        `frames` is (N, T, C, H, W), and `shares` (N, T) is what the masks are relative to.
        """
        sources = three_sizes(frames.flatten(0, 1).contiguous())
        if self.pyramid:
            sources[1:] = [sources[n] - enlarge(sources[n - 1]) for n in (1, 2)]
        lead = Lead(frames.new_zeros(1, 2, 1, 1), shares.clamp(min=1e-9).log()[..., None, None])
        results: list[Tensor] = []
        for block, feature, source in zip(self.blocks, features, sources, strict=True):
            frame, found = block(feature, source, lead)
            results.append(frame + enlarge(results[-1]) if results else frame)
            if self.pyramid and len(results) < len(self.blocks):
                lead = Lead(2 * enlarge(found.motion), enlarge(found.logits))
        return results

    def losses(self, results: Sequence[Tensor], truth: Tensor) -> Losses:
        """L1 on the frame. In a pyramid the smaller results are frames too, and are scored."""
        height, width = truth.shape[-2:]
        terms = {"l1": F.l1_loss(results[-1][..., :height, :width], truth)}
        if self.pyramid:
            quarter, half, _ = three_sizes(pad_to(truth[:, None], 8)[:, 0])
            terms["coarse"] = COARSE_WEIGHT * (
                F.l1_loss(results[0], quarter) + F.l1_loss(results[1], half)
            )
        return terms


def four_keys(gap: Gap) -> Tensor:
    """(T, C, H, W). At either end of a recording the inner key frame stands in for the outer."""
    return stack_frames([gap.before or gap.first, gap.first, gap.last, gap.after or gap.last])


def key_shares(gap: Gap, fraction: float) -> Tensor:
    """(T,) weights of a cross-fade, with a little for each outer key frame that exists."""
    outer = OUTER_SHARE * fraction * (1 - fraction)
    before, after = (outer if frame else 0.0 for frame in (gap.before, gap.after))
    return torch.tensor([before, 1 - fraction, fraction, after], dtype=torch.float32)
