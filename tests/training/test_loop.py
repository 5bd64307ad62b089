import os
import socket
import subprocess
import sys
from dataclasses import replace
from functools import partial

import cv2
import imperfect as make
import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import evslomo
from evslomo.api.train import gather
from evslomo.core import Frame, InputError
from evslomo.io.formats.scene_writer import write_scene
from evslomo.io.images import write_image
from evslomo.io.output import write_frames
from evslomo.training import loop
from evslomo.training.data import Batches, Clips
from evslomo.training.loop import first_model
from evslomo.training.optimizers import Muon, learning_rate
from evslomo.training.recipe import Recipe, load_recipe

TINY = ["steps=6", "batch=2", "side=32", "crop=16", "reuse=2", "validation=1", "checks=3"]
TINY += ["average=0.9", "config.width=9", "config.fine=8"]


def same(a, b):
    return a.keys() == b.keys() and all(torch.equal(a[key], b[key]) for key in a)


def test_a_resumed_run_equals_an_unbroken_one(tmp_path, monkeypatch):
    evslomo.train("guided", tmp_path / "whole", overrides=TINY, device="cpu")
    get, asked = Batches.__getitem__, []

    def stop_once(self, step):
        asked.append(step)
        if asked == [0, 1, 2, 3]:
            raise KeyboardInterrupt
        return get(self, step)

    monkeypatch.setattr(Batches, "__getitem__", stop_once)
    with pytest.raises(KeyboardInterrupt):
        evslomo.train("guided", tmp_path / "broken", overrides=TINY, device="cpu")
    evslomo.train("guided", tmp_path / "broken", overrides=TINY, device="cpu")
    assert asked == [0, 1, 2, 3, 2, 3, 4, 5]
    assert same(
        *(load_file(tmp_path / run / "checkpoint.safetensors") for run in ("whole", "broken"))
    )
    with pytest.raises(InputError, match="other settings: seed"):
        evslomo.train("guided", tmp_path / "whole", overrides=[*TINY, "seed=1"], device="cpu")


@pytest.fixture
def material(tmp_path):
    (tmp_path / "data/stills").mkdir(parents=True)
    write_image(make.picture(make.still(), 0), tmp_path / "data/stills/a.png")
    frames = [Frame(t, make.picture(make.pan(), t)) for t in range(0, make.END_US, 8000)]
    write_frames(frames, tmp_path / "data/pan.mp4", fps=125)
    write_scene(make.record(make.pan()), tmp_path / "data/scene")
    return tmp_path / "data"


def test_the_command_trains_on_mixed_data_and_leaves_weights_and_curves(cli, material, tmp_path):
    settings = [*TINY, "steps=99999", "mix={layers=1, affine=1, footage=1, recordings=1}"]
    options = [word for setting in settings for word in ("--set", setting)]
    run = tmp_path / "run"
    result = cli("train", "guided", "--data", material, "-o", run, "--minutes", 0.03, *options)
    assert result.returncode == 0, result.stderr
    model = evslomo.load_model(result.stdout.strip())
    assert model.config.width == 9
    assert model.provenance["data"] == "1 photographs, 1 videos, 1 recordings"
    tags = EventAccumulator(str(run)).Reload().Tags()
    assert "validation/psnr" in tags["scalars"]
    assert tags["images"]


def test_photographs_are_not_taken_for_recordings_by_their_names(material):
    (material / "stills/images").mkdir()
    for name in ("events2.png", "events10.png", "images/b.png"):
        write_image(make.picture(make.still(), 0), material / "stills" / name)
    (material / "stills/events.out.tfevents.1").touch()
    names = ["pan.mp4", "scene", "a.png", "events2.png", "events10.png", "b.png"]
    assert gather([material]).names == names


@pytest.mark.parametrize("source", ["layers", "subjects", "affine", "footage", "recordings"])
def test_each_source_gives_true_frames_from_inside_the_gap(material, source):
    clips = Clips(gather([material]), Recipe(mix={source: 1}, side=32, crop=32), context=True)
    for number in range(4):
        clip = clips.clip(number)
        assert [truth.image.shape for truth in clip.truths] == [(32, 32, 3)] * 3
        assert all(0 < clip.gap.fraction(truth.time_us) < 1 for truth in clip.truths)


