"""Models from a user's own file, and what loading any model leaves alone."""

import json
import pickle
import shutil
from pathlib import Path

import pytest
import torch
from scored_scenes import swinging_ball

import evslomo
from evslomo.core import InputError
from evslomo.io.formats.scene_writer import write_scene
from evslomo.models import build_model, load_model
from evslomo.models.catalogue import choose_device, weights_bytes
from evslomo.training.data import Batches, Clips, Material
from evslomo.training.recipe import Recipe

OWN = "own_model.py:Corrector"


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch):
    shutil.copy(Path(__file__).parents[2] / "examples/own_model.py", tmp_path)
    write_scene(swinging_ball(), tmp_path / "ball")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


def test_the_example_trains_and_then_beats_the_cross_fade_that_it_began_as(cli):
    settings = ["steps=40", "batch=2", "side=64", "crop=48", "validation=1", "max_skip=3"]
    options, before = [f"--set={setting}" for setting in settings], torch.get_rng_state()
    done = cli("train", "--model", OWN, "--data", "ball", "-o", "run", *options)
    assert done.returncode == 0, done.stderr
    assert torch.equal(torch.get_rng_state(), before)
    Path("mine.py").write_text("def brightest(image, truth):\n    return truth.max()")
    models = [f"--model={name}" for name in (f"{OWN}@run/weights.safetensors", OWN, "fade")]
    done = cli("evaluate", "ball", "--skip=3", *models, "--measure=mine.py:brightest", "--json")
    trained, untrained, fade = json.loads(done.stdout)
    assert trained["psnr"] > fade["psnr"] + 0.2
    assert untrained["psnr"] == pytest.approx(fade["psnr"], abs=0.01)
    assert 240 < fade["brightest"] <= 255


def test_a_weight_file_alone_runs_no_code():
    Path("weights.safetensors").write_bytes(weights_bytes(build_model(OWN), {}))
    Path("own_model.py").write_text("raise SystemExit('imported')")
    with pytest.raises(InputError, match=r"FILE\.py:CLASS@weights\.safetensors"):
        load_model("weights.safetensors")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("own_model.py", "names no class"),
        ("own_model.py:Other", "defines no Other"),
        ("own_model.py:inputs", "subclass of evslomo.Model"),
        ("other.py:Corrector", "no file other.py"),
        (f"{OWN}@own_model.py", "not a whole evslomo weight file for Corrector"),
    ],
)
def test_a_wrong_reference_is_explained(model, message):
    with pytest.raises(InputError, match=message):
        load_model(model)


def test_batches_reach_a_spawned_worker_that_lacks_the_class():
    recipe = Recipe(batch=2, side=32, crop=16)
    clips = Clips(Material.of([evslomo.open("ball")], recipe), recipe, context=False)
    batches = Batches(clips, build_model(OWN))
    packed = pickle.dumps(batches)
    Path("own_model.py").unlink()
    torch.testing.assert_close(pickle.loads(packed)[3], batches[3], rtol=0, atol=0)


def test_loading_leaves_the_random_state_alone():
    before = torch.get_rng_state()
    load_model("ea-vfi"), load_model(OWN)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_quality_is_obeyed_on_a_copy_of_a_model_object():
    model = load_model("fade")
    assert (load_model(model, quality="best").quality, model.quality) == ("best", "standard")
    assert load_model(model, "cpu") is model


def test_the_default_device_is_never_apples_gpu(monkeypatch):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("mps"))
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device().type == "cpu"
