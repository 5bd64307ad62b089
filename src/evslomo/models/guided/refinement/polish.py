"""The second pass's network: a small shift of the draft, then a correction of each pixel."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from evslomo.models.guided.network import SCALARS
from evslomo.models.guided.parts import (
    WINDOWS,
    Embed,
    Unfold,
    consensus,
    easing,
    lengths,
    lucas_kanade,
    magnitude,
    nearby,
    shrink,
    smoothing,
    to_motion,
)
from evslomo.models.guided.refinement.draft import Clues
from evslomo.models.layers import UNet, conv, enlarge, warp, zero_conv

_FACTS = Clues._fields.index("mismatch")
_CHANGES = len(Clues._fields) - _FACTS
_PRIORS = 4  # the last steps, which come from simple motions and not from events
_STEPS = 6 * len(WINDOWS) + 3 + _PRIORS


def _features(clues: Clues[Tensor]) -> list[Tensor]:
    errors = (clues.mismatch, clues.before, clues.after, clues.near_step, clues.guide)
    facts = clues._replace(doubt=16 * clues.doubt)[:_FACTS]
    sizes = map(magnitude, (*errors, clues.closing))
    glare = (8 * clues.draft - 7).clamp(0, 1.5)
    return [*facts, *(F.softsign(12 * c) for c in clues[_FACTS:]), *sizes, glare]


class Polish(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        inputs = len(Clues._fields) + 7
        self.context = nn.Sequential(conv(SCALARS + 3, width, 1), nn.Conv2d(width, width, 1))
        self.embed = Embed(inputs, width, 2)
        self.down = conv(width, width, 2, 2)
        self.hints = Embed(2 * _STEPS + 3 * len(WINDOWS) + 2 * _PRIORS, width, 1)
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

        `planes` is as `Clues` lists. `flows` (N, 12, H, W) is to the first, the last, the earlier
        and the later key frame, then the velocity and the steady detour of `Knots`. `blend` is the
        first pass's other seven fields. `scalars` is the first pass's, then the lag, the edge lag
        and the spread of `Replay`.
        """
        clues = Clues(*planes.split(1, 1))
        ease = easing(scalars[:, :1])
        context = self.context(torch.cat([2 * scalars[:, :SCALARS] - 1, scalars[:, SCALARS:]], 1))
        fine = self.embed(*_features(clues))
        steps, textures = _steps(clues, shrink(shrink(flows)), scalars)
        priors = lengths(steps[:, -_PRIORS:])
        hints = self.hints(F.softsign(4 * steps.flatten(1, 2)), textures, priors)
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
        changes += clues[-8:]
        correction = 0.5 * (gates * torch.cat(changes, 1)).sum(1, keepdim=True) * clues.active

        weights, damping, residual, greying = blend.split([4, 1, 1, 1], 1)
        rest, flows = 1 - shares.sum(1, keepdim=True), flows[:, :8] + shift.repeat(1, 4, 1, 1)
        residual = residual * rest + correction * ease
        inner = [flows[:, :4], weights * rest, damping, residual, greying]
        return torch.cat(inner, 1), F.pad(torch.cat([flows[:, 4:], shares], 1), (0, 0, 0, 0, 0, 5))


def _steps(clues: Clues[Tensor], flows: Tensor, scalars: Tensor) -> tuple[Tensor, Tensor]:
    """Shifts (N, steps, 2, H/4, W/4) from clues, lags and simple motions, and their textures."""
    detour, travel = to_motion(flows[:, :4], scalars[:, :1]).chunk(2, 1)
    velocity, steady = flows[:, 8:].chunk(2, 1)
    found = [
        lucas_kanade(clues.draft, clues.near, [clues.near_step, clues.near_level]),
        lucas_kanade(clues.draft, clues.far, [clues.far_step, clues.far_level]),
        lucas_kanade(clues.draft, clues.active, [clues.guide, clues.pending]),
    ]
    lags = F.pad(scalars[:, SCALARS : SCALARS + 2], (0, 0, 0, 0, 0, 1), value=0.3) / 10
    steps = [shifts.flatten(1, 2) for shifts, _ in found] + [lags[:, :, None] * velocity[:, None]]
    steps.append(2 * consensus(shrink(clues.draft), detour, travel))
    steps.append(2 * nearby(torch.stack([steady - detour, -detour], 1)))
    return torch.cat(steps, 1), torch.cat([texture for _, texture in found], 1)