WORKER = """
import os, sys
import evslomo
from evslomo.training import loop
from safetensors.torch import save_file

fresh, models = loop.first_model, []
loop.first_model = lambda recipe: models.append(fresh(recipe)) or models[0]
evslomo.train("guided", "run", "stills", overrides=sys.argv[1:], device="cpu")
save_file(models[0].state_dict(), f"rank{os.environ['RANK']}")
assert not {"av", "aedat"} & set(sys.modules)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_end_with_equal_weights_and_import_no_video_package(material):
    (material / "worker.py").write_text(WORKER)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    command = [sys.executable, "-m", "torch.distributed.run", *launch, "worker.py", *TINY]
    subprocess.run(
        command,
        cwd=material,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        check=True,
        timeout=300,
    )
    first, second = load_file(material / "rank0"), load_file(material / "rank1")
    assert same(first, second)
    assert first["net.fuse.out.conv.weight"].any()


def test_muon_moves_every_direction_of_a_matrix_about_equally():
    weight = torch.zeros(8, 8, requires_grad=True)
    weight.grad = torch.diag(torch.logspace(0, -1.5, 8))
    Muon([weight], lr=1).step()
    assert -weight.detach().diag().numpy() == pytest.approx(0.2 * np.sqrt(8), rel=0.35)


def test_one_share_of_the_mix_changes_alone(tmp_path):
    (tmp_path / "plain.toml").write_text('model = "vfit"')
    mix = load_recipe(tmp_path / "plain.toml", ["mix.footage=9"]).mix
    assert mix == Recipe().mix | {"footage": 9}
    assert load_recipe(Recipe(), ["quality=best"]).stage == "refinement"


def test_with_init_the_config_is_obeyed_or_refused():
    assert (
        first_model(load_recipe("ea-vfi", ["init=ea-vfi", "config.tile_px=320"])).config.tile_px
        == 320
    )
    with pytest.raises(InputError, match="do not fit the config"):
        first_model(load_recipe("ea-vfi", ["init=ea-vfi", "config.width=8"]))
    with pytest.raises(InputError, match="width cannot be 'wide'"):
        first_model(load_recipe("ea-vfi", ["config.width=wide"]))


def test_a_single_photograph_is_trained_on_and_the_process_is_left_as_it_was(material, tmp_path):
    before = torch.get_rng_state(), torch.get_num_threads(), cv2.getNumThreads()
    weights = evslomo.train("guided", tmp_path / "run", material / "stills/a.png", overrides=TINY)
    assert evslomo.load_model(weights).provenance["data"] == "1 photographs"
    evslomo.evaluate(material / "scene", skips=[1], models=[weights])
    assert torch.equal(torch.get_rng_state(), before[0])
    assert (torch.get_num_threads(), cv2.getNumThreads()) == before[1:]


def test_a_device_that_is_not_there_is_refused(cli, tmp_path):
    done = cli("train", "guided", "-o", tmp_path / "run", "--device", "cuda:99")
    assert done.returncode == 1
    assert "'cuda:99' is not available" in done.stderr
    assert not (tmp_path / "run").exists()


def test_spawned_workers_train_on_a_recording_as_the_process_itself_would(material, monkeypatch):
    def trained(run):
        settings = [*TINY, "steps=2", "workers=2"]
        scene = material / "scene"
        return load_file(evslomo.train("guided", material / run, scene, overrides=settings))

    loader = loop.DataLoader
    monkeypatch.setattr(loop, "DataLoader", partial(loader, multiprocessing_context="spawn"))
    spawned = trained("spawned")
    monkeypatch.setattr(loop, "DataLoader", lambda *a, **k: loader(*a, **k | {"num_workers": 0}))
    torch.testing.assert_close(spawned, trained("alone"), rtol=0, atol=1e-3)


@pytest.mark.parametrize("faults", [True, False])
def test_a_recipe_says_whether_clips_may_lose_their_events(faults, monkeypatch):
    monkeypatch.setattr(
        "evslomo.simulation.clips._spoiled", lambda gap, _: replace(gap, events=gap.events[:0])
    )
    recipe = Recipe(mix={"layers": 1}, side=32, crop=32, faults=faults)
    assert bool(len(Clips(gather([]), recipe, context=False).clip(0).gap.events)) != faults


def test_the_halving_schedule_halves():
    recipe = Recipe(schedule="halving", learning_rate=8e-4, halvings=3)
    assert [learning_rate(recipe, 99, done) for done in (0.3, 0.4, 0.9)] == [8e-4, 4e-4, 2e-4]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("stepz=3", "no setting 'stepz'"),
        ("batch=many", "batch cannot be 'many'"),
        ("batch=0", "greater than 0"),
        ("mix.films=1", "mix cannot be 'films'"),
        ("crop=256", "do not fit"),
        ("seed", "changes no setting"),
        ("optimizer=sgd", "muon"),
    ],
)
def test_a_wrong_setting_is_named(override, message):
    with pytest.raises(InputError, match=message):
        load_recipe("guided", [override])
