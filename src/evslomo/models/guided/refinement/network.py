"""The second pass's network: a small shift of the draft, then a correction of each pixel."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from evslomo.models.guided.compose import Fields
from evslomo.models.guided.features import Scalars
from evslomo.models.guided.parts import (
    WINDOWS,
    Embed,
    Motion,
    Unfold,
    consensus,
    lengths,
    lucas_kanade,
    magnitude,
    nearby,
    smoothing,
)
from evslomo.models.guided.planes import grow, shrink
from evslomo.models.guided.refinement.inputs import Clues, RefinementInputs
from evslomo.models.guided.still import easing
from evslomo.models.layers import UNet, conv, enlarge, warp, zero_conv

_FACTS = Clues._fields.index("mismatch")
_CHANGES = len(Clues._fields) - _FACTS
_LAGS = 3
_PRIORS = 4  # the last steps, which come from simple motions and not from events
_STEPS = 6 * len(WINDOWS) + _LAGS + _PRIORS
_ERRORS = ("mismatch", "before", "after", "near_step", "guide", "closing")


class RefinementNet(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        scalars = len(Scalars._fields) + _LAGS
        self.context = nn.Sequential(conv(scalars, width, 1), nn.Conv2d(width, width, 1))
        self.embed = Embed(width, 2, facts=_FACTS, changes=_CHANGES, errors=len(_ERRORS), glare=1)
        self.down = conv(width, width, 2, 2)
        self.hints = Embed(
            width, 1, steps=2 * _STEPS, textures=3 * len(WINDOWS), priors=2 * _PRIORS
        )
        self.body = UNet(width, [width, width * 4 // 3, width * 4 // 3], kernel=1)
        self.gates = zero_conv(width, 2 + _STEPS, 1)
        self.up = nn.Conv2d(width, width, 1)
        self.again = Embed(width, 2, changes=4)
        self.fine = nn.Sequential(conv(width, width), conv(width, width))
        self.out = Unfold(width, outer=2, gates=_CHANGES + 1)

    def forward(self, inputs: RefinementInputs[Tensor]) -> tuple[Fields[Tensor], Fields[Tensor]]:
        """Fields for the inner key frames and for the outer ones. The two frames add up."""
        clues = Clues(*inputs.clues.split(1, 1))
        tau = Scalars(*inputs.scalars.split(1, 1)).fraction
        ease = easing(tau) * inputs.trust
        context = self.context(torch.cat([2 * inputs.scalars - 1, inputs.lags], 1))
        fine = self.embed(
            facts=clues._replace(doubt=16 * clues.doubt)[:_FACTS],
            changes=[F.softsign(12 * change) for change in clues[_FACTS:]],
            errors=[magnitude(getattr(clues, name)) for name in _ERRORS],
            glare=(8 * clues.draft - 7).clamp(0, 1.5),
        )
        steps, textures = _steps(clues, inputs, tau)
        hints = self.hints(
            steps=F.softsign(4 * steps.flatten(1, 2)),
            textures=textures,
            priors=lengths(steps[:, -_PRIORS:]),
        )
        hidden = self.body(self.down(F.relu(fine)) + hints + context)
        free, shares = self.gates(hidden).float().contiguous().tensor_split([2], 1)
        shift = grow(grow(0.25 * (shares[:, :, None] * steps).sum(1) + 0.1 * free)) * ease

        shifted = warp(clues.draft, shift.detach(), "bicubic")
        moved, blurring = shifted - clues.draft, smoothing(shifted)
        left = [(error - moved) * clues.near for error in (clues.near_step, clues.near_level)]
        again = self.again(changes=[F.softsign(12 * p) for p in (moved, blurring, *left)])
        fine = (enlarge(self.up(hidden)) + fine + again + context).relu()
        shares, gates = self.out(fine + self.fine(fine))

        shown = torch.cat([clues.has_before, clues.has_after], 1)
        shares = 0.4 * torch.sigmoid(2 * shares - 2) * shown * ease * clues.active
        changes = [clues.mismatch, clues.sharper * 2, blurring, moved, torch.full_like(moved, 0.02)]
        changes += [*left, *((e - moved) * clues.far for e in (clues.far_step, clues.far_level))]
        changes += clues[Clues._fields.index("guide") :]
        correction = 0.5 * (gates * torch.cat(changes, 1)).sum(1, keepdim=True) * clues.active

        damping, residual, greying = inputs.corrections.split(1, 1)
        rest, none = 1 - shares.sum(1, keepdim=True), torch.zeros_like(damping)
        to_first, to_last = (flow + shift for flow in inputs.inner_flows.chunk(2, 1))
        warped, unmoved = (inputs.weights * rest).chunk(2, 1)
        inner = Fields(
            to_first,
            to_last,
            warped,
            unmoved,
            damping=damping,
            residual=residual * rest + correction * ease,
            greying=greying,
        )
        to_before, to_after = (flow + shift for flow in inputs.outer_flows.chunk(2, 1))
        return inner, Fields(
            to_before, to_after, shares, torch.zeros_like(shares), none, none, none
        )


def _steps(
    clues: Clues[Tensor], inputs: RefinementInputs[Tensor], tau: Tensor
) -> tuple[Tensor, Tensor]:
    """Shifts (N, steps, 2, H/4, W/4) from clues, lags and simple motions, and their textures."""
    motion = Motion.of(shrink(shrink(inputs.inner_flows)).chunk(2, 1), tau)
    velocity, steady = shrink(shrink(inputs.prior_flows)).chunk(2, 1)
    found = [
        lucas_kanade(clues.draft, clues.near, [clues.near_step, clues.near_level]),
        lucas_kanade(clues.draft, clues.far, [clues.far_step, clues.far_level]),
        lucas_kanade(clues.draft, clues.active, [clues.guide, clues.pending]),
    ]
    lag, edge_lag, _ = inputs.lags.split(1, 1)
    lags = torch.cat([lag, edge_lag, torch.full_like(lag, 0.3)], 1) / 10
    steps = [shifts.flatten(1, 2) for shifts, _ in found] + [lags[:, :, None] * velocity[:, None]]
    steps.append(2 * consensus(shrink(clues.draft), motion))
    steps.append(2 * nearby(torch.stack([steady - motion.nonlinear, -motion.nonlinear], 1)))
    return torch.cat(steps, 1), torch.cat([texture for _, texture in found], 1)
