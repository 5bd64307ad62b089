"""The `guided` model: evidence, networks and composition, for inference and for training."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from evslomo.core import Clip, Frame, Gap, InputError, Size
from evslomo.imaging.images import within
from evslomo.models.base import Batch, Model, to_tensor
from evslomo.models.guided.compose import compose, compose_image, gained
from evslomo.models.guided.evidence import Evidence, Inputs
from evslomo.models.guided.network import Fields, GuidedNet
from evslomo.models.guided.refinement.draft import Draft, onward_flows
from evslomo.models.guided.refinement.knots import Knots, rehearse, remembering
from evslomo.models.guided.refinement.polish import Polish
from evslomo.models.guided.refinement.replay import Replay
from evslomo.models.guided.samples import example, window
from evslomo.models.precision import half_precision

_FLOOR = (1 / 255) ** 2  # errors below one grey level are not worth learning
_CLOSER = 4 / 3

Look = Evidence | Draft
"""The per-gap work at one working size, for one pass or for two."""


class Guided(Model):
    @dataclass(frozen=True)
    class Config:
        """Feature widths, refinement passes, and the most pixels at which the network runs.

        `polish` is the width of the second pass, which the best quality adds; 0 is none.
        """

        width: int = 48
        fine: int = 32
        passes: tuple[int, ...] = (2, 1)
        pixels: int = 240_000
        polish: int = 0

    context = True

    def __init__(self, config: Config | None = None) -> None:
        super().__init__(config)
        self.net = GuidedNet(self.config.width, self.config.fine, tuple(self.config.passes))
        self.polish = Polish(self.config.polish) if self.config.polish else None

    def forward(self, batch: Batch) -> Fields:
        names = ("keys", "origin", "planes", "flows", "scalars")
        return self.net(*(batch[name].float() for name in names))

    def _polished(self, batch: Batch) -> Sequence[Tensor]:
        assert self.polish
        return self.polish(*(batch[name] for name in ("planes", "fine_flows", "blend", "scalars")))

    def _batch(self, inputs: Sequence[Inputs]) -> Batch:
        return {
            name: torch.from_numpy(np.stack([one[name] for one in inputs])).to(self.device)
            for name in inputs[0]
        }

    def _first_pass(self, inputs: Inputs) -> np.ndarray:
        with torch.no_grad(), half_precision(self.device):
            return self(self._batch([inputs])).stacked()[0].cpu().numpy()

    def _looks(self, gap: Gap, sizes: Sequence[Size]) -> list[Look]:
        evidence = [Evidence(gap, size) for size in sizes]
        if self.quality == "standard" or not self.polish:
            return [*evidence]
        first_pass = remembering(self._first_pass)
        images, detours = rehearse(evidence[0], first_pass)
        knots, replay = Knots(images, detours, sizes[0]), Replay(evidence[0], images)
        shared = knots, replay, onward_flows(gap, sizes[0])
        closer = (Draft(each, self._first_pass, *shared) for each in evidence[1:])
        return [Draft(evidence[0], first_pass, *shared), *closer]

    def prepare(self, gap: Gap) -> list[Look]:
        """The best quality adds a closer look. Its errors differ, so the mean of both is better."""
        size = within(gap.size, self.config.pixels)
        closer = Size(*(round(n * _CLOSER) for n in size))
        return self._looks(gap, [size, closer] if self.quality == "best" else [size])

    def _layers(self, look: Look, fractions: Sequence[float]) -> list[tuple[Frame, Frame, Tensor]]:
        """Pairs of key frames with their fields. Composed, they add up to the new frames."""
        batch = self._batch([look.at(fraction) for fraction in fractions])
        with half_precision(self.device):
            fields = self._polished(batch) if isinstance(look, Draft) else [self(batch).stacked()]
        evidence, keys = look.evidence if isinstance(look, Draft) else look, look.frames
        return [
            (keys[2 * n], keys[2 * n + 1], evidence.cut(gained(layer, gains)))
            for n, (layer, gains) in enumerate(zip(fields, batch["gains"].split(2, 1), strict=True))
        ]

    def render(self, state: list[Look], fractions: Sequence[float]) -> Tensor:
        def batched(key: Frame) -> Tensor:
            return to_tensor(key.image).to(self.device).expand(len(fractions), -1, -1, -1)

        layers = (layer for look in state for layer in self._layers(look, fractions))
        first, *rest = (compose(batched(a), batched(b), fields) for a, b, fields in layers)
        return sum(rest, first) / len(state)

    def images(
        self, state: list[Look], fractions: Sequence[float], like: np.ndarray
    ) -> list[np.ndarray]:
        if self.device.type != "cpu":
            return super().images(state, fractions, like)
        return [self._image(state, fraction, like) for fraction in fractions]

    def _image(self, state: list[Look], fraction: float, like: np.ndarray) -> np.ndarray:
        layers = [
            (first.image, last.image, fields[0].numpy())
            for look in state
            for first, last, fields in self._layers(look, [fraction])
        ]
        if len(layers) == 1:
            return compose_image(*layers[0])
        # Parts are added in 16 bits, as rounding each to 8 would show.
        white, total = np.iinfo(like.dtype).max, np.zeros(like.shape, np.float32)
        deepen = np.uint16(65535 // white)
        for first, last, fields in layers:
            total += compose_image(first * deepen, last * deepen, fields)
        return (total / (len(state) * int(deepen))).round().clip(0, white).astype(like.dtype)

    def objective(self, stage: str) -> "Guided":
        self.quality = "best" if stage == "refinement" else "standard"
        return self

    def study(self, clip: Clip) -> list[Inputs]:
        """Examples for the first pass; at the best quality, for the second pass alone."""
        if self.quality == "best" and not self.polish:
            raise InputError("This model has no second pass to train.", "Set config.polish.")
        (look,), studied = self._looks(clip.gap, [clip.gap.size]), []
        for n, truth in enumerate(clip.truths):
            inputs = look.at(clip.gap.fraction(truth.time_us))
            if isinstance(look, Evidence):
                unknown = np.full((4, *clip.gap.size.shape), np.nan)
                flows = unknown if clip.flows is None else clip.flows[n]
                inputs["true_flows"] = (flows[:, ::2, ::2] + flows[:, 1::2, 1::2]) / 2
            studied.append(example(inputs, look.frames, truth))
        return studied

    def sample(self, studied: list[Inputs], crop: int, rng: np.random.Generator) -> Batch:
        return window(studied[rng.integers(len(studied))], crop, rng)

    def losses(self, batch: Batch, progress: float) -> Batch:
        """Logs of each sample's errors, so that easy samples count as they do in PSNR.

        True flows count most early in a run, and little at its end.
        """
        batch = {name: values.float() for name, values in batch.items()}
        if self.quality == "best":
            return {"picture": _picture_loss(batch, self._polished(batch))}
        fields = self(batch)
        known = batch["true_flows"][:, 0, 0, 0].isfinite()
        misses = (torch.stack(fields.stages) - batch["true_flows"].nan_to_num()).abs()
        flow = ((misses + 0.05).sqrt().mean((2, 3, 4)).log() * known).mean()
        picture = _picture_loss(batch, [fields.stacked()])
        return {"picture": picture, "flow": (1.2 - progress) * flow}


def _picture_loss(batch: Batch, layers: Sequence[Tensor]) -> Tensor:
    truth = batch["truth"]
    error = -truth
    for keys, fields in zip(batch["colours"].chunk(len(layers), 1), layers, strict=True):
        first, last = keys.chunk(2, 1)
        error = error + compose(first, last, fields, batch["origin"])
    error = error.masked_fill((truth == 1) & (error > 0), 0)  # The output is cut off at white too.
    return (error.square().mean((1, 2, 3)) + _FLOOR).log().mean()
