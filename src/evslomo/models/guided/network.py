"""The first pass: choose among motions, refine the motion, then weigh the sources.

`Motion` is at half size, in pixels of the working size. Key frames alone pin down its interframe
flow; only events can tell its nonlinear flow.
"""

from typing import Generic, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from evslomo.models.guided.compose import Array, Fields
from evslomo.models.guided.features import STRIDE, Evidence, Inputs, Planes, Scalars
from evslomo.models.guided.parts import (
    WINDOWS,
    Embed,
    Motion,
    Unfold,
    consensus,
    lengths,
    lucas_kanade,
    magnitude,
    smoothing,
)
from evslomo.models.guided.planes import grow, shrink, warp_inside
from evslomo.models.guided.still import easing
from evslomo.models.layers import UNet, conv, enlarge, zero_conv

# A gate that is open at the start of training: sigmoid(_OPEN) * _OPEN_SCALE is 1.
_OPEN, _OPEN_SCALE = 4, 1.018
_MISMATCH = 0.05  # of brightness; where warped key frames differ by more, one of them is occluded


class Course(NamedTuple, Generic[Array]):
    """How things move at one time: all that blending needs, besides that time's `Evidence`."""

    to_first: Array  # (2, H/2, W/2)
    to_last: Array
    hidden: Array  # (H/4, W/4, width): the features from which the network found those flows


