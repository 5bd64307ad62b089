from dataclasses import replace

import cv2
import imperfect as make
import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import evslomo
from evslomo.core import Events, Frame, Gap, InputError, Size, gaps
from evslomo.models import build_model, load_model
from evslomo.models.base import to_tensor
from evslomo.models.catalogue import weights_bytes
from evslomo.models.guided.batches import run
from evslomo.models.guided.compose import Fields, compose, compose_image
from evslomo.models.guided.features import Calibration, GapFeatures
from evslomo.models.guided.first_pass import FirstPass
from evslomo.models.guided.parts import Motion, consensus
from evslomo.models.guided.refinement.knot_frames import KnotFrames
from evslomo.models.guided.refinement.residuals import EventResiduals
from evslomo.models.guided.trajectories import Trajectories
from evslomo.scoring.metrics import psnr
from evslomo.simulation.clips import Shape, layered_clip
from evslomo.simulation.sensor import Sensor

SIZE = Size(*make.SHAPE[::-1])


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


def test_the_best_quality_follows_a_vibration_more_closely():
    def scene(time_us):
        return shifted(time_us / 10_000 + 0.4 * np.sin(time_us / 2300))

    recording = make.record(scene, make.watch(scene, on=0.1, off=0.1))
    assert score(scene, recording, quality="best") > score(scene, recording) + 0.3


@pytest.mark.parametrize("shape", [(1, 1), (5, 37), (40, 50, 3)])
@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
def test_the_best_quality_keeps_a_still_scene_without_events(shape, kind):
    image = np.random.default_rng(0).integers(np.iinfo(kind).max, size=shape, dtype=kind)
    still = evslomo.Recording.from_arrays([image] * 4, [0, 100, 200, 300], Events.concatenate([]))
    (frame,) = evslomo.interpolate(still, times=[130], quality="best")
    assert np.array_equal(frame.image, image)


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


def shifted(shift_px):
    wall = make.texture(0).astype(np.float32)
    move = np.float32([[1, 0, shift_px], [0, 1, 0]])
    return cv2.warpAffine(wall, move, wall.shape[::-1], None, cv2.INTER_CUBIC, cv2.BORDER_REFLECT)


def residuals(knot_shifts_px, delay_us=0):
    """An even pan of 8 pixels, checked against knots with these shifts."""
    light = (Frame(t, shifted(t / 5000)) for t in range(-10_000, 50_001, 500))
    events = Events.concatenate(Sensor(on=0.05, off=0.05, delay_us=delay_us).watch(light))
    first, last = (Frame(t, shifted(t / 5000).round().astype(np.uint8)) for t in (0, 40_000))
    gap = Gap(first, last, events, Size.of(first.image))
    return EventResiduals(
        GapFeatures(gap, gap.size, Calibration.of(gap)), [shifted(px) for px in knot_shifts_px]
    )


@pytest.mark.parametrize("delay_us", [0, 1200])
def test_the_residuals_find_how_late_events_are(delay_us):
    assert residuals(range(9), delay_us).lag * 40_000 == pytest.approx(delay_us, abs=200)


def test_the_residuals_show_a_knot_that_is_a_fifth_of_a_pixel_off():
    knot, ((weight, *errors), _), velocity = residuals([0, 1, 2, 3, 4.2, 5, 6, 7, 8]).at(0.5)
    missing = (shifted(4) - knot) / 255
    step, level = (np.sum(e * missing) / np.sum(weight * missing**2) for e in errors)
    # Only part of it shows: the lag and the events that it is judged against take up the rest.
    assert 0.2 < step < level < 1
    assert np.median(velocity, (0, 1)) == pytest.approx([4, 0], abs=0.25)  # at half size


def test_the_steady_nonlinear_flow_keeps_an_acceleration_and_drops_a_jolt():
    bends_px = [4 * t * (1 - t) + 0.7 * (t == 0.5) for t in np.arange(9) / 8]
    bends = [np.full((*make.SHAPE, 2), px, np.float32) for px in bends_px]
    steady, _ = KnotFrames([shifted(0)] * 9, bends, SIZE).around(0.5, 0 * bends[0])
    assert steady == pytest.approx(1 + 0.7 * 0.234, abs=0.01)  # that knot's share in the fit


@pytest.mark.parametrize(("fraction", "blot"), [(0.5, 20), (0.5 + 1 / 64, 15), (0.999, 0)])
def test_the_knots_around_a_frame_show_what_only_its_own_knot_has(fraction, blot):
    images = [shifted(n / 2) + 20 * (n == 8) for n in range(17)]
    interframe = np.full((*make.SHAPE, 2), (8, 0), np.float32)
    _, (near, far) = KnotFrames(images, [0 * interframe] * 17, SIZE).around(fraction, interframe)
    assert far[:, 10:-10].mean() == pytest.approx(-blot, abs=0.1)
    assert near[:, 10:-10].mean() == pytest.approx(-blot + 1.25 * (blot == 15), abs=0.1)
    assert max(near[:, 10:-10].std(), far[:, 10:-10].std()) < 1


