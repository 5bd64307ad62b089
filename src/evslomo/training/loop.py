"""The one training loop."""

import json
import logging
import math
import os
import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader

from evslomo.core import Clip, InputError, require
from evslomo.models import MODELS, Model, build_model
from evslomo.models.base import Batch, Losses
from evslomo.models.catalogue import (
    choose_device,
    load_trained,
    model_class,
    training_runs,
    weights_bytes,
)
from evslomo.models.plugins import Plugin
from evslomo.models.precision import half_precision
from evslomo.training.checkpoint import CHECKPOINT, RunState, write_file
from evslomo.training.data import Batches, Clips, Material
from evslomo.training.optimizers import learning_rate, make_optimizer
from evslomo.training.recipe import BUDGET, Recipe, validated

log = logging.getLogger("evslomo")
_SAVE_EVERY_S = 60
_LOG_EVERY_STEPS = 20
_PICTURES = 8  # validation clips shown in TensorBoard


def train(
    recipe: Recipe,
    material: Material,
    run: Path,
    device: str | None = None,
    model: Model | None = None,
    *,
    label: str = "",
    clock: Callable[[], float] = time.monotonic,
) -> Path:
    """Train until the recipe's budget is spent, resuming if `run` has a checkpoint.

    A copy of `model`, if one is given, stands in for the one that the recipe describes. `label`
    is the name of a packaged recipe. `clock` counts the recipe's minutes.
    """
    accelerator, place = _accelerator(device)
    with torch.random.fork_rng(devices=[place] if place.type == "cuda" else []):
        torch.manual_seed(recipe.seed)
        start = deepcopy(model).requires_grad_() if model else first_model(recipe)
        if not list(start.parameters()):
            raise InputError(f"{start.name} has nothing to train.", "Choose a network.")
        start.delay_us = 0  # The weights learn the training events as they are.
        trainer = Trainer(recipe, material, run, start.to(place).train(), accelerator, label)
        trainer.fit(clock)
    return trainer.weights


def _accelerator(device: str | None) -> tuple[Any, torch.device]:
    """What joins the processes of a `torchrun`, and this process's device."""
    accelerate, place = require("accelerate", "Training"), choose_device(device)
    uneven = accelerate.DistributedDataParallelKwargs(find_unused_parameters=True)
    accelerator = accelerate.Accelerator(
        device_placement=False, cpu=place.type == "cpu", kwargs_handlers=[uneven]
    )
    if accelerator.num_processes == 1:
        return accelerator, place
    if device and ":" in device:
        raise InputError(
            f"Several processes cannot share --device {device}.",
            "Leave it out, and choose the GPUs with CUDA_VISIBLE_DEVICES.",
        )
    return accelerator, accelerator.device


def first_model(recipe: Recipe) -> Model:
    """The recipe's model, with the weights of its `init` if it has one."""
    config = recipe.config
    if recipe.model in MODELS:
        checked = validated(model_class(recipe.model).Config, config, f"{recipe.model}'s config")
        config = {name: getattr(checked, name) for name in config}
    if not (source := _weights_to_start_from(recipe)):
        return build_model(recipe.model, config)
    start = load_trained(source, "cpu")
    if recipe.model in MODELS and start.name != recipe.model:
        raise InputError(f"{source} holds {start.name}, but the recipe trains {recipe.model}.")
    model = build_model(recipe.model, asdict(start.config) | config)
    try:
        model.load_state_dict(model.upgraded(start.state_dict()))
    except RuntimeError as error:
        raise InputError(
            f"The weights of {source} do not fit the config {config}.",
            "Keep their own sizes with --set 'config={}', or train without init.",
        ) from error
    model.provenance = start.provenance
    return model


def _weights_to_start_from(recipe: Recipe) -> str:
    if not (plugin := Plugin.parse(recipe.model)):
        return recipe.init
    weights = recipe.init or plugin.weights
    return plugin.with_weights(weights) if weights else ""


class Learner(nn.Module):
    """A model's losses as `forward`, the only method that distributed training follows."""

    def __init__(self, model: Model, recipe: Recipe) -> None:
        super().__init__()
        self.model, self.losses = model, model.objective(recipe.stage).losses
        self.lowered = None if recipe.precision == "auto" else recipe.precision == "bf16"

    def forward(self, batch: Batch, progress: float) -> Losses:
        device = self.model.device
        batch = {name: x.to(device, non_blocking=x.is_pinned()) for name, x in batch.items()}
        with half_precision(device, self.lowered):
            return self.losses(batch, progress)


