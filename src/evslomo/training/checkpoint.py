"""A run's state, saved without pickle, so that it can resume exactly."""

import json
from collections import defaultdict
from copy import deepcopy
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from evslomo.core import InputError
from evslomo.io.staging import staged
from evslomo.models import Model
from evslomo.training.recipe import with_stage

CHECKPOINT = "checkpoint.safetensors"
CHECKPOINT_FORMAT = 2
_AVERAGE_WARM_UP_STEPS = 10  # a young average forgets quickly, or it would keep the random start


@dataclass
class Position:
    """How far a run has come, and where it validated best."""

    step: int = 0
    seconds: float = 0.0
    best_step: int = 0
    best_score: float | None = None


class RunState:
    """The model under training, its optimiser, and two copies of it.

    `latest` is the moving average of the model's weights, which is the model itself if `decay`
    is 0. `best` is what `latest` was when it validated best.
    """

    def __init__(self, model: Model, optimizer: torch.optim.Optimizer, decay: float) -> None:
        self.model, self.optimizer, self.decay = model, optimizer, decay
        self.latest = deepcopy(model) if decay else model
        self.best = deepcopy(model)
        self.position = Position()

    def update_average(self) -> None:
        if not self.decay:
            return
        step = self.position.step
        decay = min(self.decay, step / (step + _AVERAGE_WARM_UP_STEPS))
        current = self.model.state_dict()
        for key, mean in self.latest.state_dict().items():
            if mean.is_floating_point():
                mean.lerp_(current[key], 1 - decay)
            else:
                mean.copy_(current[key])

    def keep_if_best(self, score: float) -> None:
        """Take note of the validation score of `latest`."""
        position = self.position
        if score > (-torch.inf if position.best_score is None else position.best_score):
            position.best_step, position.best_score = position.step, score
            self.best.load_state_dict(self.latest.state_dict())

    def save(self, path: Path, job: dict[str, Any]) -> None:
        """`job` describes the recipe and the data; only the same job may resume."""
        parts = {"model": self.model.state_dict(), "best": self.best.state_dict()}
        if self.decay:
            parts["average"] = self.latest.state_dict()
        for name, weight in self.model.named_parameters():
            parts[f"optimizer/{name}"] = self.optimizer.state.get(weight, {})
        tensors = {
            f"{part}/{key}": value.cpu()
            .contiguous()
            .clone()  # Tied weights are refused unless copied.
            for part, values in parts.items()
            for key, value in values.items()
        }
        about = {"format": CHECKPOINT_FORMAT, "position": asdict(self.position), "job": job}
        write_file(path, save(tensors, {key: json.dumps(value) for key, value in about.items()}))

    def resume(self, path: Path, job: dict[str, Any]) -> None:
        saved, job = read_checkpoint(path), json.loads(json.dumps(job))
        if changed := [key for key, value in job.items() if saved.job.get(key, value) != value]:
            raise InputError(
                f"{path.parent} holds a run with other settings: {', '.join(changed)}.",
                "Repeat that run's command to resume it, or train into another folder.",
            )
        stored = saved.parts["model"]
        for part, model in (("model", self.model), ("average", self.latest), ("best", self.best)):
            model.load_state_dict(model.upgraded(dict(saved.parts.get(part, stored))))
        weights = dict(self.model.named_parameters())
        stored_names = [name for name in weights if name in stored]
        state = self.optimizer.state_dict()
        for n, (name, weight) in enumerate(weights.items()):
            if name in stored and stored[name].shape == weight.shape:
                # Format 1 numbers the parameters, and later ones name them.
                label = stored_names.index(name) if saved.version == 1 else name
                if moments := saved.parts.get(f"optimizer/{label}"):
                    state["state"][n] = moments
        self.optimizer.load_state_dict(state)
        self.position = saved.position


@dataclass(frozen=True)
class Checkpoint:
    """What a checkpoint file holds. `parts` are groups of named tensors."""

    version: int
    job: dict[str, Any]
    position: Position
    parts: dict[str, dict[str, torch.Tensor]]


def write_file(path: Path, content: bytes) -> None:
    with staged(path, overwrite=True) as partial:
        partial.write_bytes(content)


def read_checkpoint(path: Path) -> Checkpoint:
    parts: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
    try:
        with safe_open(path, "pt") as file:
            about = {key: json.loads(value) for key, value in (file.metadata() or {}).items()}
            if about["format"] > CHECKPOINT_FORMAT:
                raise InputError(f"{path} comes from a newer evslomo.", "Upgrade evslomo.")
            for name in file.keys():  # noqa: SIM118
                part, _, key = name.rpartition("/")
                parts[part][key] = file.get_tensor(name)
        job, position = with_stage(about["job"]), Position(**about["position"])
        return Checkpoint(about["format"], job, position, parts)
    except InputError:
        raise
    except (SafetensorError, KeyError, ValueError, TypeError) as error:
        remedy = "Train into another folder."
        raise InputError(f"{path} is not a whole checkpoint.", remedy) from error
