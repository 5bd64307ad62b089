"""The shipped model on fast subjects that these tests draw themselves."""

from dataclasses import replace

import imperfect as make
import numpy as np
import pytest

import evslomo
from evslomo.core import Events, Frame, Gap, Recording, Size, gaps
from evslomo.core.gap import Region
from evslomo.events.contrast import fit_contrast
from evslomo.models import load_model
from evslomo.models.guided.regions import moving_regions
from evslomo.scoring.metrics import psnr
from evslomo.simulation.sensor import Sensor

SHAPE, GAP_US = (96, 192), 40_000
Y, X = np.indices(SHAPE, np.float32)
WALL = np.dstack([0.5 * make.texture(n, SHAPE) for n in range(3)]).astype(np.float32)
ORANGE = np.float32([250, 150, 30])


def filmed(scene, step_us=250, keys=2, exposure_us=0, lag_us=50, threshold=0.2):
    times_us = range(0, keys * GAP_US, GAP_US)
    lights = (Frame(t, scene(t)) for t in range(-6000, times_us[-1] + 6001, step_us))
    sensor = Sensor(threshold, threshold, lag_us=lag_us, dead_us=lag_us / 2)
    events = Events.concatenate(sensor.watch(lights))
    shutter_us = np.linspace(-0.5, 0.5, 21 if exposure_us else 1) * exposure_us
    images = [np.mean([scene(t + s) for s in shutter_us], 0) for t in times_us]
    return Recording.from_arrays([i.round().astype(np.uint8) for i in images], times_us, events)


def ball_cover(time_us):
    """150 px a gap, with a bounce between the key frames."""
    t = time_us / GAP_US
    return (9.5 - np.hypot(X - 25 - 130 * t, Y - 78 + 95 * abs(t - 0.55))).clip(0, 1)[..., None]


def bouncing(time_us):
    return WALL + ball_cover(time_us) * (ORANGE - WALL)


@pytest.fixture(scope="module")
def bounce():
    return filmed(bouncing)


def subject_db(frames):
    near = [ball_cover(frame.time_us)[..., 0] > 0 for frame in frames]
    made = np.concatenate([frame.image[mask] for frame, mask in zip(frames, near, strict=True)])
    true = [make.picture(bouncing, f.time_us)[mask] for f, mask in zip(frames, near, strict=True)]
    return psnr(made[None], np.concatenate(true)[None])


def test_a_bouncing_ball_keeps_its_colour_and_leaves_no_trail(bounce):
    frames = list(evslomo.interpolate(bounce, times=range(3000, GAP_US, 4700)))
    assert subject_db(frames) > 25
    for frame in frames:
        cover, truth = ball_cover(frame.time_us)[..., 0], bouncing(frame.time_us)
        assert frame.image[cover == 1].mean(0) == pytest.approx(ORANGE, abs=10)
        assert np.mean(np.abs(frame.image - truth).max(2)[cover == 0] > 30) < 0.001


def test_a_very_sensitive_sensor_finds_the_ball_and_takes_no_flicker_for_a_vibration():
    def flickering(time_us):
        lamp = ((X > 150) & (Y < 30))[..., None]
        return bouncing(time_us) * np.float32(1 + 0.04 * np.sin(time_us / 500) * lamp)

    recording, model = filmed(flickering, threshold=0.03), load_model("guided", "cpu")
    gap = next(gaps(recording))
    parts = model.prepare(replace(gap, contrast=fit_contrast([gap]))).parts
    assert max(part.features.vibration.max() for part in parts) < 1
    assert subject_db(list(evslomo.interpolate(recording, factor=4))[1:-1]) > 25


def test_a_fast_subject_meets_its_key_frames(bounce):
    for frame in evslomo.interpolate(bounce, times=[20, GAP_US - 20]):
        assert psnr(frame.image, make.picture(bouncing, frame.time_us)) > 45


def test_the_best_quality_does_not_lose_on_a_fast_subject(bounce):
    standard, best = (
        subject_db(list(evslomo.interpolate(bounce, times=[7000, 19_000, 31_000], quality=quality)))
        for quality in ("standard", "best")
    )
    assert best > standard - 0.1


