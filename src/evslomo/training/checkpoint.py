"""A run's state, saved without pickle, so that it can resume exactly."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from evslomo.core import InputError
from evslomo.io.staging import staged
from evslomo.models import Model

CHECKPOINT_FORMAT = 1


@dataclass
class Position:
    """How far a run has come."""

    step: int = 0
    seconds: float = 0.0


def write_file(path: Path, content: bytes) -> None:
    with staged(path, overwrite=True) as partial:
        partial.write_bytes(content)


def save_checkpoint(
    path: Path,
    model: Model,
    optimizer: torch.optim.Optimizer,
    position: Position,
    job: dict[str, Any],
) -> None:
    """`job` describes the recipe and the data; only the same job may resume."""
    tensors = {f"model/{key}": value for key, value in model.state_dict().items()}
    for n, state in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer/{n}/{key}": value for key, value in state.items()}
    about = {"format": CHECKPOINT_FORMAT, "position": vars(position), "job": job}
    metadata = {key: json.dumps(value) for key, value in about.items()}
    write_file(
        path, save({key: value.cpu().contiguous() for key, value in tensors.items()}, metadata)
    )


def resume(
    path: Path, model: Model, optimizer: torch.optim.Optimizer, job: dict[str, Any]
) -> Position:
    """Restore the model and the optimiser from the checkpoint, if there is one."""
    if not path.exists():
        return Position()
    try:
        with safe_open(path, "pt") as file:
            about = {key: json.loads(value) for key, value in (file.metadata() or {}).items()}
            tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        version, earlier = about["format"], about["job"]
    except (SafetensorError, KeyError, ValueError) as error:
        raise InputError(
            f"{path} is not a whole checkpoint.", "Train into another folder."
        ) from error
    if version > CHECKPOINT_FORMAT:
        raise InputError(f"{path} comes from a newer evslomo.", "Upgrade evslomo.")
    job = json.loads(json.dumps(job))
    if changed := [key for key, value in job.items() if earlier.get(key, value) != value]:
        raise InputError(
            f"{path.parent} holds a run with other settings: {', '.join(changed)}.",
            "Repeat that run's command to resume it, or train into another folder.",
        )
    weights, state = {}, optimizer.state_dict()
    for name, value in tensors.items():
        match name.split("/"):
            case ["model", key]:
                weights[key] = value
            case ["optimizer", n, key]:
                state["state"].setdefault(int(n), {})[key] = value
    model.load_state_dict(weights)
    optimizer.load_state_dict(state)
    return Position(**about["position"])
