from dataclasses import replace

import cv2
import imperfect as make
import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import evslomo
from evslomo.core import Events, InputError, gaps
from evslomo.models import build_model, load_model
from evslomo.models.base import to_image
from evslomo.models.catalogue import weights_bytes
from evslomo.models.guided.compose import compose
from evslomo.models.guided.trajectories import Trajectories
from evslomo.scoring.metrics import psnr
from evslomo.simulation.clips import Shape, layered_clip


def swerving():
    """A red ball whose path between key frames is far from even."""
    wall = np.dstack([make.texture(n) for n in range(3)])
    return make.ball(
        lambda t: 14 + 16 * t + 9 * np.sin(np.pi * t) ** 2, lambda _: wall, [230, 30, 30]
    )


def score(scene, recording, **options):
    times = range(20_000, make.END_US, make.GAP_US)
    slow = evslomo.interpolate(recording, times=times, rig="none", **options)
    return np.mean([psnr(frame.image, make.picture(scene, frame.time_us)) for frame in slow])


def test_events_beat_every_baseline_also_from_a_coarse_camera():
    scene = swerving()
    recording = make.record(scene)
    best_baseline = max(score(scene, recording, model=name) for name in ("fade", "flow", "edi"))
    assert score(scene, recording) > best_baseline + 5
    e = Events.concatenate(recording.events)
    coarse = recording.events.from_events(
        replace(e, x=e.x // 2, y=e.y // 2), evslomo.core.Size(48, 32)
    )
    assert score(scene, replace(recording, events=coarse)) > best_baseline + 3


def test_the_baselines_follow_their_definitions():
    pan, dimming = make.pan(4), make.lit(make.still(), lambda t: np.exp(-t / 200_000))
    (middle,) = evslomo.interpolate(make.record(pan), times=[10_000], model="fade")
    assert middle.image == pytest.approx(0.75 * pan(0) + 0.25 * pan(40_000), abs=1.01)
    assert score(pan, make.record(pan, Events.concatenate([])), model="flow") > 45
    events = make.watch(pan, on=0.03, off=0.03)
    assert score(pan, make.record(pan, events), model="edi") > 38
    (held,) = evslomo.interpolate(make.record(dimming, events[:0]), times=[30_000], model="edi")
    assert np.array_equal(held.image, make.picture(dimming, 0))


def test_trajectories_follow_a_path_there_and_back():
    shifts = [0, 5, 10, 6, 2]
    back, on = Trajectories([np.roll(make.texture(0), s, 1).astype(np.float32) for s in shifts]).at(
        0.625
    )
    assert np.median(back, (0, 1)) == pytest.approx([-8, 0], abs=0.2)
    assert np.median(on, (0, 1)) == pytest.approx([-6, 0], abs=0.2)


@pytest.mark.parametrize("pixels", [10_000, 2000])
@pytest.mark.parametrize("kind", ["colour", "grey", "deep"])
def test_the_fused_cpu_blend_equals_the_torch_one(kind, pixels):
    gap = next(gaps(make.record(swerving())))
    change = {
        "colour": np.copy,
        "grey": lambda i: i[..., 1].copy(),
        "deep": lambda i: i * np.uint16(257),
    }[kind]
    first, last = (replace(key, image=change(key.image)) for key in (gap.first, gap.last))
    model = load_model("guided", "cpu")
    model.config = replace(model.config, pixels=pixels)
    state = model.prepare(replace(gap, first=first, last=last))
    (fused,) = model.images(state, [0.4], first.image)
    plain = to_image(model.render(state, [0.4])[0], first.image)
    levels = cv2.absdiff(fused, plain) / np.iinfo(fused.dtype).max * 255
    assert levels.mean() < 0.3
    assert np.percentile(levels, 99.9) <= 2


def test_a_training_sample_keeps_its_flows_true_when_mirrored_and_cut():
    model, rng = build_model("guided"), np.random.default_rng(0)
    clips = (layered_clip([], Shape(64, 1), np.random.default_rng(seed)) for seed in range(20))
    studied = model.study(next(c for c in clips if np.abs(c.flows).mean((0, 2, 3)).min() > 1.5))
    for _ in range(12):
        batch = {
            name: value[None].float() for name, value in model.sample(studied, 32, rng).items()
        }
        flows = torch.nn.functional.interpolate(batch["true_flows"], scale_factor=2)
        rest = torch.tensor([0.5, 0.5, 0, 0, 0, 0]).view(1, 6, 1, 1).expand(1, 6, 32, 32)
        moved, unmoved = (
            compose(*batch["colours"].chunk(2, 1), torch.cat([f, rest], 1), batch["origin"])
            for f in (flows, 0 * flows)
        )
        assert (moved - batch["truth"]).abs().mean() < 0.7 * (unmoved - batch["truth"]).abs().mean()


def test_rendering_stays_on_the_models_device():
    """Meta tensors carry no data, but refuse to mix with CPU ones as GPU tensors do."""
    model = load_model("guided", "meta")
    frames = model.render(model.prepare(next(gaps(make.record(swerving())))), [0.25, 0.5, 0.75])
    assert (frames.device.type, frames.shape) == ("meta", (3, 3, *make.SHAPE))


def test_shipped_weights_say_where_they_come_from():
    about = load_model("guided").provenance
    assert about["licence"] == "Apache-2.0"
    assert "Kodak" in about["credits"]
    assert '"model": "guided"' in about["recipe"]


def test_weight_files_that_cannot_be_used_are_refused_unopened(tmp_path):
    whole = weights_bytes(build_model("guided"), {})
    (tmp_path / "cut").write_bytes(whole[:-9])
    torch.save({}, tmp_path / "pickled")
    about = {"format": "1", "model": "guided", "config": '{"width": 300000}'}
    save_file({"a": torch.zeros(1)}, tmp_path / "huge", about)
    save_file({"a": torch.zeros(1)}, tmp_path / "newer", about | {"format": "2"})
    for name in ("cut", "pickled", "huge"):
        with pytest.raises(InputError, match="not a whole evslomo weight file"):
            load_model(tmp_path / name)
    with pytest.raises(InputError, match="newer evslomo"):
        load_model(tmp_path / "newer")
    with pytest.raises(InputError, match="not available"):
        load_model("fade", "cuda:99")