@pytest.mark.parametrize("shake_px", [0, 0.4])
def test_consensus_mends_a_stray_nonlinear_flow_and_spares_another_object(shake_px):
    image = torch.rand(1, 1, 60, 60, generator=torch.Generator().manual_seed(0))
    interframe = torch.zeros(1, 2, 30, 30)
    interframe[:, 0, :15], interframe[:, 0, 15:] = 3, 9  # far and near
    nonlinear = 0.1 * interframe
    nonlinear[:, 1] = shake_px
    nonlinear[0, 0, 14, 8] += 0.25
    nonlinear[0, :, 16:18, 20:22] = 20
    pace, both = consensus(image, Motion(nonlinear, interframe))[0]
    assert both[:, 14, 8].tolist() == pytest.approx([-0.235, 0], abs=0.02)
    assert both[:, 16, 20].abs().max() < 0.05
    assert both[:, 15, 15].abs().max() < 0.02
    assert pace[1, 15, 15] == pytest.approx(-shake_px / (1 + shake_px**2), abs=0.01)


def test_greying_takes_colour_away_and_keeps_luminance():
    red = np.full((4, 4, 3), (200, 40, 40), np.uint8)  # its luminance is 88
    none = np.zeros((2, 4, 4), np.float32)
    fields = Fields(none, none, none + 0.5, none, none[:1], none[:1], greying=none[:1] + 0.75)
    assert compose_image(red, red, fields, Size(4, 4))[0, 0].tolist() == [116, 76, 76]


def test_the_second_pass_trains_alone_and_starts_from_the_first():
    torch.manual_seed(0)
    model, rng = build_model("guided", {"polish": 12}), np.random.default_rng(0)
    clip, losses = layered_clip([], Shape(48, 1, context=True), rng), []
    clip = replace(clip, gap=replace(clip.gap, before=None, after=None))
    for objective in map(model.objective, ("", "refinement")):
        sample = objective.sample(objective.study(clip), 48, rng)
        losses.append(objective.losses({k: v[None] for k, v in sample.items()}, 0)["picture"])
    assert losses[1].item() == pytest.approx(losses[0].item(), abs=0.02)
    losses[1].backward()
    assert all(weight.grad is None for weight in model.net.parameters())
    assert model.polish.out.conv.weight.grad.abs().sum() > 0


@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [slice(3), 1])
def test_the_fused_blend_equals_the_torch_one(kind, channels):
    gap, white = next(gaps(make.record(swerving()))), np.iinfo(kind).max
    first, last = (key.image[..., channels] * kind(white // 255) for key in (gap.first, gap.last))
    flow = FirstPass(load_model("guided", "cpu").net, GapFeatures(gap, SIZE, Calibration.of(gap)))
    fields = next(flow.estimates([0.4])).fields
    batch = Fields(*(torch.from_numpy(field)[None] for field in fields))
    plain = compose(to_tensor(first)[None], to_tensor(last)[None], batch, torch.zeros(1, 2, 1, 1))
    levels = (
        255 * (to_tensor(compose_image(first, last, fields, SIZE)) - plain[0].clamp(0, 1)).abs()
    )
    assert levels.mean() < 0.3
    assert levels.quantile(0.999) <= 2


def test_a_training_sample_keeps_its_flows_true_when_mirrored_and_cut():
    model, rng = build_model("guided").objective(""), np.random.default_rng(0)
    clips = (layered_clip([], Shape(64, 1), np.random.default_rng(seed)) for seed in range(20))
    studied = model.study(next(c for c in clips if np.abs(c.flows).mean((0, 2, 3)).min() > 1.5))
    for _ in range(12):
        batch = {
            name: value[None].float() for name, value in model.sample(studied, 32, rng).items()
        }
        flows = torch.nn.functional.interpolate(batch["true_flows"], scale_factor=2)
        none = torch.zeros(1, 2, 32, 32)
        rest = none + 0.5, none, *[none[:, :1]] * 3
        errors = []
        for x, y in ((1, 1), (0, 0), (-1, 1), (1, -1)):
            fields = Fields(*(flows * torch.tensor([x, y, x, y]).view(4, 1, 1)).chunk(2, 1), *rest)
            moved = compose(*batch["colours"].chunk(2, 1), fields, batch["origin"])
            errors.append((moved - batch["truth"]).abs().mean())
        assert errors[0] < min(errors[1:])


def test_the_network_stays_on_its_device():
    """Meta tensors carry no data, but refuse to mix with CPU ones as GPU tensors do."""
    gap = next(gaps(make.record(swerving())))
    inputs = GapFeatures(gap, SIZE, Calibration.of(gap)).at(0.5)
    fields, _ = run(load_model("guided", "meta").net, [inputs] * 3)
    assert (fields.warped.device.type, fields.warped.shape) == ("meta", (3, 2, *make.SHAPE))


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