class GuidedNet(nn.Module):
    def __init__(self, width: int, fine: int, passes: tuple[int, ...]) -> None:
        """`passes` lists the refinements: 2 for one at half the working size, 1 at the full."""
        super().__init__()
        self.passes = passes
        scalars = len(Scalars._fields)
        self.context = nn.Sequential(conv(scalars, width, 1), nn.Conv2d(width, width, 1))
        self.choose = Choose(width)
        self.refine = nn.ModuleList(Refine(width, 4 // step) for step in passes)
        self.agree = Agree(width)
        self.fuse = Fuse(width, fine)

    def forward(self, inputs: Inputs[Tensor]) -> tuple[Fields[Tensor], list[Motion[Tensor]]]:
        """The fields, and for training the motion after each step."""
        full, context = Level.of(inputs, step=1), self._context(inputs)
        stages, hidden = self._motions(inputs, context)
        return self.fuse(full, stages[-1], hidden + context), stages

    def course(self, inputs: Inputs[Tensor], halved: bool = False) -> Course[Tensor]:
        """The first half of `forward`. It may work on inputs of half their size."""
        if halved:
            keys, planes, guide_flows, even_flows = map(
                shrink, (inputs.keys, inputs.planes, inputs.guide_flows / 2, inputs.even_flows / 2)
            )
            inputs = inputs._replace(
                keys=keys, planes=planes, guide_flows=guide_flows, even_flows=even_flows
            )
        stages, hidden = self._motions(inputs, self._context(inputs))
        to_first, to_last = stages[-1].flows(_fraction(inputs))
        if halved:
            to_first, to_last, hidden = grow(2 * to_first), grow(2 * to_last), enlarge(hidden)
        return Course(to_first, to_last, hidden.movedim(1, -1))

    def blend(self, evidence: Evidence[Tensor], course: Course[Tensor]) -> Fields[Tensor]:
        """The second half of `forward`."""
        full, context = Level.of(evidence, step=1), self._context(evidence)
        hidden = course.hidden.to(context.dtype).movedim(-1, 1)
        return self.fuse(full, Motion.of(course[:2], full.tau), hidden + context)

    def _context(self, evidence: Evidence[Tensor] | Inputs[Tensor]) -> Tensor:
        """As a row of features, which is added faster than a single pixel is."""
        pixel, width = self.context(2 * evidence.scalars - 1), evidence.planes.shape[3] // STRIDE
        return pixel.expand(-1, -1, 1, width).contiguous(memory_format=torch.channels_last)

    def _motions(
        self, inputs: Inputs[Tensor], context: Tensor
    ) -> tuple[list[Motion[Tensor]], Tensor]:
        full, half = Level.of(inputs, step=1), Level.of(inputs, step=2)
        motion, hidden = self.choose(half, inputs, context)
        stages = [motion]
        for step, refine in zip(self.passes, self.refine, strict=True):
            motion, hidden = refine(full if step == 1 else half, motion, hidden + context)
            stages.append(motion)
        return [*stages, self.agree(half, motion, hidden + context)], hidden


def _fraction(evidence: Evidence[Tensor] | Inputs[Tensor]) -> Tensor:
    return Scalars(*evidence.scalars.split(1, 1)).fraction


class Warped(NamedTuple):
    """Both key frames moved to the new frame's time, and their even mix."""

    first: Tensor
    last: Tensor
    mix: Tensor
    inside: Tensor  # (N, 2, H, W): 1 where each came from within the view


class Level(NamedTuple):
    """The inputs at full or half working size: a pixel is `step` pixels of the working size."""

    keys: Tensor
    origin: Tensor
    planes: Planes[Tensor]
    tau: Tensor
    step: int

    @classmethod
    def of(cls, inputs: Evidence[Tensor] | Inputs[Tensor], step: int) -> "Level":
        keys, planes = (x if step == 1 else shrink(x) for x in (inputs.keys, inputs.planes))
        return cls(keys, inputs.origin, Planes(*planes.split(1, 1)), _fraction(inputs), step)

    @property
    def ease(self) -> Tensor:
        return easing(self.tau)

    def warped(self, motion: Motion[Tensor]) -> Warped:
        flows = torch.stack(motion.flows(self.tau), 1).detach() + self.origin[:, None]
        flows = grow(flows.flatten(0, 1)) if self.step == 1 else flows.flatten(0, 1) / self.step
        found = warp_inside(self.keys.flatten(0, 1)[:, None], flows)
        moved, inside = (planes.view(-1, 2, *flows.shape[-2:]) for planes in found)
        first, last = moved.chunk(2, 1)
        return Warped(first, last, torch.lerp(first, last, self.tau), inside)


class Choose(nn.Module):
    """Mix the guide's motion, the key frames' even motion and none, by how well each fits."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.embed = Embed(
            width, 2, errors=7, flows=6, inside=2, guide=1, counts=2, seen=1, near=1, miss=1
        )
        self.body = UNet(width, [width, width * 4 // 3, 2 * width], kernel=1)
        self.out = Unfold(width, gates=4, nonlinear=2, interframe=2)

    def forward(
        self, level: Level, inputs: Inputs[Tensor], context: Tensor
    ) -> tuple[Motion[Tensor], Tensor]:
        known, tau, ease = level.planes, level.tau, level.ease
        guided = Motion.of(inputs.guide_flows.chunk(2, 1), tau)
        even = Motion.of(inputs.even_flows.chunk(2, 1), tau)
        still = torch.lerp(known.first, known.last, tau)
        errors = [known.first - known.last, known.guide - still, known.closing]
        for motion in (guided, even):
            warped = level.warped(motion)
            errors += [warped.first - warped.last, known.guide - warped.mix]
        flows = [guided.nonlinear - even.nonlinear, guided.interframe - even.interframe]
        features = self.embed(
            errors=magnitude(torch.cat(errors, 1)),
            flows=F.softsign(torch.cat([*flows, even.interframe / 4], 1) / 2),
            inside=warped.inside,
            guide=known.guide,
            counts=[known.before, known.after],
            seen=known.seen,
            near=(known.recent + known.coming) * 4,
            miss=(known.guide - warped.mix) * 4,
        )
        hidden = self.body(features + context)
        gates, nonlinear_shift, interframe_shift = self.out(hidden)
        use_nonlinear, use_interframe, moves, ahead = gates.chunk(4, 1)
        interframe = torch.lerp(
            even.interframe, guided.interframe, torch.sigmoid(use_interframe - 1)
        )
        nonlinear = torch.lerp(even.nonlinear, guided.nonlinear, torch.sigmoid(use_nonlinear))
        nonlinear = nonlinear + 0.1 * ahead * ease * interframe
        moves = torch.sigmoid(moves + _OPEN) * _OPEN_SCALE
        return Motion(
            moves * nonlinear + ease * nonlinear_shift, moves * interframe + ease * interframe_shift
        ), hidden


class Refine(nn.Module):
    """One Lucas-Kanade step, of which the network decides how much to take from each window.

    The difference between the warped key frames corrects the interframe flow, and the difference
    of their mix from the guide corrects the nonlinear flow.
    """

    def __init__(self, width: int, block: int) -> None:
        super().__init__()
        windows = len(WINDOWS)
        self.embed = Embed(width, block, errors=2, magnitudes=2)
        self.hints = Embed(width, 1, steps=4 * windows, texture=windows, nonlinear=2)
        self.body = UNet(width, [width, width * 4 // 3], kernel=1)
        self.gates = zero_conv(width, 1 + 2 * windows, 1)
        self.out = Unfold(width, nonlinear=2, interframe=2)

    def forward(
        self, level: Level, motion: Motion[Tensor], hidden: Tensor
    ) -> tuple[Motion[Tensor], Tensor]:
        known, warped = level.planes, level.warped(motion)
        mismatch = warped.first - warped.last
        miss = (known.guide + 0.5 * known.pending - warped.mix) * known.seen
        weight = warped.inside.prod(1, keepdim=True) / (1 + (mismatch / _MISMATCH).square())
        steps, texture = lucas_kanade(warped.mix, weight, [miss, mismatch], level.step)
        coarse = Motion(*(shrink(flow.detach()) for flow in motion))
        hints = self.hints(
            steps=F.softsign(2 * steps.flatten(1, 3)),
            texture=texture,
            nonlinear=F.softsign(coarse.nonlinear),
        )
        features = self.embed(
            errors=[mismatch * 4, miss * 4], magnitudes=[magnitude(mismatch), magnitude(miss)]
        )
        hidden = hidden + self.body(hidden + features + hints)
        ahead, shares = self.gates(hidden).float().contiguous().tensor_split([1], 1)
        shares = (shares + 0.15).unflatten(1, (len(WINDOWS), 2, 1))
        nonlinear, interframe = (shares * steps).sum(1).unbind(1)
        nonlinear = nonlinear + 0.03 * ahead * coarse.interframe
        parts = zip(motion, (nonlinear, interframe), self.out(hidden), strict=True)
        return Motion(
            *(flow + level.ease * (grow(step) + 0.3 * free) for flow, step, free in parts)
        ), hidden


class Agree(nn.Module):
    """Draw the nonlinear flow towards what the motion around implies, where that seems right."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.hints = Embed(width, 1, lengths=4)
        self.gates = nn.Sequential(nn.ReLU(), conv(width, width, 1), zero_conv(width, 2, 1))

    def forward(self, level: Level, motion: Motion[Tensor], hidden: Tensor) -> Motion[Tensor]:
        coarse = Motion(*(shrink(flow.detach()) for flow in motion))
        shifts = consensus(level.warped(motion).mix, coarse)
        shares = self.gates(hidden + self.hints(lengths=lengths(shifts))).float().contiguous() + 0.2
        shift = grow((shares[:, :, None] * shifts).sum(1))
        return motion._replace(nonlinear=motion.nonlinear + shift)


class Fuse(nn.Module):
    """Weigh the warped key frames, the unmoved ones and the guide at every pixel."""

    def __init__(self, width: int, fine: int) -> None:
        super().__init__()
        self.embed = Embed(fine, 2, changes=10, magnitudes=3, mix=1, inside=2, counts=2)
        self.down = conv(fine, width, 2, 2)
        self.middle = conv(width, width)
        self.up = nn.Conv2d(width, fine, 1)
        self.body = nn.Sequential(conv(fine, fine), conv(fine, fine))
        self.out = Unfold(fine, logits=4, trust=1, lead=1, smooth=1, quiet=1, rest=1, grey=1)

    def _embedded(self, known: Planes[Tensor], warped: Warped, blurring: Tensor) -> Tensor:
        first, last, mix, inside = warped
        differences = [first - last, known.guide - mix, known.first - mix, known.last - mix]
        magnitudes = [magnitude(each) for each in (*differences[:2], known.first - known.last)]
        changes = [difference.mul_(4) for difference in differences] + [8 * blurring]
        changes += [4 * each for each in (known.closing, known.pending, known.recent, known.coming)]
        return self.embed(
            changes=[*changes, 16 * known.quieting],
            magnitudes=magnitudes,
            mix=mix,
            inside=inside,
            counts=[known.before, known.after],
        )

    def forward(self, level: Level, motion: Motion[Tensor], hidden: Tensor) -> Fields[Tensor]:
        known, tau, ease = level.planes, level.tau, level.ease
        first, last, mix, inside = warped = level.warped(motion)
        blurring = smoothing(mix)
        fine = self._embedded(known, warped, blurring)
        coarse = self.up(self.middle(hidden + self.down(F.relu(fine))))
        fine = enlarge(coarse).add_(fine).relu_()
        logits, trust, lead, smooth, quiet, rest, grey = self.out(fine + self.body(fine), ease)

        even = torch.cat([1 - tau, tau], 1)
        prior = torch.cat([even * (inside + 0.01), (even * 0.03).expand_as(inside)], 1)
        weights = prior * (2 * logits).clamp(-12, 12).exp()
        weights = weights / weights.sum(1, keepdim=True)
        blend = (weights * torch.cat([first, last, known.first, known.last], 1)).sum(
            1, keepdim=True
        )
        trust = torch.sigmoid(2 * trust - 2) * ease * known.seen
        guide = known.guide + 0.5 * known.pending + lead * (known.recent + known.coming)
        residual = trust * (guide - blend) + smooth * blurring + 0.05 * rest
        residual = residual + 2 * quiet * known.quieting

        # Where the guide takes over, detail finer than the working size is a ghost: damp it.
        damping = trust * trust * known.active
        # Where it overrules the blend, the blend may have the colour of another object.
        overruled = (8 * residual.detach()).square()
        warped, unmoved = weights.chunk(2, 1)
        return Fields(
            *motion.flows(tau),
            warped=warped * known.active,
            unmoved=torch.lerp(even, unmoved, known.active),
            damping=damping,
            residual=residual * known.active + damping * blend,
            greying=torch.sigmoid(2 * grey) * overruled / (1 + overruled) * known.active,
        )
