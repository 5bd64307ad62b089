import cv2
import imperfect as make
import numpy as np
import pytest

import evslomo
from evslomo.core import Events, Frame, Size
from evslomo.imaging.flow import backward_warp
from evslomo.io.images import write_image, write_images
from evslomo.simulation.scenes import Layer, Scene, random_scene
from evslomo.simulation.sensor import Sensor

IDEAL = {"mismatch": 0, "noise_hz": 0, "dark": 1e-3}


def ramp(log_change, **sensor):
    """One pixel whose log brightness changes evenly over 10 ms."""
    frames = [Frame(0, np.float32([[50]])), Frame(10_000, np.float32([[50 * np.exp(log_change)]]))]
    return Events.concatenate(Sensor(**IDEAL | sensor).watch(frames))


@pytest.mark.parametrize(("change", "spacing_us"), [(1, 1000), (-1, 2500)])
def test_a_ramp_fires_at_even_steps_of_its_threshold(change, spacing_us):
    events = ramp(change, on=0.1, off=0.25)
    assert set(events.p) == {change}
    assert len(events) == pytest.approx(10_000 / spacing_us, abs=1)
    assert np.diff(events.t) == pytest.approx(spacing_us, abs=2)


def test_dead_time_delay_and_lag():
    prompt = ramp(1, on=0.1, off=0.1)
    assert np.diff(ramp(1, on=0.1, off=0.1, dead_us=1500).t) == pytest.approx(2000, abs=2)
    assert ramp(1, on=0.1, off=0.1, delay_us=700).t.tolist() == (prompt.t + 700).tolist()
    # A first-order filter with a time constant as long as the ramp has covered 1/e of it.
    lag_us = 10_000 * (50 * np.e + 28) / 283
    assert len(ramp(1, on=0.01, off=0.01, lag_us=lag_us)) == pytest.approx(100 / np.e, abs=1)


def test_noise_and_hot_pixels_fire_at_their_rates():
    seconds, pixels = make.END_US / 1e6, np.prod(make.SHAPE)
    assert len(make.watch(make.still(), noise_hz=5)) == pytest.approx(
        5 * seconds * pixels, rel=0.05
    )
    hot = make.watch(make.still(), hot=0.002, hot_hz=1000)
    assert len(hot) / len(set(zip(hot.x, hot.y, strict=True))) == pytest.approx(
        1000 * seconds, rel=0.1
    )


@pytest.mark.parametrize("seed", range(6))
def test_true_flow_carries_one_view_onto_another(seed):
    scene = random_scene([], Size(160, 120), np.random.default_rng(seed))
    now, then = scene.draw(0.5, False), scene.draw(0.4, False)
    rounding = max(layer.glow for layer in scene.layers)
    assert now == pytest.approx(cv2.cvtColor(scene.draw(0.5), cv2.COLOR_RGB2GRAY), abs=rounding)
    moved = backward_warp(then, np.dstack(scene.flows(0.5, [0.4])), cv2.INTER_CUBIC)
    changed = np.abs(then - now) > 2
    assert np.median(np.abs(moved - now)[changed]) < 0.35 * np.median(np.abs(then - now)[changed])


def test_a_glowing_object_is_brighter_than_white():
    still, rigid = lambda _: np.array([4, 4, 0, 0, 0]), np.zeros((8, 8, 2), np.float32)
    lamp = Layer(np.full((32, 32, 4), (200, 200, 200, 255), np.uint8), still, rigid, glow=3)
    assert Scene(Size(8, 8), [lamp]).draw(0) == pytest.approx(600)


def test_one_seed_twice_gives_the_same_scene_and_another_seed_another(cli, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        options = ("--size", "48x32", "--frames", 9, "--skip", 3, "--seed", seed)
        assert cli("simulate", "-o", tmp_path / name, *options).returncode == 0
    a, b, c = (np.load(tmp_path / name / "events.npz")["t"].tolist() for name in "abc")
    assert a == b != c
    assert evslomo.open(tmp_path / "a").frames.times_us.tolist() == [0, 16667, 33333]


def test_footage_keeps_its_frames_and_its_events_add_up_to_their_change(tmp_path):
    frames = [Frame(t, make.picture(make.pan(), t)) for t in range(0, 40_001, 10_000)]
    write_images(frames, tmp_path / "frames")
    recording = evslomo.simulate(tmp_path / "frames", sensor=Sensor(0.05, 0.05, **IDEAL), skip=3)
    first, last = (frame.image for frame in recording.frames)
    assert np.array_equal(last, frames[-1].image)
    events, total = Events.concatenate(recording.events), np.zeros(make.SHAPE)
    np.add.at(total, (events.y, events.x), 0.05 * events.p)
    assert total == pytest.approx(np.log(last / first), abs=0.076)


def test_a_note_among_photographs_leaves_them_photographs(tmp_path):
    write_image(np.full((64, 64, 3), 90, np.uint8), tmp_path / "wall.png")
    (tmp_path / "LICENSE.txt").write_text("CC0")
    assert len(evslomo.simulate(tmp_path, size=(32, 32), frames=3).frames) == 3
