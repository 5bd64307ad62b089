"""The `guided` model: evidence, network and composition, for inference and for training."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from evslomo.core import Clip, Gap
from evslomo.models.base import Batch, Model, to_tensor
from evslomo.models.guided.compose import compose, compose_image
from evslomo.models.guided.evidence import Evidence
from evslomo.models.guided.looks import Looks, looks
from evslomo.models.guided.network import Fields, GuidedNet
from evslomo.models.layers import enlarge
from evslomo.models.precision import half_precision
from evslomo.signal.images import within

_INPUTS = ("keys", "origin", "planes", "flows", "scalars")
_FLOOR = (1 / 255) ** 2  # errors below one grey level are not worth learning


def _stacked(fields: Fields) -> Tensor:
    return torch.cat([enlarge(fields.flows), fields.weights, fields.damping, fields.residual], 1)


class Guided(Model):
    @dataclass(frozen=True)
    class Config:
        """Feature widths, refinement passes, and the most pixels at which the network runs."""

        width: int = 48
        fine: int = 32
        passes: tuple[int, ...] = (2, 1)
        pixels: int = 240_000

    context = True

    def __init__(self, config: Config | None = None) -> None:
        super().__init__(config)
        self.net = GuidedNet(self.config.width, self.config.fine, tuple(self.config.passes))

    def forward(self, batch: Batch) -> Fields:
        return self.net(*(batch[name].float() for name in _INPUTS))

    def prepare(self, gap: Gap) -> Looks:
        return looks(gap, within(gap.size, self.config.pixels), self.quality)

    def _fields(self, evidence: Evidence, fractions: Sequence[float]) -> Tensor:
        inputs = [evidence.at(fraction) for fraction in fractions]
        batch = {
            name: torch.from_numpy(np.stack([one[name] for one in inputs])).to(self.device)
            for name in inputs[0]
        }
        with half_precision(self.device):
            fields = _stacked(self(batch))
        fields = fields[..., : evidence.size.height, : evidence.size.width]
        fields[:, 4:8] *= batch["gains"].repeat(1, 2, 1, 1)
        return fields

    def render(self, state: Looks, fractions: Sequence[float]) -> Tensor:
        results = []
        for evidence, mirrored in state:
            first, last = (
                to_tensor(key.image).to(self.device).expand(len(fractions), -1, -1, -1)
                for key in (evidence.gap.first, evidence.gap.last)
            )
            frames = compose(first, last, self._fields(evidence, fractions))
            results.append(frames.flip(-1) if mirrored else frames)
        return torch.stack(results).mean(0)

    def images(
        self, state: Looks, fractions: Sequence[float], like: np.ndarray
    ) -> list[np.ndarray]:
        if self.device.type != "cpu":
            return super().images(state, fractions, like)
        return [self._image(state, fraction) for fraction in fractions]

    def _image(self, state: Looks, fraction: float) -> np.ndarray:
        results = []
        for evidence, mirrored in state:
            fields = self._fields(evidence, [fraction])[0].numpy()
            image = compose_image(evidence.gap.first.image, evidence.gap.last.image, fields)
            results.append(image[:, ::-1] if mirrored else image)
        if len(results) == 1:
            return image
        return np.mean(results, 0, np.float32).round().astype(image.dtype)

    def study(self, clip: Clip) -> list[dict[str, np.ndarray]]:
        """Each true frame's inputs and targets, in half precision to fit many in memory."""
        evidence = Evidence(clip.gap, clip.gap.size)
        colours = np.stack([to_tensor(key.image) for key in (clip.gap.first, clip.gap.last)])
        studied = []
        for n, truth in enumerate(clip.truths):
            arrays = evidence.at(clip.gap.fraction(truth.time_us))
            arrays["truth"] = to_tensor(truth.image).numpy()
            arrays["colours"] = (colours * arrays.pop("gains")[:, None]).reshape(
                -1, *clip.gap.size.shape
            )
            flows = (
                np.full((4, *clip.gap.size.shape), np.nan) if clip.flows is None else clip.flows[n]
            )
            arrays["true_flows"] = (flows[:, ::2, ::2] + flows[:, 1::2, 1::2]) / 2
            studied.append({name: array.astype(np.float16) for name, array in arrays.items()})
        return studied

    def sample(
        self, studied: list[dict[str, np.ndarray]], crop: int, rng: np.random.Generator
    ) -> Batch:
        """A window, mirrored and transposed at random, with the key frames around it."""
        batch = {k: torch.from_numpy(v) for k, v in studied[rng.integers(len(studied))].items()}
        side = batch["truth"].shape[-1]
        left, top = 2 * rng.integers((side - crop) // 2 + 1, size=2)
        mirror_x, mirror_y, transpose = rng.random(3) < 0.5
        flips = [-1] * int(mirror_x) + [-2] * int(mirror_y)
        for name in ("keys", "colours", "planes", "truth", "flows", "true_flows"):
            values, step = batch[name], 2 if name.endswith("flows") else 1
            if name not in ("keys", "colours"):
                values = values[
                    :, top // step : (top + crop) // step, left // step : (left + crop) // step
                ]
            values = values.flip(flips)
            if step == 2:
                signs = torch.tensor([1.0 - 2 * mirror_x, 1.0 - 2 * mirror_y], dtype=values.dtype)
                vectors = values.unflatten(0, (-1, 2)) * signs.view(2, 1, 1)
                values = (vectors.flip(1) if transpose else vectors).flatten(0, 1)
            batch[name] = values.mT if transpose else values
        corner = [side - crop - left if mirror_x else left, side - crop - top if mirror_y else top]
        batch["origin"] = torch.tensor(corner[::-1] if transpose else corner).view(2, 1, 1)
        return batch

    def losses(self, batch: Batch, progress: float) -> Batch:
        """Logs of each sample's errors, so that easy samples count as they do in PSNR.

        True flows count most early in a run, and little at its end.
        """
        batch = {name: values.float() for name, values in batch.items()}
        fields = self(batch)
        first, last = batch["colours"].chunk(2, 1)
        image = compose(first, last, _stacked(fields), batch["origin"])
        error = (image - batch["truth"]).square().mean((1, 2, 3))
        known = batch["true_flows"][:, 0, 0, 0].isfinite()
        misses = (torch.stack(fields.stages) - batch["true_flows"].nan_to_num()).abs()
        flow = ((misses + 0.05).sqrt().mean((2, 3, 4)).log() * known).mean()
        return {"picture": (error + _FLOOR).log().mean(), "flow": (1.2 - progress) * flow}
