"""Layers that the models share."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def sampling_grid(flow: Tensor, shape: Sequence[int]) -> Tensor:
    """Where a flow (N, 2, H, W) points in an image of `shape`, which spans -1 to 1."""
    (height, width), flow = flow.shape[-2:], flow.float()
    across, down = 2 / shape[-1], 2 / shape[-2]
    x = torch.arange(0.5, width, device=flow.device) * across - 1
    y = torch.arange(0.5, height, device=flow.device)[:, None] * down - 1
    x, y = x.add(flow[:, 0], alpha=across), y.add(flow[:, 1], alpha=down)
    return torch.stack([x, y], dim=1).permute(0, 2, 3, 1)


def sample(image: Tensor, points: Tensor, mode: str = "bilinear") -> Tensor:
    """`image` at the points that `sampling_grid` gives, with its border repeated."""
    return F.grid_sample(image.float(), points, mode, "border", align_corners=False)


def warp(image: Tensor, flow: Tensor, mode: str = "bilinear") -> Tensor:
    """`image` (N, C, H, W) sampled where `flow` (N, 2, H, W; x and y in pixels) points."""
    return sample(image, sampling_grid(flow, image.shape), mode)


def enlarge(image: Tensor) -> Tensor:
    """(N, C, H, W) at twice the size."""
    return F.interpolate(image, scale_factor=2.0, mode="bilinear")


def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    """A convolution and a ReLU."""
    layer = nn.Conv2d(inputs, outputs, kernel, stride, padding=(kernel - stride + 1) // 2)
    if not layer.weight.is_meta:  # There, this would import half of torch.
        nn.init.kaiming_normal_(layer.weight, a=1)
    return nn.Sequential(layer, nn.ReLU(inplace=True))


def zero_conv(inputs: int, outputs: int, kernel: int = 3) -> nn.Conv2d:
    """An output layer that starts at zero, so that training starts from a model's prior."""
    layer = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class UNet(nn.Module):
    """Features (N, inputs, H, W) of any size to (N, widths[0], H, W).

    Each further width is a level of half the size. Skip connections add. `kernel` is that of
    the first convolution.
    """

    def __init__(self, inputs: int, widths: Sequence[int], kernel: int = 3) -> None:
        super().__init__()
        self.head = conv(inputs, widths[0], kernel)
        steps = list(pairwise(widths))
        self.down = nn.ModuleList(nn.Sequential(conv(a, b, stride=2), conv(b, b)) for a, b in steps)
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in steps)
        self.up = nn.ModuleList(conv(a, a) for a, _ in steps)

    def forward(self, features: Tensor) -> Tensor:
        skips = [self.head(features.contiguous(memory_format=torch.channels_last))]
        for down in self.down:
            skips.append(down(skips[-1]))
        features = skips.pop()
        for narrow, up in zip(reversed(self.narrow), reversed(self.up), strict=True):
            skip = skips.pop()
            grown = enlarge(narrow(features))
            features = up(skip + grown[..., : skip.shape[-2], : skip.shape[-1]])
        return features
