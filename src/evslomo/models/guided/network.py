"""The network: choose among motion hypotheses, refine the motion, then weigh the sources.

Motion is four channels at half size, in pixels of the working size: the `detour` of the new
frame's pixel from a straight, even path, and its whole `travel` from the first key frame to the
last. Key frames alone pin down the travel; only events can tell the detour.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from evslomo.models.guided.evidence import Planes
from evslomo.models.guided.parts import (
    WINDOWS,
    Embed,
    Unfold,
    consensus,
    easing,
    lengths,
    lucas_kanade,
    magnitude,
    shrink,
    smoothing,
    to_flows,
    to_motion,
)
from evslomo.models.layers import UNet, conv, enlarge, sample, sampling_grid, zero_conv

SCALARS = 6


class Fields(NamedTuple):
    """How to make the new frame, at the working size; `compose` applies it at any size."""

    flows: Tensor  # (N, 4, H/2, W/2): to the first key frame, then to the last
    weights: Tensor  # (N, 4, H, W): of both warped key frames, then of both as they are
    damping: Tensor  # (N, 1, H, W): the share of the mixture's luminance to take away
    residual: Tensor  # (N, 1, H, W): the luminance to add
    greying: Tensor  # (N, 1, H, W): the share of the mixture's colour to take away
    stages: list[Tensor]  # the flows after each pass, for training

    def stacked(self) -> Tensor:
        """(N, 11, H, W), as `compose` takes them."""
        return torch.cat([enlarge(self.flows), *self[1:-1]], 1)


class View(NamedTuple):
    """The inputs at full or half working size."""

    keys: Tensor
    origin: Tensor
    planes: Planes[Tensor]
    tau: Tensor
    step: int

    def warped(self, motion: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Both key frames moved to the target, their even mix, and where each lies in view."""
        flows = to_flows(motion.detach(), self.tau).unflatten(1, (2, 2))
        flows = (flows + self.origin[:, None]).flatten(0, 1)
        flows = enlarge(flows) if self.step == 1 else flows
        points = sampling_grid(flows, self.keys.shape, self.step)
        moved = sample(self.keys.flatten(0, 1)[:, None], points).view(-1, 2, *flows.shape[-2:])
        reach = torch.maximum(points[..., 0].abs(), points[..., 1].abs())
        inside = reach.lt_(1).view_as(moved)
        a, b = moved.chunk(2, 1)
        return a, b, torch.lerp(a, b, self.tau), inside


class Choose(nn.Module):
    """Mix the guide's motion, the key frames' even motion and none, by how well each fits."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.embed = Embed(21, width, 2)
        self.body = UNet(width, [width, width * 4 // 3, 2 * width], kernel=1)
        self.out = Unfold(width, 8)

    def forward(
        self, view: View, flows: Tensor, context: Tensor, ease: Tensor
    ) -> tuple[Tensor, Tensor]:
        known = view.planes
        guided, even = (to_motion(pair, view.tau) for pair in flows.chunk(2, 1))
        still = torch.lerp(known.first, known.last, view.tau)
        errors = [known.first - known.last, known.guide - still, known.closing]
        for motion in (guided, even):
            a, b, mix, inside = view.warped(motion)
            errors += [a - b, known.guide - mix]
        hints = torch.cat([guided - even, even[:, 2:] / 4], 1)
        features = self.embed(
            magnitude(torch.cat(errors, 1)),
            F.softsign(hints / 2),
            inside,
            known.guide,
            known.before,
            known.after,
            known.seen,
            (known.recent + known.coming) * 4,
            (known.guide - mix) * 4,
        )
        hidden = self.body(features + context)
        trust, shift = self.out(hidden).chunk(2, 1)
        use_detour, use_travel, moves, scale = trust.chunk(4, 1)
        detour = torch.lerp(even[:, :2], guided[:, :2], torch.sigmoid(use_detour))
        travel = torch.lerp(even[:, 2:], guided[:, 2:], torch.sigmoid(use_travel - 1))
        motion = torch.cat([detour + 0.1 * scale * ease * travel, travel], 1)
        return motion * torch.sigmoid(moves + 4) * 1.018 + shift * ease, hidden


class Refine(nn.Module):
    """One Lucas-Kanade step, of which the network decides how much to take from each window.

    The difference between the warped key frames corrects the travel, and the difference of
    their mix from the guide corrects the detour.
    """

    def __init__(self, width: int, block: int) -> None:
        super().__init__()
        self.embed = Embed(4, width, block)
        self.hints = Embed(5 * len(WINDOWS) + 2, width, 1)
        self.body = UNet(width, [width, width * 4 // 3], kernel=1)
        self.gates = zero_conv(width, 2 * len(WINDOWS) + 1, 1)
        self.out = Unfold(width, 4)

    def forward(
        self, view: View, motion: Tensor, hidden: Tensor, ease: Tensor
    ) -> tuple[Tensor, Tensor]:
        known = view.planes
        a, b, mix, inside = view.warped(motion)
        mismatch, miss = a - b, (known.guide + 0.5 * known.pending - mix) * known.seen
        weight = inside[:, :1] * inside[:, 1:] / (1 + 400 * mismatch * mismatch)
        steps, texture = lucas_kanade(mix, weight, [miss, mismatch], view.step)
        coarse = shrink(motion.detach())
        hints = self.hints(F.softsign(2 * steps.flatten(1, 3)), texture, F.softsign(coarse[:, :2]))
        features = self.embed(mismatch * 4, miss * 4, magnitude(mismatch), magnitude(miss))
        hidden = hidden + self.body(hidden + features + hints)
        gates = self.gates(hidden).float().contiguous()
        shares = (gates[:, 1:] + 0.15).unflatten(1, (len(WINDOWS), 2, 1))
        detour, travel = (shares * steps).sum(1).unbind(1)
        update = torch.cat([detour + 0.03 * gates[:, :1] * coarse[:, 2:], travel], 1)
        return motion + ease * (enlarge(update) + 0.3 * self.out(hidden)), hidden


class Agree(nn.Module):
    """Draw each detour towards what the motion around it implies, as far as that seems right."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.hints = Embed(4, width, 1)
        self.gates = nn.Sequential(nn.ReLU(), conv(width, width, 1), zero_conv(width, 2, 1))

    def forward(self, view: View, motion: Tensor, hidden: Tensor) -> Tensor:
        shifts = consensus(view.warped(motion)[2], *shrink(motion.detach()).chunk(2, 1))
        shares = self.gates(hidden + self.hints(lengths(shifts))).float().contiguous() + 0.2
        return motion + F.pad(enlarge((shares[:, :, None] * shifts).sum(1)), (0, 0, 0, 0, 0, 2))


