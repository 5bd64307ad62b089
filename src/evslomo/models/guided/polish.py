"""The second pass's network: a small shift of the draft, then a correction of each pixel."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from evslomo.models.guided.draft import Clues
from evslomo.models.guided.network import SCALARS
from evslomo.models.guided.parts import (
    WINDOWS,
    Embed,
    Unfold,
    easing,
    lucas_kanade,
    magnitude,
    shrink,
    smoothing,
)
from evslomo.models.layers import UNet, conv, enlarge, warp, zero_conv

_FACTS = Clues._fields.index("mismatch")
_CHANGES = len(Clues._fields) - _FACTS
_STEPS = 6 * len(WINDOWS) + 3


def _features(clues: Clues[Tensor]) -> list[Tensor]:
    errors = (clues.mismatch, clues.before, clues.after, clues.near_step, clues.guide)
    facts = clues._replace(doubt=16 * clues.doubt)[:_FACTS]
    return [*facts, *(F.softsign(12 * c) for c in clues[_FACTS:]), *map(magnitude, errors)]


class Polish(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        inputs = len(Clues._fields) + 5
        self.context = nn.Sequential(conv(SCALARS + 3, width, 1), nn.Conv2d(width, width, 1))
        self.embed = Embed(inputs, width, 2)
        self.down = conv(width, width, 2, 2)
        self.hints = Embed(2 * _STEPS + 3 * len(WINDOWS), width, 1)
        self.body = UNet(width, [width, width * 4 // 3, width * 4 // 3], kernel=1)
        self.gates = zero_conv(width, _STEPS + 2, 1)
        self.up = nn.Conv2d(width, width, 1)
        self.again = Embed(4, width, 2)
        self.fine = nn.Sequential(conv(width, width), conv(width, width))
        self.out = Unfold(width, _CHANGES + 3)

    def forward(
        self, planes: Tensor, flows: Tensor, blend: Tensor, scalars: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Fields for `compose` of the inner key frames, and of the outer ones; the frames add up.

        `planes` is as `Clues` lists. `flows` (N, 10, H, W) is to the first, the last, the earlier
        and the later key frame, then the velocity. `blend` is the first pass's other six fields.
        `scalars` is the first pass's, then the lag, the edge lag and the spread of `Replay`.
        """
        clues = Clues(*planes.split(1, 1))
        ease = easing(scalars[:, :1])
        context = self.context(torch.cat([2 * scalars[:, :SCALARS] - 1, scalars[:, SCALARS:]], 1))
        fine = self.embed(*_features(clues))
        steps, textures = _steps(clues, shrink(shrink(flows[:, 8:])), scalars)
        hints = self.hints(F.softsign(4 * steps.flatten(1, 2)), textures)
        hidden = self.body(self.down(F.relu(fine)) + hints + context)
        gates = self.gates(hidden).float().contiguous()
        shift = 0.25 * (gates[:, 2:, None] * steps).sum(1) + 0.1 * gates[:, :2]
        shift = enlarge(enlarge(shift)) * ease

        shifted = warp(clues.draft, shift.detach(), "bicubic")
        moved, blurring = shifted - clues.draft, smoothing(shifted)
        left = [(error - moved) * clues.near for error in (clues.near_step, clues.near_level)]
        again = self.again(*(F.softsign(12 * plane) for plane in (moved, blurring, *left)))
        fine = (enlarge(self.up(hidden)) + fine + again + context).relu()
        shares, gates = self.out(fine + self.fine(fine)).split([2, _CHANGES + 1], 1)

        shown = torch.cat([clues.has_before, clues.has_after], 1)
        shares = 0.4 * torch.sigmoid(2 * shares - 2) * shown * ease * clues.active
        changes = [clues.mismatch, clues.sharper * 2, blurring, moved, torch.full_like(moved, 0.02)]
        changes += [*left, *((e - moved) * clues.far for e in (clues.far_step, clues.far_level))]
        changes += clues[-4:]
        correction = 0.5 * (gates * torch.cat(changes, 1)).sum(1, keepdim=True) * clues.active

        weights, damping, residual = blend.split([4, 1, 1], 1)
        rest, flows = 1 - shares.sum(1, keepdim=True), flows[:, :8] + shift.repeat(1, 4, 1, 1)
        inner = [flows[:, :4], weights * rest, damping, residual * rest + correction * ease]
        return torch.cat(inner, 1), F.pad(torch.cat([flows[:, 4:], shares], 1), (0, 0, 0, 0, 0, 4))


def _steps(clues: Clues[Tensor], velocity: Tensor, scalars: Tensor) -> tuple[Tensor, Tensor]:
    """Shifts that the clues and the lags suggest, (N, steps, 2, H/4, W/4), and their textures."""
    found = [
        lucas_kanade(clues.draft, clues.near, [clues.near_step, clues.near_level]),
        lucas_kanade(clues.draft, clues.far, [clues.far_step, clues.far_level]),
        lucas_kanade(clues.draft, clues.active, [clues.guide, clues.pending]),
    ]
    lags = F.pad(scalars[:, SCALARS : SCALARS + 2], (0, 0, 0, 0, 0, 1), value=0.3) / 10
    steps = [shifts.flatten(1, 2) for shifts, _ in found] + [lags[:, :, None] * velocity[:, None]]
    return torch.cat(steps, 1), torch.cat([texture for _, texture in found], 1)