class Trainer:
    """One process's part in a run. The main process also validates, logs and saves."""

    def __init__(
        self,
        recipe: Recipe,
        material: Material,
        run: Path,
        model: Model,
        accelerator: Any,
        label: str,
    ) -> None:
        if recipe.epochs and material.recordings:
            # An epoch is a sample for each recorded frame that lies between two others.
            frames = sum(len(recording.key_frames) - 2 for recording in material.recordings)
            steps = math.ceil(recipe.epochs * frames / (recipe.batch * accelerator.num_processes))
            recipe = replace(recipe, steps=min(recipe.steps, steps))
        self.recipe, self.material, self.run, self.model = recipe, material, run, model
        self.accelerator, self.weights = accelerator, run / "weights.safetensors"
        self.job = {name: value for name, value in asdict(recipe).items() if name not in BUDGET}
        self.job |= {"data": material.names, "processes": accelerator.num_processes}
        self.label = label
        self.state = RunState(model, make_optimizer(model.parameters(), recipe), recipe.average)
        if (run / CHECKPOINT).exists():
            self.state.resume(run / CHECKPOINT, self.job)
        elif self.weights.exists():
            raise InputError(
                f"{self.weights} exists, with no checkpoint to resume from.",
                "Train into another folder.",
            )
        self.learner = accelerator.prepare(Learner(model, recipe))

    def fit(self, clock: Callable[[], float]) -> None:
        recipe, position, main = self.recipe, self.state.position, self.accelerator.is_main_process
        batches = self._batches()
        held_out = Clips(self.material, recipe, self.model.context, validation=True)
        validation = [held_out.clip(n) for n in range(recipe.validation if main else 0)]
        board = self._board() if main else None

        done, saved_s, started = self._progress(), position.seconds, clock() - position.seconds
        for batch in batches if done < 1 else ():
            losses = self._learn(batch, done)
            position.step, position.seconds = position.step + 1, clock() - started
            earlier, done = done, self._progress()
            check = int(done * recipe.checks) > int(earlier * recipe.checks)
            if board and position.step % _LOG_EVERY_STEPS == 0:
                for name, loss in losses.items():
                    board.add_scalar(f"loss/{name}", loss.item(), position.step)
            if board and check and validation:
                self._validate(validation, board)
            if board and (check or position.seconds > saved_s + _SAVE_EVERY_S):
                self._save()
                saved_s = position.seconds
            if done >= 1:
                break
        if board:
            self._save()
            board.close()
        self.accelerator.wait_for_everyone()

    def _batches(self) -> DataLoader[Batch]:
        recipe, model = self.recipe, self.model
        clips = Clips(self.material, recipe, model.context)
        sampler = deepcopy(model).cpu() if recipe.workers else model  # Workers cannot use the GPU.
        return DataLoader(
            Batches(clips, sampler.objective(recipe.stage), self.accelerator.process_index),
            batch_size=None,
            sampler=range(self.state.position.step, recipe.steps),
            num_workers=min(recipe.workers, os.cpu_count() or 1),
            pin_memory=model.device.type == "cuda",
        )

    def _board(self) -> Any:
        require("tensorboard", "Training")
        from torch.utils.tensorboard import SummaryWriter

        return SummaryWriter(self.run, purge_step=self.state.position.step + 1)

    def _progress(self) -> float:
        """The share of the budget that is spent, on which all processes agree."""
        recipe, position = self.recipe, self.state.position
        seconds = torch.tensor(position.seconds, device=self.model.device)
        minutes = self.accelerator.reduce(seconds, "mean").item() / 60
        return max(position.step / recipe.steps, minutes / (recipe.minutes or math.inf))

    def _learn(self, batch: Batch, done: float) -> Losses:
        recipe, optimizer, step = self.recipe, self.state.optimizer, self.state.position.step
        # So that a model that draws random numbers, as dropout does, resumes exactly too.
        torch.manual_seed(hash((recipe.seed, step, self.accelerator.process_index)))
        for group in optimizer.param_groups:
            group["lr"] = learning_rate(recipe, step, done)
        losses = self.learner(batch, done)
        self.accelerator.backward(sum(losses.values()))
        norm = nn.utils.clip_grad_norm_(self.model.parameters(), recipe.clip_norm or math.inf)
        if norm.isfinite():
            optimizer.step()
        optimizer.zero_grad()
        self.state.update_average()
        return losses

    @torch.no_grad()
    def _validate(self, clips: list[Clip], board: Any) -> None:
        model, position = self.state.latest, self.state.position
        objective = model.eval().objective(self.recipe.stage)
        scores, pictures = zip(*map(objective.validate, clips), strict=True)
        model.train()
        score = float(np.mean(scores))
        self.state.keep_if_best(score)
        board.add_scalar(f"validation/{model.measure}", score, position.step)
        if shown := [picture for picture in pictures[:_PICTURES] if picture is not None]:
            tag = "validation/result above truth"
            board.add_image(tag, np.hstack(shown), position.step, dataformats="HWC")
        log.info(
            f"step {position.step}, {position.seconds / 60:.1f} min: "
            f"validation {model.measure} {score:.3f}"
        )

    def _save(self) -> None:
        state, position, about = self.state, self.state.position, self._provenance()
        state.save(self.run / CHECKPOINT, self.job | {"label": self.label})
        write_file(self.run / "latest.safetensors", weights_bytes(state.latest, about))
        if position.best_score is None:
            write_file(self.weights, weights_bytes(state.latest, about))
        else:
            about |= {"best_step": str(position.best_step), "validation": str(position.best_score)}
            write_file(self.weights, weights_bytes(state.best, about))

    def _provenance(self) -> dict[str, str]:
        recipe, model, position = self.recipe, self.model, self.state.position
        without_paths = {"model": model.name, "init": Path(recipe.init).name}
        about = {
            "recipe": json.dumps(asdict(recipe) | without_paths),
            "data": self.material.describe(),
            "credits": recipe.credits,
            "licence": recipe.licence,
            "steps": str(position.step),
            "minutes": f"{position.seconds / 60:.1f}",
            "hardware": f"{model.device.type}, {torch.get_num_threads()} threads",
        }
        earlier = training_runs(model.provenance)
        return about | ({"earlier_runs": json.dumps(earlier)} if earlier else {})
