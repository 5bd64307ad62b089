"""What the networks of both passes are built from."""

from collections.abc import Sequence
from typing import Generic, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from evslomo.models.guided.compose import Array
from evslomo.models.guided.planes import box, shrink, transposed
from evslomo.models.layers import zero_conv
from evslomo.models.precision import working_type

WINDOWS = (3, 7, 19)  # sides of the Lucas-Kanade windows, in cells of four pixels


class Motion(NamedTuple, Generic[Array]):
    """How the point at each pixel of a new frame moves. Both flows are (..., 2, H, W)."""

    nonlinear: Array  # how far it is from where even, straight motion would have it
    interframe: Array  # its whole way from the first key frame to the last

    @classmethod
    def of(cls, flows: Sequence[Array], tau: Array | float) -> "Motion[Array]":
        to_first, to_last = flows
        interframe = to_last - to_first
        return cls(to_first + tau * interframe, interframe)

    def flows(self, tau: Array | float) -> tuple[Array, Array]:
        """To the first and to the last key frame."""
        to_first = self.nonlinear - tau * self.interframe
        return to_first, to_first + self.interframe


def magnitude(difference: Tensor) -> Tensor:
    """The size of a difference in brightness, on a scale that suits small and large ones."""
    return difference.abs().mul_(8).add_(1e-12).sqrt_()  # The root of zero is slow.


def smoothing(image: Tensor) -> Tensor:
    """What each pixel lacks of the mean of its four neighbours."""
    padded = F.pad(image, (1, 1, 1, 1), "replicate")
    around = padded[..., 1:-1, 2:] + padded[..., 1:-1, :-2] + padded[..., 2:, 1:-1]
    return (around + padded[..., :-2, 1:-1]) / 4 - image


def _gradients(image: Tensor) -> tuple[Tensor, Tensor]:
    """Twice the slope along x and y."""
    padded = F.pad(image, (1, 1, 1, 1), "replicate")
    gx = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]
    return gx, padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]


def lucas_kanade(
    image: Tensor, weight: Tensor, errors: Sequence[Tensor], step: int = 1
) -> tuple[Tensor, Tensor]:
    """The shifts of `image` that best explain each error, and each window's texture.

    A pixel of the image is `step` pixels of the working size. Shifts are in those, one for each
    cell of four: (N, windows, errors, x or y, h, w).
    """
    gx, gy = _gradients(image)
    wx, wy = weight * gx, weight * gy
    products = [wx * gx, wx * gy, wy * gy, *(w * error for error in errors for w in (wx, wy))]
    cells = torch.cat([shrink(p) if step == 2 else shrink(shrink(p)) for p in products], 1)
    sums = torch.stack([box(cells, side) for side in WINDOWS], 1)
    texture = sums[:, :, :1] + sums[:, :, 2:3]
    damping = 0.02 * texture + 3e-5
    xx, xy, yy = sums[:, :, :1] + damping, sums[:, :, 1:2], sums[:, :, 2:3] + damping
    bx, by, scale = sums[:, :, 3::2], sums[:, :, 4::2], 2 * step / (xx * yy - xy * xy)
    shifts = torch.stack([(yy * bx - xy * by) * scale, (xx * by - xy * bx) * scale], 3)
    return shifts.clamp(-3 * step, 3 * step), (texture[:, :, 0] + 1e-5).log() / 4 + 1.5


def nearby(shift: Tensor) -> Tensor:
    """A shift (..., 2, h, w) where it is small. A large one comes from another object's motion."""
    return shift / (1 + shift.square().sum(-3, keepdim=True))


def consensus(image: Tensor, motion: Motion[Tensor]) -> Tensor:
    """Two shifts (N, 2, x or y, h, w) that bring each cell's nonlinear flow into line.

    A camera that changes pace puts all of a rigid scene ahead by one share of its way; one that
    shakes moves it all alike. The first shift allows for pace alone, the second for both. Cells
    count along their edges' normals, and less where they disagree. `image` is twice their size.
    """
    nonlinear, interframe = motion
    slopes = torch.cat(_gradients(image), 1)
    edges = shrink((slopes[:, :, None] * slopes[:, None]).flatten(1, 2)).unflatten(1, (2, 2))
    edges = edges / (edges[:, :1, :1] + edges[:, 1:, 1:] + 0.01)
    across, firmness = (edges * interframe[:, None]).sum(2), edges.flatten(1, 2)[:, ::3]
    moments = torch.cat([(across * v).sum(1, keepdim=True) for v in (nonlinear, interframe)], 1)
    miss = torch.zeros_like(nonlinear)
    for _ in range(2):
        weight = 1 / (1 + 10 * miss.square().sum(1, keepdim=True))
        ahead, scale = box(weight * moments, WINDOWS[-1]).chunk(2, 1)
        miss = interframe * ahead / (scale + 0.01) - nonlinear
    off, total = box(weight * torch.cat([firmness * miss, firmness], 1), WINDOWS[-1]).chunk(2, 1)
    return nearby(torch.stack([miss, miss - off / (total + 1e-3)], 1))


def lengths(shifts: Tensor) -> Tensor:
    """The lengths of shifts (N, k, 2, h, w), in each cell and over a wide window: (N, 2k, h, w)."""
    own = (8 * shifts.square().sum(2)).sqrt()
    return torch.cat([own, 2 * box(own, WINDOWS[-1])], 1)


class Embed(nn.Conv2d):
    """Each block of pixels to one feature vector. Inputs are declared, and given, by name."""

    def __init__(self, outputs: int, block: int, **channels: int) -> None:
        super().__init__(sum(channels.values()), outputs, block, block)
        self.channels = channels

    def forward(self, **planes: Tensor | Sequence[Tensor]) -> Tensor:  # type: ignore[override]
        groups = (planes[name] for name in self.channels)
        parts = [part for g in groups for part in ([g] if isinstance(g, Tensor) else g)]
        (count, _, height, width), side = parts[0].shape, self.stride[0]
        shape, start = (count, self.in_channels, height, width), 0
        stacked = parts[0].new_empty(shape, dtype=working_type(parts[0]))
        for part in parts:  # Converting while copying saves a pass over each plane.
            stacked[:, start : start + part.shape[1]] = part
            start += part.shape[1]
        assert start == self.in_channels
        # A plain convolution would put the channels last itself, but far more slowly.
        runs = transposed(stacked.view(count, self.in_channels, -1, side))
        runs = runs.view(count, height, width // side, -1).movedim(-1, 1)
        weight = self.weight.transpose(2, 3).flatten(1, 2)[..., None]
        return F.conv2d(runs, weight, self.bias, (side, 1))


class Unfold(nn.Module):
    """Each feature vector to a 2x2 block of named outputs, in float32, that start at zero."""

    def __init__(self, inputs: int, **channels: int) -> None:
        super().__init__()
        self.widths = list(channels.values())
        self.conv = zero_conv(inputs, 4 * sum(self.widths), 1)

    def forward(self, features: Tensor, scale: Tensor | None = None) -> Sequence[Tensor]:
        count, _, height, width = features.shape
        # As `pixel_shuffle`, which is three times slower.
        pairs = self.conv(features).movedim(1, -1).reshape(count, height * width, -1, 2)
        rows = transposed(pairs).view(count, -1, 2, height, 2 * width)
        planes = rows.transpose(2, 3).flatten(2, 3).float()
        return (planes if scale is None else planes.mul_(scale)).split(self.widths, 1)
