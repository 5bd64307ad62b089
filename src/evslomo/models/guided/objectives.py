"""How each of the three networks is trained: its examples, their random crops, and its loss."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from evslomo.core import Clip, Frame, InputError
from evslomo.core.gap import Region
from evslomo.imaging.images import as_rgb8
from evslomo.models.base import Batch, Losses, Objective, Sample, to_tensor
from evslomo.models.catalogue import load_model
from evslomo.models.guided.compose import Fields, compose
from evslomo.models.guided.features import Calibration, GapFeatures, Inputs, Scalars
from evslomo.models.guided.first_pass import FirstPass
from evslomo.models.guided.model import Guided, shipped_tracker
from evslomo.models.guided.refinement.inputs import RefinementInputs
from evslomo.models.guided.refinement.second_pass import refinement_features
from evslomo.models.guided.subjects.sources import CHANNELS, SubjectInputs, SubjectSources
from evslomo.models.guided.subjects.tracking import SubjectSearch

_LEAST_ERROR = 1 / 255  # Errors below one grey level are not worth learning.
_UNCUT = ("keys", "colours")  # Flows may point at any part of these.
_AT_A_SUBJECT = 0.8  # the share of the subjects' samples that are centred near one

Example = dict[str, np.ndarray]


def objective(model: Guided, stage: str) -> Objective:
    stages = {
        "": (FirstPassObjective, "width"),
        "subjects": (SubjectObjective, "subjects"),
        "refinement": (RefinementObjective, "polish"),
    }
    if stage not in stages:
        raise InputError(f"guided has no stage {stage!r}.", "Choose subjects, refinement or none.")
    kind, width = stages[stage]
    if not getattr(model.config, width):
        raise InputError(f"This model has no network for {stage} to train.", f"Set config.{width}.")
    return kind(model)


class FirstPassObjective:
    def __init__(self, model: Guided) -> None:
        self.model = model

    def validate(self, clip: Clip) -> tuple[float, np.ndarray | None]:
        return self.model.validate(clip)

    def study(self, clip: Clip) -> list[Example]:
        features, examples = _features(clip), []
        unknown = np.full((len(clip.truths), 4, *clip.gap.size.shape), np.nan)
        for truth, flows in zip(
            clip.truths, unknown if clip.flows is None else clip.flows, strict=True
        ):
            inputs = features.at(clip.gap.fraction(truth.time_us))._asdict()
            inputs["true_flows"] = (flows[:, ::2, ::2] + flows[:, 1::2, 1::2]) / 2
            examples.append(_example(inputs, [clip.gap.first, clip.gap.last], truth))
        return examples

    def sample(self, studied: list[Example], crop: int, rng: np.random.Generator) -> Sample:
        example = studied[rng.integers(len(studied))]
        return _window(
            example,
            2 * rng.integers((example["truth"].shape[-1] - crop) // 2 + 1, size=2),
            crop,
            rng,
        )

    def losses(self, batch: Batch, progress: float) -> Losses:
        """True flows count most early in a run, and little at its end."""
        batch = {name: values.float() for name, values in batch.items()}
        fields, stages = self.model.net(_record(Inputs, batch))
        tau = Scalars(*batch["scalars"].split(1, 1)).fraction
        flows = torch.stack([torch.cat(motion.flows(tau), 1) for motion in stages])
        known = batch["true_flows"][:, 0, 0, 0].isfinite()
        misses = (flows - batch["true_flows"].nan_to_num()).abs()
        flow = ((misses + 0.05).sqrt().mean((2, 3, 4)).log() * known).mean()
        return {
            "picture": _picture_loss(_composed(batch, [fields]), batch["truth"]),
            "flow": (1.2 - progress) * flow,
        }


class RefinementObjective(FirstPassObjective):
    def validate(self, clip: Clip) -> tuple[float, np.ndarray | None]:
        return load_model(self.model, quality="best").validate(clip)

    def study(self, clip: Clip) -> list[Example]:
        first = FirstPass(self.model.net, _features(clip))
        (look,) = refinement_features(first)
        estimates = first.estimates([clip.gap.fraction(truth.time_us) for truth in clip.truths])
        return [
            _example(look.at(*estimate)._asdict(), look.frames, truth)
            for estimate, truth in zip(estimates, clip.truths, strict=True)
        ]

    def losses(self, batch: Batch, progress: float) -> Losses:
        assert self.model.polish
        batch = {name: values.float() for name, values in batch.items()}
        layers = self.model.polish(_record(RefinementInputs, batch))
        return {"picture": _picture_loss(_composed(batch, layers), batch["truth"])}


class SubjectObjective(FirstPassObjective):
    """It learns from the shipped tracker's own tracks, and so from their real errors."""

    def study(self, clip: Clip) -> list[Example]:
        features = _features(clip)
        if not (tracks := SubjectSearch(shipped_tracker(), features).tracks()):
            return []
        first, sources = FirstPass(self.model.net, features), SubjectSources(features, tracks)
        fractions, examples = [clip.gap.fraction(truth.time_us) for truth in clip.truths], []
        for fraction, truth in zip(fractions, clip.truths, strict=True):
            (flowed,), moment = first.drawn([fraction]), features.moment(fraction)
            inputs, _, images = sources.at(Region(0, 0, *features.size), flowed, moment)
            example = {name: planes.astype(np.float16) for name, planes in inputs._asdict().items()}
            places, _, errors = tracks.at(fraction)
            example |= {
                "images": np.concatenate([image.transpose(2, 0, 1) for image in images]),
                "gains": np.reshape(sources.gains(moment), (-1, 1, 1)),
                "reach": sources.reach[None].astype(np.float16),
                "truth": as_rgb8(truth.image).transpose(2, 0, 1).copy(),
                "places": places[errors <= max(errors.min(), 3)],
            }
            examples.append(example)
        return examples

    def sample(self, studied: list[Example], crop: int, rng: np.random.Generator) -> Sample:
        """A clip without tracks gives a blank sample, which the loss leaves out."""
        if not studied:
            channels = CHANNELS._asdict() | {"images": 3 * CHANNELS.lights, "reach": 1, "truth": 3}
            example = {
                name: np.zeros((n, crop, crop), "u1" if name in ("images", "truth") else "f2")
                for name, n in channels.items()
            }
            return _window(
                example | {"gains": np.zeros((CHANNELS.lights, 1, 1), "f4")},
                np.zeros(2, int),
                crop,
                rng,
            )
        example = dict(studied[rng.integers(len(studied))])
        places, side = example.pop("places"), example["truth"].shape[-1]
        centre = places[rng.integers(len(places))] + rng.normal(0, crop / 5, 2)
        centre = centre if rng.random() < _AT_A_SUBJECT else rng.uniform(0, side, 2)
        return _window(example, (centre - crop / 2).clip(0, side - crop).astype(int), crop, rng)

    def losses(self, batch: Batch, progress: float) -> Losses:
        assert self.model.subjects
        used = batch["reach"].flatten(1).amax(1) > 0
        used[0] = True  # A batch is never empty.
        batch = {name: values[used].float() for name, values in batch.items()}
        weights, residual = self.model.subjects(_record(SubjectInputs, batch))
        images = batch["images"].unflatten(1, (-1, 3))
        painted = (images * (weights * batch["gains"] / 255)[:, :, None]).sum(1) + residual
        painted = torch.lerp(images[:, 0] / 255, painted, batch["reach"])
        return {"picture": _picture_loss(painted, batch["truth"] / 255, 3 * _LEAST_ERROR)}