def test_a_blurred_ball_gets_its_shape_and_colour_back():
    blurred = filmed(bouncing, exposure_us=8000)
    sharp = list(evslomo.interpolate(blurred, times=[0, 15_000, GAP_US], exposure_us=8000))
    assert subject_db(sharp) > subject_db(list(blurred.key_frames)) + 5
    middle = sharp[0].image[ball_cover(0)[..., 0] == 1]
    assert middle.mean(0) == pytest.approx(ORANGE, abs=25)


@pytest.mark.parametrize("hz", [100, 173, 440])
def test_a_vibrating_edge_keeps_its_swing(hz):
    wall = WALL[:48, :64, 1]

    def shift_px(time_us):
        return 3 * np.sin(2e-6 * np.pi * hz * time_us + 0.5)

    def scene(time_us):
        return wall + (X[:48, :64] - 32 - np.float32(shift_px(time_us))).clip(0, 1) * (220 - wall)

    times_us = np.arange(5000, 35_000, 610)
    frames = evslomo.interpolate(filmed(scene, 50, lag_us=10), times=times_us)
    edges_px = [np.mean(np.sum(frame.image < 160, axis=1)) for frame in frames]
    waves = np.column_stack([shift_px(times_us), shift_px(times_us + 250_000 / hz), times_us**0])
    kept, ahead, _ = np.linalg.lstsq(waves, edges_px, rcond=None)[0]
    assert 0.9 < np.hypot(kept, ahead) < 1.1
    assert abs(ahead) < 0.35


def test_networks_run_only_around_what_moves():
    def scene(time_us):
        cover = (6.5 - np.hypot(X - 40 - time_us / 4000, Y - 30)).clip(0, 1)[..., None]
        return WALL + cover * (ORANGE - WALL)

    (region,) = moving_regions(next(gaps(filmed(scene, 2000))))
    assert region == Region(16, 8, 64, 48)
    (frame,) = evslomo.interpolate(filmed(scene, 2000), times=[13_000])
    assert np.array_equal(frame.image[:, 88:], make.picture(scene, 0)[:, 88:])
    assert psnr(frame.image, make.picture(scene, 13_000)) > 42


def test_a_frame_does_not_depend_on_the_knots_that_others_needed():
    gap, model = next(gaps(make.record(make.pan(5)))), load_model("guided", "cpu")
    (alone,) = model.images(model.prepare(gap), [0.3], gap.first.image)
    among = model.images(model.prepare(gap), np.arange(1, 40) / 40, gap.first.image)[11]
    assert np.abs(alone.astype(int) - among).max() <= 1


@pytest.mark.parametrize(
    ("frame", "working"),
    [((640, 480), (640, 480)), ((642, 482), (640, 481)), ((1920, 1080), (938, 528))],
)
def test_the_working_size_has_no_jump(frame, working):
    assert load_model("guided", "cpu")._working_size(Region(0, 0, *frame)) == Size(*working)


def test_a_gap_without_events_or_change_needs_no_network():
    still = Frame(0, WALL.astype(np.uint8))
    gap = Gap(still, Frame(GAP_US, still.image), Events.concatenate([]), Size.of(WALL))
    assert moving_regions(gap) == []


def test_a_jolt_between_the_probes_is_not_interpolated_away():
    pan = make.pan(8)

    def scene(time_us):
        """Even at each quarter of a gap, and 0.3 px ahead or behind in between."""
        return pan(time_us + 1500 * np.sin(4 * np.pi * time_us / GAP_US) ** 3)

    recording = make.record(scene, make.watch(scene, on=0.08, off=0.08))
    frames = list(evslomo.interpolate(recording, times=range(5000, 120_000, 10_000), rig="none"))
    jolting_db, even_db = (
        np.mean([psnr(frame.image, make.picture(each, frame.time_us)) for frame in frames])
        for each in (scene, pan)
    )
    assert jolting_db > even_db + 2
