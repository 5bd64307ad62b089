"""The one training loop."""

import json
import logging
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader

from evslomo.core import Clip, InputError, require
from evslomo.models import Model, build_model
from evslomo.models.base import Batch
from evslomo.models.catalogue import choose_device, load_trained, weights_bytes
from evslomo.models.precision import half_precision
from evslomo.training.checkpoint import (
    Position,
    RunState,
    check_same_job,
    read_checkpoint,
    write_file,
)
from evslomo.training.data import Batches, Clips, Material
from evslomo.training.optimizers import learning_rate, make_optimizer
from evslomo.training.recipe import Recipe

log = logging.getLogger("evslomo")
_SAVE_EVERY_S = 60
_LOG_EVERY_STEPS = 20
_PICTURES = 8  # validation clips shown in TensorBoard


class Objective(nn.Module):
    """A model's losses as `forward`, the only method that distributed training follows."""

    def __init__(self, model: Model, bfloat16: bool | None) -> None:
        super().__init__()
        self.model, self.lower = model, bfloat16

    def forward(self, batch: Batch, progress: float) -> Batch:
        device = self.model.device
        with half_precision(device, self.lower):
            return self.model.losses(
                {k: v.to(device, non_blocking=v.is_pinned()) for k, v in batch.items()}, progress
            )


def _fresh_model(recipe: Recipe) -> Model:
    torch.manual_seed(recipe.seed)
    if not recipe.init:
        model = build_model(recipe.model, recipe.config)
        if not list(model.parameters()):
            raise InputError(f"{recipe.model} has nothing to train.", "Choose a network.")
        return model
    start = load_trained(recipe.init, "cpu")
    if start.name != recipe.model:
        raise InputError(f"{recipe.init} holds {start.name}, but the recipe trains {recipe.model}.")
    model = build_model(recipe.model, asdict(start.config) | recipe.config)
    try:
        model.load_state_dict(model.upgraded(start.state_dict()))
    except RuntimeError as error:
        remedy = "Leave the sizes out of the recipe's config, or train without init."
        raise InputError(f"{recipe.init} does not fit the recipe's config.", remedy) from error
    model.provenance = start.provenance
    return model


@torch.no_grad()
def validate(model: Model, clips: list[Clip]) -> tuple[float, list[np.ndarray]]:
    """The model's mean score on the clips, and its pictures of the first few."""
    model.eval()
    results = [model.validate(clip) for clip in clips]
    model.train()
    pictures = [picture for _, picture in results[:_PICTURES] if picture is not None]
    return float(np.mean([score for score, _ in results])), pictures


def train(recipe: Recipe, material: Material, run: Path, device: str | None = None) -> Path:
    """Train until the recipe's steps or minutes are spent, resuming if `run` has a checkpoint."""
    accelerate = require("accelerate", "Training")
    require("tensorboard", "Training")
    from torch.utils.tensorboard import SummaryWriter

    model = _fresh_model(recipe)
    model.quality = recipe.quality
    uneven = accelerate.DistributedDataParallelKwargs(find_unused_parameters=True)
    place = choose_device(device)
    accelerator = accelerate.Accelerator(cpu=place.type == "cpu", kwargs_handlers=[uneven])
    model.to(accelerator.device)
    optimizer = make_optimizer(model.parameters(), recipe)
    job = asdict(recipe) | {"data": list(material.names), "processes": accelerator.num_processes}
    for key in ("steps", "minutes", "checks"):  # A run may be given more time.
        del job[key]
    checkpoint, weights = run / "checkpoint.safetensors", run / "weights.safetensors"
    if weights.exists() and not checkpoint.exists():
        raise InputError(
            f"{weights} exists, with no checkpoint to resume from.", "Train into another folder."
        )
    state = RunState(model, optimizer, recipe.average)
    if checkpoint.exists():
        saved = read_checkpoint(checkpoint)
        check_same_job(saved, job, run)
        state.restore(saved)
    position = state.position

    bfloat16 = None if recipe.precision == "auto" else recipe.precision == "bf16"
    objective = accelerator.prepare(Objective(model, bfloat16))
    batches = Batches(Clips(material, recipe, model.context), model, accelerator.process_index)
    held_out = Clips(material, recipe, model.context, validation=True)
    validation = [held_out.clip(n) for n in range(recipe.validation * accelerator.is_main_process)]
    board = (
        SummaryWriter(run, purge_step=position.step + 1) if accelerator.is_main_process else None
    )

    def progress() -> float:
        seconds = accelerator.reduce(
            torch.tensor(position.seconds, device=model.device), "mean"
        ).item()
        return max(position.step / recipe.steps, seconds / 60 / (recipe.minutes or np.inf))

    def save() -> None:
        state.save(checkpoint, job)
        about = _provenance(model, recipe, material, position)
        write_file(run / "latest.safetensors", weights_bytes(state.latest, about))
        if position.best_score is None:
            write_file(weights, weights_bytes(state.latest, about))
        else:
            about |= {"best_step": str(position.best_step), "validation": str(position.best_score)}
            write_file(weights, weights_bytes(state.best, about))

    steps = range(position.step, recipe.steps)
    loader = DataLoader(
        batches, None, sampler=steps, num_workers=recipe.workers, pin_memory=place.type == "cuda"
    )
    done, saved_s = progress(), position.seconds
    started = time.monotonic() - position.seconds
    for batch in loader if done < 1 else ():
        for group in optimizer.param_groups:
            group["lr"] = learning_rate(recipe, position.step, done)
        losses = objective(batch, done)
        accelerator.backward(sum(losses.values()))
        if nn.utils.clip_grad_norm_(model.parameters(), 1.0).isfinite():
            optimizer.step()
        optimizer.zero_grad()
        state.update_average()
        position.step, position.seconds = position.step + 1, time.monotonic() - started
        earlier, done = done, progress()

        if board and position.step % _LOG_EVERY_STEPS == 0:
            for name, loss in losses.items():
                board.add_scalar(f"loss/{name}", loss.item(), position.step)
        check = int(done * recipe.checks) > int(earlier * recipe.checks)
        if board and check and validation:
            score, pictures = validate(state.latest, validation)
            state.keep_if_best(score)
            board.add_scalar(f"validation/{model.measure}", score, position.step)
            if pictures:
                tag = "validation/result above truth"
                board.add_image(tag, np.hstack(pictures), position.step, dataformats="HWC")
            log.info(
                f"step {position.step}, {position.seconds / 60:.1f} min: "
                f"validation {model.measure} {score:.3f}"
            )
        if board and (check or position.seconds > saved_s + _SAVE_EVERY_S):
            save()
            saved_s = position.seconds
        if done >= 1:
            break
    if board:
        save()
        board.close()
    accelerator.wait_for_everyone()
    return weights


def _provenance(
    model: Model, recipe: Recipe, material: Material, position: Position
) -> dict[str, str]:
    about: dict[str, Any] = {
        "recipe": json.dumps(asdict(recipe) | {"init": Path(recipe.init).name}),
        "data": material.describe(),
        "credits": recipe.credits,
        "licence": recipe.licence,
        "steps": position.step,
        "minutes": round(position.seconds / 60, 1),
        "hardware": f"{model.device.type}, {torch.get_num_threads()} threads",
    }
    if model.provenance:
        about["started_from"] = json.dumps(model.provenance)
    return {key: str(value) for key, value in about.items()}
