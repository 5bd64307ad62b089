"""Methods without a network, to compare with."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from evslomo.core import Contrast, Gap, Span
from evslomo.events.contrast import fit_contrast
from evslomo.events.sums import counts
from evslomo.imaging.flow import dis_flow, linear_flows, resize_flow
from evslomo.imaging.images import luminance, within
from evslomo.models.base import Model, to_tensor
from evslomo.models.layers import sample, sampling_grid

_FLOW_PIXELS = 700_000


class Fade(Model):
    """A cross-fade."""

    uses_events = False

    def render(self, state: Gap, fractions: Sequence[float]) -> Tensor:
        first, last = (to_tensor(key.image).to(self.device) for key in (state.first, state.last))
        return torch.stack([first.lerp(last, fraction) for fraction in fractions])


class Flow(Model):
    """Frames only: both key frames moved along DIS optical flow at constant speed, and blended."""

    uses_events = False

    def prepare(self, gap: Gap) -> tuple[Gap, np.ndarray, np.ndarray]:
        size = within(gap.size, _FLOW_PIXELS)
        first, last = luminance(gap.first.image, size), luminance(gap.last.image, size)
        return gap, dis_flow(first, last), dis_flow(last, first)

    def render(
        self, state: tuple[Gap, np.ndarray, np.ndarray], fractions: Sequence[float]
    ) -> Tensor:
        gap, forward, backward = state
        keys = torch.stack([to_tensor(gap.first.image), to_tensor(gap.last.image)]).to(self.device)
        frames = []
        for fraction in fractions:
            flows = [
                resize_flow(flow, gap.size) for flow in linear_flows(forward, backward, fraction)
            ]
            points = sampling_grid(
                torch.from_numpy(np.stack(flows)).to(self.device).permute(0, 3, 1, 2), keys.shape
            )
            inside = (points.abs() < 1).all(-1)[:, None]
            weights = keys.new_tensor([1 - fraction, fraction]).view(2, 1, 1, 1) * (inside + 1e-3)
            frames.append((sample(keys, points, "bicubic") * weights).sum(0) / weights.sum(0))
        return torch.stack(frames)


class Edi(Model):
    """The first key frame times the brightness change that the events since then add up to."""

    def prepare(self, gap: Gap) -> tuple[Gap, Contrast]:
        return gap, gap.contrast or fit_contrast([gap])

    def render(self, state: tuple[Gap, Contrast], fractions: Sequence[float]) -> Tensor:
        gap, (on, off, dark, _) = state
        spans = [Span(gap.first.time_us, gap.time_us(fraction)) for fraction in fractions]
        sums = np.stack([counts(gap.events.during(span), gap.grid, gap.size) for span in spans])
        ons, offs = torch.from_numpy(sums).to(self.device).chunk(2, 1)
        first = to_tensor(gap.first.image).to(self.device)
        return ((first + dark / 255) * (on * ons - off * offs).exp() - dark / 255).clamp(0, 1)
