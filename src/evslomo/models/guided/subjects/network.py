"""The subjects' network: at each pixel, how much to take from each source."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from evslomo.models.guided.parts import Embed, Unfold, magnitude
from evslomo.models.guided.subjects.sources import CHANNELS, WEIGHED, Events, SubjectInputs
from evslomo.models.layers import UNet, conv

_FLOWED_LOGIT = 1.5  # Untrained, the network mostly keeps the frame as it was.


class SubjectNet(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.embed = Embed(
            width,
            2,
            misses=WEIGHED,
            magnitudes=WEIGHED,
            priors=CHANNELS.priors,
            differences=CHANNELS.differences,
            layers=CHANNELS.layers,
            events=CHANNELS.events,
        )
        self.body = UNet(width, [width, width * 4 // 3, 2 * width], kernel=1)
        self.fine = conv(width, width, 1)
        self.out = Unfold(width, logits=WEIGHED, sharpness=1, edges=2, trust=1, lead=1)

    def forward(self, inputs: SubjectInputs[Tensor]) -> tuple[Tensor, Tensor]:
        """The weights of all `Sources` (N, sources, H, W), and luminance to add (N, 1, H, W)."""
        events, lights = Events(*inputs.events.split(1, 1)), inputs.lights[:, :WEIGHED]
        # Relative to the brightness, as the guide's errors are.
        misses = (lights - events.guide) / (lights + events.guide + 0.2) * events.seen
        magnitudes = magnitude(misses / 2)
        changes = {name: 4 * getattr(events, name) for name in ("closing", "recent", "coming")}
        features = self.embed(
            misses=F.softsign(6 * misses),
            magnitudes=magnitudes,
            priors=inputs.priors,
            differences=inputs.differences - 0.5,
            layers=inputs.layers,
            events=events._replace(**changes),
        )
        hidden = self.fine(self.body(features) + features)
        logits, sharpness, edges, trust, lead = self.out(hidden)

        logits = 3 * logits - (1 + 2 * sharpness) * magnitudes + (inputs.priors + 1e-6).log()
        shares = (
            logits
            + _FLOWED_LOGIT * (torch.arange(WEIGHED, device=logits.device) == 0).view(-1, 1, 1)
        ).softmax(1)
        guide = events.guide + lead * (events.recent + events.coming)
        blend = (shares * lights).sum(1, keepdim=True)
        residual = torch.sigmoid(2 * trust - 3) * events.seen * (guide - blend)

        # At a soft edge, the subject's pixel is freed of the background that it was filmed against.
        near = shares[:, 1:3]
        edges = edges * 4 * near * (1 - near.sum(1, keepdim=True))
        weights = torch.cat([shares[:, :1], near + edges, shares[:, 3:], -edges], 1)
        return weights, residual
