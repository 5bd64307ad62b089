"""The tracker's network: each cell of a patch votes on its motion, and least squares joins them."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from evslomo.models.layers import conv
from evslomo.models.tracker.patches import PLANES, SIDE

ARM_PX = 10.0  # a turn is measured as the motion of a point this far from the centre
_CELL_PX = 4
_SHIFT_PX = 3.0  # what an output of 1 stands for
_VAGUE_PX = 12.0  # the spread of a pose of which nothing is seen


class Sighting(NamedTuple):
    """What N patches show, along their own axes.

    `pose` (N, 3) is how far the point is from the guess: x, y, and its turn times `ARM_PX`.
    `information` (N, 3, 3) is the inverse of its covariance; along a plain edge it is small.
    """

    pose: Tensor
    information: Tensor


class TrackerNet(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        wide, cells = 2 * width, SIDE // _CELL_PX
        self.local = nn.Sequential(
            conv(PLANES, width, 4, stride=2),
            conv(width, width),
            conv(width, wide, stride=2),
            conv(wide, wide),
        )
        self.coarse = conv(wide, wide, stride=2)
        self.summary = nn.Sequential(
            nn.Linear(wide * (cells // 2) ** 2, 2 * wide), nn.ReLU(), nn.Linear(2 * wide, wide)
        )
        self.position = nn.Parameter(torch.zeros(1, cells * cells, wide))
        self.cell = nn.Linear(wide, wide)
        self.hidden = nn.Sequential(nn.ReLU(), nn.Linear(wide, wide), nn.ReLU())
        self.vote = nn.Linear(wide, 6)

        centres = (torch.arange(cells) + 0.5) * _CELL_PX - 0.5 - SIDE // 2
        y, x = (axis.flatten() / ARM_PX for axis in torch.meshgrid(centres, centres, indexing="ij"))
        turning = torch.stack([-y, x], 1)[..., None]
        self.jacobian: Tensor  # (cells, 2, 3): how each cell moves with the pose
        jacobian = torch.cat([torch.eye(2).expand(len(x), 2, 2), turning], 2)
        self.register_buffer("jacobian", jacobian, persistent=False)

    def forward(self, patches: Tensor) -> Sighting:
        """`patches` is (N, SIDE, SIDE, PLANES)."""
        local = self.local(patches.permute(0, 3, 1, 2))
        summary = self.summary(self.coarse(local).permute(0, 2, 3, 1).flatten(1))
        cells = self.cell(local.permute(0, 2, 3, 1).flatten(1, 2)) + summary[:, None]
        hidden = self.hidden(cells + self.position.to(cells.dtype))
        with torch.autocast(hidden.device.type, enabled=False):
            shifts, weights = self.vote(hidden.float()).tensor_split([2], 2)
            # Each cell gives two equations: its shift, along two directions of its own choice.
            directions = weights.unflatten(2, (2, 2))
            rows = (directions[..., None] * self.jacobian[:, None]).sum(3).flatten(1, 2)
            targets = (directions * _SHIFT_PX * shifts[:, :, None]).sum(3).flatten(1)
            information = rows.mT @ rows + torch.eye(3, device=rows.device) / _VAGUE_PX**2
            pose = torch.linalg.solve(information, (rows * targets[..., None]).sum(1))
        return Sighting(pose, information)
