"""Tuning a model on one recording, and judging the result on frames that the tuning never saw."""

import copy
import math
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import torch

from evslomo.core import InputError, Recording
from evslomo.imaging.images import resized, within
from evslomo.models import Model
from evslomo.models.catalogue import read_weights, weights_bytes
from evslomo.scoring.metrics import psnr
from evslomo.training import loop
from evslomo.training.data import Material
from evslomo.training.recipe import Recipe, load_recipe, packaged_recipes
from evslomo.training.recorded import checked_clip

MIN_FRAMES = 24
MARGIN_DB = 0.1  # the least gain that is worth another model
_MIN_JUDGED, _MAX_JUDGED = 5, 32  # frames: enough for a standard error, and few enough to be quick
_WINDOW_PX = 192
_PACE = 0.25  # of the learning rate that trains the model from nothing
_TUNED_SHARE = 0.8  # of the way from the original weights to the tuned ones
_MAX_SKIP = 2  # Longer gaps teach motion that the model will never meet in this recording.
_DELAY_STEP = 0.02  # of a frame interval
_DELAY_FRAMES = 10

Places = Sequence[tuple[Recording, int]]
"""Frames, each by its recording and its index there."""


@dataclass(frozen=True)
class Outcome:
    """Whether the tuned model was kept, and why.

    `gain_db` is its mean gain on `frames` withheld frames and `doubt_db` the standard error of
    that. `frames` is 0 if the recording gave too little to judge by. `delay_us` is how late the
    events were found to be.
    """

    kept: bool = False
    frames: int = 0
    gain_db: float = 0.0
    doubt_db: float = 0.0
    delay_us: int = 0

    def __str__(self) -> str:
        if not self.frames:
            return (
                f"Kept the original model: adapting needs at least {MIN_FRAMES} frames "
                "with usable events."
            )
        score = f"{self.gain_db:+.2f} ± {self.doubt_db:.2f} dB on {self.frames} withheld frames"
        if self.kept:
            late = f", with events taken to be {self.delay_us / 1000:.1f} ms late"
            return f"Adapted the model: {score}{late * bool(self.delay_us)}."
        return f"Kept the original model: tuning gave {score}, which is no clear win."


def adapt(
    model: Model,
    recordings: Recording | Sequence[Recording],
    minutes: float,
    steps: int | None = None,
) -> tuple[Model, Outcome]:
    """A copy of the model tuned on one camera's aligned recordings if that wins, else the model.

    Up to a quarter of the frames, spread evenly, are set aside for judging. The others are withheld
    in turn, to find the events' delay and then to tune the weights: for `minutes` in all, or for
    `steps` if those end sooner.
    """
    recordings = [recordings] if isinstance(recordings, Recording) else recordings
    _check(model, recordings, minutes)
    count = sum(len(recording.key_frames) for recording in recordings)
    stride = max(4, math.ceil(count / _MAX_JUDGED))
    aside = {each: range(2, len(each.key_frames) - 1, stride) for each in recordings}
    judged = [(each, index) for each, indices in aside.items() for index in indices]
    before_db = _scores(model, judged) if count >= MIN_FRAMES else np.empty(0)
    if np.isfinite(before_db).sum() < _MIN_JUDGED:
        return model, Outcome()

    deadline = time.monotonic() + 60 * minutes
    retimed = copy.deepcopy(model)
    unjudged = [(each, index + 2) for each, indices in aside.items() for index in indices[:-1]]
    retimed.delay_us = _delay_us(model, unjudged, deadline) if unjudged else model.delay_us
    rest = [_without(each, indices) for each, indices in aside.items() if indices]
    lessons = [_at_working_size(each, model).without_latency(retimed.delay_us) for each in rest]
    tuned = _tuned(retimed, lessons, max(deadline - time.monotonic(), 1e-3) / 60, steps)

    best, best_db = tuned, _scores(tuned, judged)
    if retimed.delay_us != model.delay_us:
        # Weights suit the long gaps that they were tuned on, so they must win on their own.
        retimed_db = _scores(retimed, judged)
        if not judge(best_db - retimed_db).kept:
            best, best_db = retimed, retimed_db
    outcome = replace(judge(best_db - before_db), delay_us=best.delay_us)
    return best if outcome.kept else model, outcome


def _check(model: Model, recordings: Sequence[Recording], minutes: float) -> None:
    if not 0 < minutes < math.inf:
        raise InputError(f"Adapting cannot take {minutes:g} minutes.", "Give a positive number.")
    if not list(model.parameters()):
        raise InputError(f"{model.name} has no weights to adapt.", "Choose a network with --model.")
    for recording in recordings:
        if recording.events is None:
            raise InputError(
                f"{recording.name} holds no events to adapt to.", "Name them with --events."
            )


def _without(recording: Recording, indices: range) -> Recording:
    frames = recording.key_frames
    return replace(recording, frames=frames.select(np.delete(np.arange(len(frames)), indices)))