def _features(clip: Clip) -> GapFeatures:
    return GapFeatures(clip.gap, clip.gap.size, Calibration.of(clip.gap))


def _record(kind: Any, batch: Batch) -> Any:
    return kind(*(batch[name] for name in kind._fields))


def _example(inputs: Mapping[str, np.ndarray], keys: Sequence[Frame], truth: Frame) -> Example:
    """One true frame's inputs and targets, in half precision to fit many in memory."""
    colours = np.stack([to_tensor(key.image) for key in keys]) * inputs["gains"][:, None]
    targets = {"colours": np.concatenate(colours), "truth": to_tensor(truth.image).numpy()}
    return {name: array.astype(np.float16) for name, array in {**inputs, **targets}.items()}


def _window(example: Example, corner: np.ndarray, crop: int, rng: np.random.Generator) -> Sample:
    """A window of an example, mirrored and transposed at random."""
    side, (left, top) = example["truth"].shape[-1], corner
    mirror_x, mirror_y, transpose = rng.random(3) < 0.5
    flips, sample = [-1] * int(mirror_x) + [-2] * int(mirror_y), {}
    for name, array in example.items():
        values = torch.from_numpy(array)
        if array.shape[-1] > 1 and name not in _UNCUT:
            step = side // array.shape[-1]
            rows, columns = (slice(n // step, (n + crop) // step) for n in (top, left))
            values = values[:, rows, columns]
        values = values.flip(flips)
        if name.endswith("flows"):
            signs = torch.tensor([1.0 - 2 * mirror_x, 1.0 - 2 * mirror_y], dtype=values.dtype)
            vectors = values.unflatten(0, (-1, 2)) * signs.view(2, 1, 1)
            values = (vectors.flip(1) if transpose else vectors).flatten(0, 1)
        sample[name] = values.mT if transpose else values
    origin = [side - crop - left if mirror_x else left, side - crop - top if mirror_y else top]
    return sample | {"origin": torch.tensor(origin[::-1] if transpose else origin).view(2, 1, 1)}


def _composed(batch: Batch, layers: Sequence[Fields[Tensor]]) -> Tensor:
    pairs = (keys.chunk(2, 1) for keys in batch["colours"].chunk(len(layers), 1))
    frames = [
        compose(a, b, fields, batch["origin"]) for (a, b), fields in zip(pairs, layers, strict=True)
    ]
    return sum(frames[1:], frames[0])


def _picture_loss(frame: Tensor, truth: Tensor, least: float = _LEAST_ERROR) -> Tensor:
    """The log of each sample's error, so that easy samples count as they do in PSNR."""
    error = frame - truth
    error = error.masked_fill((truth == 1) & (error > 0), 0)  # The output is cut off at white too.
    return (error.square().mean((1, 2, 3)) + least**2).log().mean()
