"""No repair or fall-back may erase what people film in slow motion."""

import imperfect as make
import numpy as np
import pytest

from evslomo.checks.fallback import check_gap
from evslomo.checks.survey import survey
from evslomo.core import Events, Frame, Recording, gaps
from evslomo.simulation.sensor import Sensor

Y, X = np.indices(make.SHAPE, np.float32)
BACK = make.texture(0).astype(np.float32)
KEYS_US = range(0, 80_001, 40_000)
POOR_SENSOR = {"on": 0.15, "off": 0.22, "lag_us": 150, "dead_us": 100, "mismatch": 0.15}


def wave(hz, time_us):
    return np.float32(np.sin(2e-6 * np.pi * hz * time_us + 0.5))


def painted(cover, level):
    return 0.5 * BACK + cover.clip(0, 1) * (level - 0.5 * BACK)


def edge(hz, swing_px=3):
    return lambda t: painted(X - 48 + 0.1 * (Y - 32) - swing_px * wave(hz, t), 220)


def marker(hz, radius=10, swing_px=3):
    return lambda t: painted(radius + 0.5 - np.hypot(X - 48, Y - 32 - swing_px * wave(hz, t)), 230)


def fan(hz, hub_x=48):
    radius, bearing = np.hypot(X - hub_x, Y - 32), np.arctan2(Y - 32, X - hub_x)
    return lambda t: painted((np.cos(3 * bearing - 2e-6 * np.pi * hz * t) - 0.3) * radius / 3, 230)


def with_lamp(scene, region):
    return lambda t: scene(t) * (1 + 0.3 * region * wave(100, t))


def filmed(scene, hz=100, seen=None, **sensor):
    """Frames of the scene, and events of `seen` if that is given."""
    steps = range(0, KEYS_US[-1] + 1, min(250, 80_000 // hz))
    lights = (Frame(t, (seen or scene)(t).astype(np.float32)) for t in steps)
    events = Events.concatenate(Sensor(noise_hz=1, **sensor).watch(lights))
    return Recording.from_arrays([make.picture(scene, t) for t in KEYS_US], KEYS_US, events)


def assert_untouched(recording):
    found = survey(recording)
    for gap in gaps(recording):
        result = check_gap(gap, found)
        assert (result.fallback, result.repairs) == (None, ())
    return found


@pytest.mark.parametrize("hz", [31, 100, 173, 440, 1000])
@pytest.mark.parametrize("subject", [edge, marker])
@pytest.mark.parametrize("sensor", [{}, POOR_SENSOR], ids=["ideal", "poor"])
def test_a_vibration_keeps_every_event(subject, hz, sensor):
    assert_untouched(filmed(subject(hz), hz, **sensor))


@pytest.mark.parametrize(
    "scene",
    [
        pytest.param(edge(100, 0.3), id="edge within a pixel"),
        pytest.param(edge(120, 20), id="wide stroke"),
        pytest.param(marker(100, 2), id="dot"),
        pytest.param(marker(100, 1, 0.5), id="speck"),
        pytest.param(fan(100), id="fan"),
        pytest.param(fan(100, hub_x=-20), id="part of a fan"),
    ],
)
def test_other_subjects_at_the_rate_of_the_mains_keep_every_event(scene):
    assert_untouched(filmed(scene, **POOR_SENSOR))


def test_a_late_clock_does_not_make_a_vibration_disagree():
    assert_untouched(filmed(edge(173), 173, delay_us=2500, **POOR_SENSOR))


def test_a_vibration_that_no_key_frame_shows_keeps_a_usable_contrast():
    contrast = assert_untouched(filmed(edge(100), **POOR_SENSOR)).contrast
    assert contrast.on + contrast.off == pytest.approx(0.15 + 0.22, rel=0.5)


@pytest.mark.parametrize(
    "lamp",
    [
        pytest.param(make.disc(80, 12, 3), id="bulb"),
        pytest.param(make.disc(48, 30, 20), id="pool of light"),
        pytest.param((abs(Y - 10) < 5) & (X > 10), id="tube"),
    ],
)
def test_a_lamp_of_any_shape_is_removed(lamp):
    recording = filmed(make.still(), seen=with_lamp(make.still(), lamp), **POOR_SENSOR)
    found = survey(recording)
    assert found.flicker_hz == pytest.approx(100, abs=1)
    for gap in gaps(recording):
        events = check_gap(gap, found).gap.events
        assert not lamp[events.y, events.x].any()


@pytest.mark.parametrize(
    ("scene", "lamp"),
    [
        pytest.param(edge(100), make.disc(88, 16, 14), id="hum beside a lamp"),
        pytest.param(edge(173), 1, id="edge in lamplight"),
        pytest.param(marker(100), 1, id="hum in lamplight"),
        pytest.param(make.ball(lambda t: 10 + 40 * t, radius=6), 1, id="ball in lamplight"),
    ],
)
def test_flicker_goes_and_the_subject_stays(scene, lamp):
    steady, lit = filmed(scene, 173), filmed(scene, 173, seen=with_lamp(scene, lamp))
    found = survey(lit)
    for own, gap in zip(gaps(steady), gaps(lit), strict=True):
        kept = check_gap(gap, found).gap.events
        subject = np.zeros(make.SHAPE, int)
        np.add.at(subject, (own.events.y, own.events.x), 1)
        on_subject = np.sum(subject[kept.y, kept.x] > 2)
        assert on_subject > 0.9 * subject[subject > 2].sum()
        assert len(kept) - on_subject < 0.06 * len(gap.events)