def _delay_us(model: Model, places: Places, deadline: float) -> int:
    """The delay of the events that, taken off, makes these frames best. A delay is the same in
    a gap of any length, which nothing that a network learns is."""
    sample = places[:: math.ceil(len(places) / _DELAY_FRAMES)]
    interval_us = min(recording.key_frames.interval_us for recording, _ in sample)
    step_us, trial = round(_DELAY_STEP * interval_us), copy.copy(model)

    @cache
    def scores(steps: int) -> np.ndarray:
        trial.delay_us = model.delay_us + steps * step_us
        return _scores(trial, sample)

    def gain_db(steps: int) -> float:
        return float(np.nansum(scores(steps) - scores(0))) / len(sample)

    best = 0
    for stride in (4, 2, 1):
        while time.monotonic() < deadline:
            near = [n for n in (best - stride, best + stride) if abs(n) * _DELAY_STEP <= 0.5]
            if gain_db(better := max(near, key=gain_db)) <= gain_db(best):
                break
            best = better
    return model.delay_us + best * step_us * (gain_db(best) > MARGIN_DB)


def judge(gains_db: np.ndarray) -> Outcome:
    """The model will serve gaps half as long as these, so a win must be beyond doubt and more."""
    gains_db = gains_db[np.isfinite(gains_db)]
    if len(gains_db) < _MIN_JUDGED:
        return Outcome()
    gain, doubt = float(gains_db.mean()), float(gains_db.std(ddof=1) / math.sqrt(len(gains_db)))
    return Outcome(gain - 2 * doubt >= MARGIN_DB, len(gains_db), gain, doubt)


@torch.inference_mode()
def _scores(model: Model, places: Places) -> np.ndarray:
    """The PSNR of these frames, made from their neighbours, or NaN where events are unusable."""
    scores = np.full(len(places), np.nan)
    retimed = {recording: recording.without_latency(model.delay_us) for recording, _ in places}
    for n, (recording, index) in enumerate(places):
        frames = range(len(recording.key_frames))
        clip, fallback = checked_clip(
            retimed[recording], frames, index - 1, 1, model.context, stretch=False
        )
        if not fallback:
            gap, (truth,) = clip.gap, clip.truths
            made = model.images(model.prepare(gap), [gap.fraction(truth.time_us)], truth.image)
            scores[n] = psnr(made[0], truth.image)
    return scores


def _at_working_size(recording: Recording, model: Model) -> Recording:
    """A network that runs on shrunken frames must be tuned on such frames."""
    frames = recording.key_frames
    size = within(frames.size, getattr(model.config, "pixels", frames.size.pixels))
    return replace(recording, frames=resized(frames, size))


def _tuned(
    model: Model, recordings: Sequence[Recording], minutes: float, steps: int | None
) -> Model:
    """The tuned weights, drawn part of the way back to the original ones.

    That keeps most of what suits the sensor, and less of what suits only these frames and gaps.
    """
    recipe = replace(_recipe(model, recordings), minutes=minutes, steps=steps or 10**9)
    material = Material(recordings=recordings, names=[each.name for each in recordings])
    with tempfile.TemporaryDirectory(prefix="evslomo-") as run:
        file = loop.train(recipe, material, Path(run), str(model.device), model)
        tuned = reloaded(file, model)
        for new, old in zip(tuned.parameters(), model.parameters(), strict=True):
            new.lerp_(old.detach(), 1 - _TUNED_SHARE)
        tuned.delay_us = model.delay_us
        # What is judged is what can be saved, rounding and all.
        file.write_bytes(weights_bytes(tuned, tuned.provenance))
        return reloaded(file, model)


def reloaded(file: Path, like: Model) -> Model:
    """The weights in `file`, as a model of the same class, device and quality as `like`."""
    with torch.random.fork_rng(devices=[]):
        model = read_weights(file, type(like))
    model.quality = like.quality
    return model.to(like.device).eval().requires_grad_(False)


def _recipe(model: Model, recordings: Sequence[Recording]) -> Recipe:
    """The model's own recipe, gentler, and on windows large enough for a fair calibration."""
    recipe = load_recipe(model.name) if model.name in packaged_recipes() else Recipe()
    shortest_px = min(min(recording.key_frames.size) for recording in recordings)
    side = max(min(shortest_px, _WINDOW_PX) // 16 * 16, 32)
    return replace(
        recipe,
        mix={"recordings": 1},
        side=side,
        crop=min(recipe.crop, side),
        batch=min(recipe.batch, 8),
        learning_rate=_PACE * recipe.learning_rate,
        weight_decay=0.0,
        average=0.0,
        max_skip=_MAX_SKIP,
        truths=_MAX_SKIP,
        pool=100,
        reuse=12,
        validation=0,
        credits=model.provenance.get("credits", ""),
        licence=model.provenance.get("licence", ""),
    )
