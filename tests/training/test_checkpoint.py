"""The moving average, the best weights, and runs that version 0.1 left."""

import json

import pytest
import torch
from safetensors.torch import load_file, save_file

import evslomo
from evslomo.api.train import choose_recipe
from evslomo.api.train_options import TrainOptions
from evslomo.models import Model
from evslomo.models.catalogue import load_trained
from evslomo.models.papers.vfit import Vfit
from evslomo.training.checkpoint import RunState, read_checkpoint


class Line(Model):
    def __init__(self, config=None):
        super().__init__(config)
        self.slope = torch.nn.Parameter(torch.zeros(1))


class Offset(Model):
    """`Line`, after it has gained a tensor ahead of its old one."""

    def __init__(self, config=None):
        super().__init__(config)
        self.offset = torch.nn.Parameter(torch.zeros(2))
        self.slope = torch.nn.Parameter(torch.zeros(1))

    def upgraded(self, tensors):
        return {"offset": torch.ones(2)} | tensors


def state_of(model, decay=0.0):
    return RunState(model, torch.optim.AdamW(model.parameters()), decay)


def test_the_average_follows_the_weights_at_its_decay():
    state = state_of(Line(), 0.9)
    state.position.step = 1000
    state.model.slope.data.fill_(1)
    for _ in range(3):
        state.update_average()
    assert state.latest.slope.item() == pytest.approx(1 - 0.9**3)


def test_a_first_format_checkpoint_loads_whole_into_a_model_that_has_grown(tmp_path):
    moments = {"step": 7.0, "exp_avg": [0.5], "exp_avg_sq": [0.25]}
    tensors = {"model/slope": [3.0]} | {f"optimizer/0/{key}": v for key, v in moments.items()}
    about = {"format": 1, "position": {"step": 7, "seconds": 2.5}, "job": {}}
    save_file(
        {key: torch.tensor(value) for key, value in tensors.items()},
        tmp_path / "old",
        {key: json.dumps(value) for key, value in about.items()},
    )
    state = state_of(Offset(), 0.9)
    state.resume(tmp_path / "old", {})
    for model in (state.model, state.latest):
        assert (model.offset.tolist(), model.slope.item()) == ([1, 1], 3)
    assert {k: v.tolist() for k, v in state.optimizer.state[state.model.slope].items()} == moments
    assert (state.position.step, state.position.seconds) == (7, 2.5)


def test_the_weights_are_the_average_that_validated_best(tmp_path, monkeypatch):
    scores, seen = iter([1.0, 5.0, 2.0]), []

    def validate(self, clip):
        seen.append({key: value.half() for key, value in self.state_dict().items()})
        return next(scores), None

    monkeypatch.setattr(Vfit, "validate", validate)
    settings = ["steps=3", "checks=3", "batch=1", "side=16", "crop=16", "validation=1"]
    settings += ["mix={affine=1}"]
    weights = evslomo.train("vfit", tmp_path, overrides=[*settings, "average=0.9"], device="cpu")
    torch.testing.assert_close(load_file(weights), seen[1], rtol=0, atol=0)
    latest = load_file(tmp_path / "latest.safetensors")
    torch.testing.assert_close(latest, seen[2], rtol=0, atol=0)
    assert load_trained(weights).provenance["best_step"] == "2"
    raw = read_checkpoint(tmp_path / "checkpoint.safetensors").parts["model"]
    assert any(not torch.equal(raw[key].half(), latest[key]) for key in raw)


def test_a_run_keeps_its_settings_when_its_packaged_recipe_changes(tmp_path):
    job = {"model": "guided", "quality": "best", "batch": 5, "mix": {"layers": 1}}
    about = {"format": 1, "position": {}, "job": job}
    metadata = {key: json.dumps(value) for key, value in about.items()}
    save_file({}, tmp_path / "checkpoint.safetensors", metadata)
    recipe, _ = choose_recipe("guided-best", tmp_path, TrainOptions(minutes=3))
    assert (recipe.batch, recipe.mix, recipe.stage) == (5, {"layers": 1}, "refinement")
    assert (recipe.average, recipe.minutes) == (0, 3)
