from dataclasses import replace

import cv2
import numpy as np
import pytest
from rig_scenes import (
    GAP_US,
    GRID,
    film,
    geometry_of,
    mounting,
    pixels,
    shaky,
    sliding,
    still,
    subject,
    with_events,
    worst_px,
)

import evslomo
from evslomo.core import Span
from evslomo.rig import Rig, Undetermined
from evslomo.rig.estimate import sample


def test_mirrored_scaled_turned_late_and_drifting():
    matrix = mounting(2, mirrored=True)
    take = film(shaky(), matrix, keys=360, late_us=137_000, drift_ppm=100)
    found = evslomo.align(take)
    times = take.frames.times_us
    assert worst_px(found.geometry, matrix) < 0.5
    assert np.abs(found.clock.to_events(times) - (137_000 + times * 1.0001)).max() < 500
    assert found.clock.drift_ppm == pytest.approx(100, abs=30)
    assert found.clock.readout_us == (0, 0)
    assert found.geometry.correction is None


def test_drift_is_followed_beyond_the_stretch_that_is_searched(monkeypatch):
    monkeypatch.setattr(sample, "_SEARCHED_GAPS", 20)
    take = film(shaky(), keys=120, late_us=5_000_000, drift_ppm=500)
    times = take.frames.times_us
    late = evslomo.align(take).clock.to_events(times) - times * 1.0005
    assert np.abs(late - 5_000_000).max() < 500


def test_five_frames_on_an_unrelated_clock_with_a_quarter_turn_and_a_keystone():
    matrix = mounting(-96, zoom=0.75, shift=(8, -5)) @ [[1, 0, 0], [0, 1, 0], [6e-4, -4e-4, 1]]
    late_us = 1_589_163_147_000_000
    found = evslomo.align(film(shaky(2), matrix, keys=5, late_us=late_us))
    assert worst_px(found.geometry, matrix) < 0.5
    assert found.clock.offset_us == pytest.approx(late_us, abs=GAP_US / 10)


def test_rolling_shutter():
    found = evslomo.align(film(shaky(), keys=14, late_us=50_000, readout_us=20_000))
    assert found.clock.readout_us == pytest.approx((0, 20_000), abs=1500)
    assert found.clock.offset_us == pytest.approx(50_000, abs=500)


def test_a_readout_longer_than_the_frame_interval_is_never_accepted():
    take = film(sliding(lambda seconds: (20 * np.sin(9 * seconds), 0)), readout_us=45_000)
    assert sum(map(abs, evslomo.align(take).clock.readout_us)) <= GAP_US


def test_parallax_is_corrected_locally():
    def bend(spots):
        bump = np.exp(-np.sum((spots - (70, 45)) ** 2, axis=-1) / (2 * 22**2))
        return spots + np.dstack([3 * bump, 0 * bump])

    found = evslomo.align(film(shaky(), mounting(mirrored=True), bend=bend))
    points = pixels(GRID)[10:-10, 10:-10]
    truth = bend(cv2.perspectiveTransform(points, mounting(mirrored=True)))
    rigid = replace(found.geometry, correction=None)
    local, plain = (np.std(g.project(points) - truth) for g in (found.geometry, rigid))
    assert local < 0.2 < 0.4 < plain


def lights(places, seed=0):
    """A still scene with LEDs that blink at random, each in its own way."""
    rng, behind = np.random.default_rng(seed), still()
    switches = np.cumsum(rng.uniform(30_000, 150_000, (len(places), 60)), axis=1) - 200_000

    def scene(x, y, time_us):
        image = behind(x, y, time_us) / 3
        for (u, v), times in zip(places, switches, strict=True):
            lit = np.interp(
                time_us, np.add.outer(times, [-5000, 5000]).ravel(), np.arange(120) % 4 % 3 > 0
            )
            image = image + 180 * lit * np.exp(-((x - u) ** 2 + (y - v) ** 2) / 6)
        return np.minimum(image, 255)

    return scene


