"""Weight files and checkpoints that version 0.1 wrote."""

import json
import shutil

import cv2
import numpy as np
import pytest
import torch
from released_runs import CONFIGS, FOLDER, SETTINGS, frame_of
from safetensors.torch import load_file

import evslomo
from evslomo.models.catalogue import training_runs
from evslomo.training.checkpoint import CHECKPOINT, read_checkpoint


@pytest.mark.parametrize("name", CONFIGS)
def test_a_weight_file_loads_whole(name):
    path = FOLDER / name / "weights.safetensors"
    model = evslomo.load_model(path, "cpu")
    stored = {key: value.float() for key, value in load_file(path).items()}
    torch.testing.assert_close(model.state_dict(), stored, rtol=0, atol=0)
    assert (model.name, model.provenance["steps"]) == (name, "2")
    if name != "guided":  # Its steps around the network have improved since.
        then = cv2.imread(str(FOLDER / name / "frame.png")).astype(int)
        assert np.abs(frame_of(model) - then).max() <= 2  # for processors without bfloat16
        assert np.abs(frame_of(evslomo.load_model("fade")) - then).max() > 5


@pytest.mark.parametrize("name", CONFIGS)
def test_a_checkpoint_resumes_whole(name, tmp_path):
    run = shutil.copytree(FOLDER / name, tmp_path / "run")
    old, settings = read_checkpoint(run / CHECKPOINT), [*SETTINGS, CONFIGS[name]]

    model = evslomo.load_model(evslomo.train(name, run, overrides=settings, device="cpu"))
    new = read_checkpoint(run / CHECKPOINT)
    assert (old.version, new.version, new.position) == (1, 2, old.position)
    torch.testing.assert_close(new.parts["model"], old.parts["model"], rtol=0, atol=0)
    for number, (key, weight) in enumerate(model.named_parameters()):
        moments = old.parts.get(f"optimizer/{number}", {})
        torch.testing.assert_close(new.parts.get(f"optimizer/{key}", {}), moments, rtol=0, atol=0)
        assert {moment.shape for moment in moments.values()} <= {weight.shape, ()}

    weights = evslomo.train(name, run, overrides=[*settings, "steps=3"], device="cpu")
    assert evslomo.load_model(weights).provenance["steps"] == "3"


def test_a_weight_file_lists_the_runs_that_led_to_it(tmp_path):
    weights = FOLDER / "time-lens/weights.safetensors"
    for steps in (1, 3):
        settings = [*SETTINGS, f"init={weights}", f"steps={steps}"]
        weights = evslomo.train("time-lens", tmp_path / str(steps), overrides=settings)
    runs = training_runs(evslomo.load_model(weights).provenance)
    assert [run["steps"] for run in runs] == ["2", "1", "3"]
    nested = {"steps": "5", "started_from": json.dumps({"steps": "4"})}
    assert training_runs(nested) == [{"steps": "4"}, {"steps": "5"}]
