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
from evslomo.imaging.images import as_rgb8
from evslomo.models import Model, build_model, load_model
from evslomo.models.base import Batch
from evslomo.models.catalogue import choose_device, weights_bytes
from evslomo.models.precision import half_precision
from evslomo.scoring.metrics import psnr
from evslomo.training.checkpoint import Position, resume, save_checkpoint, write_file
from evslomo.training.data import Batches, Clips, Material
from evslomo.training.optimizers import learning_rate, make_optimizer
from evslomo.training.recipe import Recipe

log = logging.getLogger("evslomo")
_SAVE_EVERY_S = 60
_LOG_EVERY_STEPS = 20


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
    model = load_model(recipe.init, "cpu")
    if model.name != recipe.model:
        raise InputError(f"{recipe.init} holds {model.name}, but the recipe trains {recipe.model}.")
    model.delay_us = 0  # The weights learn the training events as they are.
    return model.train().requires_grad_()


@torch.no_grad()
def validate(model: Model, clips: list[Clip]) -> tuple[float, np.ndarray]:
    """Mean PSNR, and a picture with a few results above their true frames."""
    scores, pairs = [], []
    model.eval()
    for clip in clips:
        truth = clip.truths[len(clip.truths) // 2]
        fractions = [clip.gap.fraction(truth.time_us)]
        (image,) = model.images(model.prepare(clip.gap), fractions, truth.image)
        scores.append(psnr(image, truth.image))
        pairs.append(np.vstack([as_rgb8(image), as_rgb8(truth.image)]))
    model.train()
    return float(np.mean(scores)), np.hstack(pairs[:8])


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
    position = resume(checkpoint, model, optimizer, job)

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
        save_checkpoint(checkpoint, model, optimizer, position, job)
        write_file(weights, weights_bytes(model, _provenance(model, recipe, material, position)))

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
        position.step, position.seconds = position.step + 1, time.monotonic() - started
        earlier, done = done, progress()

        if board and position.step % _LOG_EVERY_STEPS == 0:
            for name, loss in losses.items():
                board.add_scalar(f"loss/{name}", loss.item(), position.step)
        check = int(done * recipe.checks) > int(earlier * recipe.checks)
        if board and (check or position.seconds > saved_s + _SAVE_EVERY_S):
            save()
            saved_s = position.seconds
        if board and check and validation:
            score, picture = validate(model, validation)
            board.add_scalar("validation/psnr", score, position.step)
            board.add_image(
                "validation/result above truth", picture, position.step, dataformats="HWC"
            )
            log.info(
                f"step {position.step}, {position.seconds / 60:.1f} min: validation {score:.2f} dB"
            )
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