def test_blinking_lights_give_a_steep_homography_and_the_clock():
    matrix = mounting(40, zoom=1.1) @ [[1, 0, 0], [0, 1, 0], [2e-3, 0, 0.9]]
    places = [(35, 25), (82, 28), (88, 62), (40, 66)]
    found = evslomo.align(film(lights(places), matrix, keys=40, late_us=3_210_000))
    seen = cv2.perspectiveTransform(np.array([places], float), np.linalg.inv(matrix))[0]
    assert np.abs(found.geometry.project(seen) - places).max() < 0.5
    assert found.clock.offset_us == pytest.approx(3_210_000, abs=GAP_US / 10)


def test_one_blinking_light_gives_the_clock_of_a_known_rig():
    matrix = mounting(2, mirrored=True)
    take = film(lights([(50, 40)]), matrix, keys=60, late_us=3_210_000)
    found = evslomo.align(take, rig=Rig(geometry_of(matrix)))
    assert found.clock.offset_us == pytest.approx(3_210_000, abs=GAP_US / 10)
    assert worst_px(found.geometry, matrix) < 1e-6
    with pytest.raises(Undetermined):
        evslomo.align(take)


def test_streams_that_nearly_start_together_keep_the_offset_that_the_content_shows():
    take = film(shaky(), mounting(2), late_us=23_000, spare=0)
    found = evslomo.align(with_events(take, lambda events: events.during(Span(26_500, 286_000))))
    assert found.clock.offset_us == pytest.approx(23_000, abs=700)


def test_five_frames_of_real_cars_at_nearly_steady_speeds_are_aligned(data):
    road = evslomo.open(data / "formats/davis346_road.aedat4")
    take = replace(road, frames=road.key_frames.select(range(10, 20, 2)))
    take = with_events(take, lambda e: replace(e, x=345 - e.x, t=e.t + 137_000))
    found = evslomo.align(take)
    assert 137_000 - 2000 < found.clock.offset_us < 137_000 + 15_000
    assert found.geometry.project(np.array([145.0, 150.0])) == pytest.approx([200, 150], abs=1.5)


def circling(seconds):
    return 6 * np.sin(seconds * 2 * np.pi / 0.17), 6 * np.cos(seconds * 2 * np.pi / 0.17)


@pytest.mark.parametrize(
    ("scene", "reason"),
    [
        (still(), "still"),
        (sliding(circling), "several rigs"),
        (sliding(lambda seconds: (60 * seconds, 20 * seconds)), "steady|several rigs"),
    ],
)
def test_scenes_without_an_answer_are_undetermined(scene, reason):
    with pytest.raises(Undetermined, match=reason):
        evslomo.align(film(scene, mounting(2, mirrored=True), keys=16, late_us=137_000))


@pytest.mark.parametrize("matrix", [mounting(2, mirrored=True), mounting(shift=(3.6, 0))])
def test_one_small_object_at_a_steady_speed_is_undetermined(matrix):
    """The shift is as far as it moves in 15 ms, so the same view fits at a wrong offset."""
    ball = subject(lambda gaps: (35 + 8 * gaps, 45), behind=lambda x, y, time_us: 120)
    with pytest.raises(Undetermined):
        evslomo.align(film(ball, matrix, keys=7, late_us=23_000, steps=8))


@pytest.mark.parametrize("keys", [2, 5, 9])
def test_events_of_another_recording_are_undetermined(keys):
    take = replace(film(shaky(0), keys=keys), events=film(shaky(1), keys=keys).events)
    with pytest.raises(Undetermined, match="undetermined"):
        evslomo.align(take)


def test_another_car_on_the_same_road_is_no_match(data):
    road = evslomo.open(data / "formats/davis346_road.aedat4")
    later = Span(*road.frames.times_us[[24, 58]])
    take = with_events(
        replace(road, frames=road.frames.select([0, 4, 8])), lambda e: e.during(later)
    )
    with pytest.raises(Undetermined):
        evslomo.align(take)
