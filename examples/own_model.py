"""A model of your own: a small network that corrects a cross-fade from the events.

evslomo train --model own_model.py:Corrector --data photos/ -o run --minutes 5
evslomo evaluate davis.aedat4 --model own_model.py:Corrector@run/weights.safetensors --model guided
"""

import torch
from torch import nn

import evslomo
from evslomo.core import Span
from evslomo.events.sums import counts
from evslomo.models import random_crop, to_tensor


def inputs(gap, fraction):
    """The cross-fade, and the ON and OFF events at each pixel before and after its time."""
    time_us = gap.time_us(fraction)
    spans = Span(gap.first.time_us, time_us), Span(time_us, gap.last.time_us)
    events = [counts(gap.events.during(span), gap.grid, gap.size) for span in spans]
    fade = torch.lerp(to_tensor(gap.first.image), to_tensor(gap.last.image), fraction)
    return {"fade": fade, "events": torch.cat([torch.from_numpy(pair) for pair in events])}


class Corrector(evslomo.Model):
    """Brightens or darkens each pixel of a cross-fade as its events suggest."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(4, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 1, 3, padding=1, bias=False)
        )
        nn.init.zeros_(self.layers[-1].weight)  # Untrained, it is a cross-fade.

    def forward(self, fade, events):
        return fade * (1 + self.layers(events.log1p()))

    def render(self, gap, fractions):
        """All that `interpolate` and `evaluate` need: (N, 1 or 3, H, W) frames from 0 to 1."""
        batch = torch.utils.data.default_collate([inputs(gap, each) for each in fractions])
        return self(batch["fade"].to(self.device), batch["events"].to(self.device))

    def sample(self, clip, crop, rng):
        """For `train`: the tensors of one example."""
        clip = random_crop(clip, crop, rng)
        truth = clip.truths[rng.integers(len(clip.truths))]
        fraction = clip.gap.fraction(truth.time_us)
        return inputs(clip.gap, fraction) | {"truth": to_tensor(truth.image)}

    def losses(self, batch, progress):
        """For `train`: named terms, which are added up."""
        return {"l1": (self(batch["fade"], batch["events"]) - batch["truth"]).abs().mean()}
