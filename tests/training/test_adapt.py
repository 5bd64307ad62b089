from dataclasses import replace

import cv2
import imperfect as make
import numpy as np
import pytest
import torch

from evslomo import interpolate
from evslomo.api.adapt import adapt
from evslomo.core import Events, Frame, InputError, Recording, Size
from evslomo.models import build_model, load_model
from evslomo.models.catalogue import weights_bytes
from evslomo.scoring.metrics import psnr
from evslomo.simulation.clips import Shape
from evslomo.simulation.sensor import Sensor
from evslomo.training import adapt as tuning
from evslomo.training import loop
from evslomo.training.recorded import checked_clip, recorded_clip

FRAMES = 26
JUDGED = [2, 6, 10, 14, 18, 22]
WALL = make.texture(0, (48, 128))


def swaying(time_us):
    shift = 30 + 14 * np.sin(time_us / 110_000) + 3 * np.sin(time_us / 23_000)
    return cv2.warpAffine(WALL, np.float32([[1, 0, -shift], [0, 1, 0]]), (64, 48))


@pytest.fixture(scope="module")
def recording():
    times_us = np.arange(FRAMES) * make.GAP_US
    light = (Frame(t, swaying(t).astype(np.float32)) for t in range(0, times_us[-1] + 1, 4000))
    events = Events.concatenate(Sensor(on=0.1, off=0.3).watch(light))
    images = [make.picture(swaying, time_us) for time_us in times_us]
    return Recording.from_arrays(
        images, times_us, make.with_hot_pixels(events, [(20, 20)], times_us[-1])
    )


@pytest.fixture
def model():
    """A small, untrained network, which has much to learn."""
    torch.manual_seed(0)
    return build_model("guided", {"width": 9, "fine": 8}).eval().requires_grad_(False)


def weights(model):
    return torch.cat([weight.flatten() for weight in model.parameters()])