class Fuse(nn.Module):
    """Weigh the warped key frames, the unmoved ones and the guide at every pixel."""

    def __init__(self, width: int, fine: int) -> None:
        super().__init__()
        self.embed = Embed(18, fine, 2)
        self.down = conv(fine, width, 2, 2)
        self.middle = conv(width, width)
        self.up = nn.Conv2d(width, fine, 1)
        self.body = nn.Sequential(conv(fine, fine), conv(fine, fine))
        self.out = Unfold(fine, 10)

    def forward(
        self, view: View, motion: Tensor, hidden: Tensor, ease: Tensor
    ) -> tuple[Tensor, ...]:
        known, tau = view.planes, view.tau
        a, b, mix, inside = view.warped(motion)
        mismatch, miss, blurring = a - b, known.guide - mix, smoothing(mix)
        changes = [mismatch, miss, known.first - mix, known.last - mix, 2 * blurring]
        changes += [known.closing, known.pending, known.recent, known.coming, 4 * known.quieting]
        fine = self.embed(
            *(4 * change for change in changes),
            magnitude(mismatch),
            magnitude(miss),
            magnitude(known.first - known.last),
            mix,
            inside,
            known.before,
            known.after,
        )
        coarse = self.up(self.middle(hidden + self.down(F.relu(fine))))
        fine = enlarge(coarse).add_(fine).relu_()
        logits, gates = self.out(fine + self.body(fine)).mul_(ease).split([4, 6], 1)

        even = torch.cat([1 - tau, tau], 1)
        prior = torch.cat([even * (inside + 0.01), (even * 0.03).expand_as(inside)], 1)
        weights = prior * (2 * logits).clamp(-12, 12).exp()
        weights = weights / weights.sum(1, keepdim=True)
        mixture = (weights * torch.cat([a, b, known.first, known.last], 1)).sum(1, keepdim=True)
        trust, lead, smooth, quiet, rest, grey = gates.split(1, 1)
        trust = torch.sigmoid(2 * trust - 2) * ease * known.seen
        guide = known.guide + 0.5 * known.pending + lead * (known.recent + known.coming)
        residual = trust * (guide - mixture) + smooth * blurring + 0.05 * rest
        residual = residual + 2 * quiet * known.quieting

        # Where the guide takes over, detail finer than the working size is a ghost: damp it.
        damping = trust * trust * known.active
        # Where it overrules the blend, the blend may have the colour of another object.
        overruled = (8 * residual.detach()).square()
        greying = torch.sigmoid(2 * grey) * overruled / (1 + overruled) * known.active
        weights = torch.lerp(F.pad(even, (0, 0, 0, 0, 2, 0)), weights, known.active)
        return weights, damping, residual * known.active + damping * mixture, greying


class GuidedNet(nn.Module):
    def __init__(self, width: int, fine: int, passes: tuple[int, ...]) -> None:
        """`passes` lists the refinements: 2 for one at half the working size, 1 at the full."""
        super().__init__()
        self.passes = passes
        self.context = nn.Sequential(conv(SCALARS, width, 1), nn.Conv2d(width, width, 1))
        self.choose = Choose(width)
        self.refine = nn.ModuleList(Refine(width, 4 // step) for step in passes)
        self.agree = Agree(width)
        self.fuse = Fuse(width, fine)

    def forward(
        self, keys: Tensor, origin: Tensor, planes: Tensor, flows: Tensor, scalars: Tensor
    ) -> Fields:
        """Fields for a window of H x W pixels whose corner is at `origin` (N, 2, 1, 1) in `keys`.

        `keys` (N, 2, any, any) is both key frames' luminance, `planes` (N, 12, H, W) is as
        `Planes` lists, `flows` (N, 8, H/2, W/2) is the guide's flows to both key frames and then
        the even ones, and `scalars` (N, 6, 1, 1) starts with the fraction of the gap.
        """
        tau = scalars[:, :1]
        ease = easing(tau)
        views = {
            1: View(keys, origin, Planes(*planes.split(1, 1)), tau, 1),
            2: View(shrink(keys), origin, Planes(*shrink(planes).split(1, 1)), tau, 2),
        }
        context = self.context(2 * scalars - 1)
        motion, hidden = self.choose(views[2], flows, context, ease)
        stages = [to_flows(motion, tau)]
        for step, refine in zip(self.passes, self.refine, strict=True):
            motion, hidden = refine(views[step], motion, hidden + context, ease)
            stages.append(to_flows(motion, tau))
        motion = self.agree(views[2], motion, hidden + context)
        stages.append(to_flows(motion, tau))
        weights, damping, residual, greying = self.fuse(views[1], motion, hidden + context, ease)
        return Fields(stages[-1], weights, damping, residual, greying, stages)