def test_tuning_gains_without_the_judged_frames_and_leaves_the_original(
    recording, model, monkeypatch
):
    train, seen_us, original = loop.train, [], weights(model)

    def watched(recipe, material, *rest):
        seen_us.extend(material.recordings[0].frames.times_us)
        return train(recipe, material, *rest)

    monkeypatch.setattr(loop, "train", watched)
    monkeypatch.setattr(tuning, "_PACE", 2.0)
    monkeypatch.setattr(tuning, "_delay_us", lambda *_: 0)
    monkeypatch.setattr(tuning, "MARGIN_DB", -10)
    tuned, outcome = tuning.adapt(model, recording, minutes=10, steps=40)
    assert sorted(set(range(FRAMES)) - {t // make.GAP_US for t in seen_us}) == JUDGED
    assert outcome.gain_db > 0.3
    assert outcome.frames == len(JUDGED)
    assert str(outcome).startswith("Adapted the model: +")
    assert not torch.equal(weights(tuned), original)
    assert torch.equal(weights(model), original)


def test_a_late_camera_is_retimed_in_this_recording_and_in_later_ones(recording, tmp_path):
    late, file = recording.delayed(10_000), tmp_path / "camera.safetensors"
    shipped = load_model("guided", "cpu")
    adapted, outcome = tuning.adapt(shipped, late, minutes=10, steps=1)
    assert adapted.delay_us == pytest.approx(10_000, abs=2500)
    assert f"{adapted.delay_us / 1000:.1f} ms late" in str(outcome)
    assert shipped.delay_us == 0

    file.write_bytes(weights_bytes(adapted, {}))
    times_us = np.arange(3, 9) * make.GAP_US + 20_000
    before, after = (
        np.mean([psnr(f.image, make.picture(swaying, f.time_us)) for f in made])
        for made in (
            interpolate(late, times=times_us, model=m, rig="none") for m in (shipped, file)
        )
    )
    assert after > before + 2


def test_a_model_that_does_not_win_is_neither_returned_nor_saved(recording, model, tmp_path):
    result, outcome = adapt(
        recording, tmp_path / "camera.safetensors", minutes=1e-6, model=model, rig="none"
    )
    assert result is model
    assert "no clear win" in str(outcome)
    assert not list(tmp_path.iterdir())


def test_a_winner_is_saved_as_it_was_judged_and_is_not_tuned_again(
    recording, model, tmp_path, monkeypatch
):
    monkeypatch.setattr(tuning, "MARGIN_DB", -10)
    file = tmp_path / "camera.safetensors"
    tuned, _ = adapt(recording, file, minutes=1e-6, model=model, rig="none")
    assert torch.equal(weights(load_model(file, "cpu")), weights(tuned))
    assert not torch.equal(weights(tuned), weights(model))
    monkeypatch.setattr(loop, "train", pytest.fail)
    again, outcome = adapt(recording, file, minutes=1e-6, model=model, rig="none")
    assert (again.digest, outcome.kept) == (tuned.digest, True)
    with pytest.raises(InputError, match="already exists"):
        adapt(recording, file, model=model)
    with pytest.raises(InputError, match="the input"):
        adapt(recording, file, model=file, overwrite=True)


def test_recordings_too_short_alone_are_tuned_on_together(recording, model):
    halves = [replace(recording, frames=recording.frames.select(range(n, n + 13))) for n in (0, 13)]
    _, outcome = adapt(halves, minutes=1e-6, model=model, rig="none")
    assert outcome.frames == 6


@pytest.mark.parametrize(
    ("gains_db", "kept"),
    [
        ([0.3, 0.4, 0.5, 0.4, 0.4], True),
        ([0.05, 0.06, 0.05, 0.06, 0.05], False),  # sure, but too small
        ([2.5, -0.3, 0.0, 0.1, -0.3], False),  # large, but from one frame
    ],
)
def test_only_a_clear_win_counts(gains_db, kept):
    assert tuning.judge(np.array(gains_db)).kept == kept


def test_too_little_to_judge_by_keeps_the_original(recording, model):
    short = replace(recording, frames=recording.frames.select(range(23)))
    silent = replace(recording, events=recording.events.map(lambda chunk: chunk[:0]))
    for each in (short, silent):
        result, outcome = tuning.adapt(model, each, minutes=10)
        assert result is model
        assert "needs at least 24 frames" in str(outcome)


def test_what_cannot_be_adapted_is_refused(recording, model, tmp_path):
    for minutes in (0, -1, np.nan, np.inf):
        with pytest.raises(InputError, match="minutes"):
            tuning.adapt(model, recording, minutes)
    with pytest.raises(InputError, match="fade has no weights"):
        tuning.adapt(load_model("fade"), recording, 1)
    with pytest.raises(InputError, match="no events"):
        tuning.adapt(model, replace(recording, events=None), 1)
    with pytest.raises(InputError, match=r"ends in \.safetensors"):
        adapt(recording, tmp_path / "notes.txt", model=model, overwrite=True)


def test_large_frames_are_tuned_at_the_size_at_which_the_network_runs(recording):
    small = build_model("guided", {"width": 9, "fine": 8, "pixels": 800})
    shrunk = tuning._at_working_size(recording, small)
    assert shrunk.frames.size == Size.of(next(iter(shrunk.frames)).image) == (32, 24)


def test_clips_are_cleaned_and_carry_the_contrast_of_the_recording(recording):
    clips = [
        recorded_clip(recording, range(FRAMES), 2, Shape(64), np.random.default_rng(seed))
        for seed in range(3)
    ]
    (contrast,) = {clip.gap.contrast for clip in clips}
    assert contrast.off / contrast.on == pytest.approx(3, rel=0.25)
    for events in (clip.gap.events for clip in clips):
        assert len(events)
        assert not np.any((events.x == 20) & (events.y == 20))


def test_late_events_stay_as_late_a_share_of_a_longer_gap():
    scene = make.ball(lambda t: 20 + 14 * t)
    late = make.record(scene, make.watch(scene, delay_us=4000))
    clip, _ = checked_clip(late, range(make.KEYS), 0, 2, context=False)
    first_us = next(iter(late.events)).t[0]
    assert clip.gap.events.t[0] - first_us == pytest.approx(2 * 4000, rel=0.4)
