import logging
import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from rig_scenes import (
    FRAME,
    GAP_US,
    film,
    geometry_of,
    mounting,
    shaky,
    sliding,
    still,
    subject,
    with_events,
)

import evslomo
from evslomo.core import Events, EventStream, FrameStream, Size, Span
from evslomo.rig import Rig, aligned, aligner
from evslomo.rig.estimate import event_windows

PERIOD_US = 12_500
VIBRATION = subject(lambda t: (60, 45 + 3 * np.sin(2 * np.pi * t * GAP_US / PERIOD_US)))
SCENES = {
    "shaky": lambda: film(shaky(), keys=5, spare=0, steps=12),
    "fast ball": lambda: film(
        subject(lambda t: (10 + 33 * t, 75 - 40 * abs(t - 1.4))), keys=4, spare=1, steps=48
    ),
    "vibration": lambda: film(VIBRATION, keys=4, spare=1, steps=64),
}


@cache
def recorded(name):
    return SCENES[name]()


def swapped(take):
    return with_events(take, lambda events: replace(events, p=-events.p))


def error_us(result, truth):
    """How late the events still are."""
    return Events.concatenate(result.events).t[0] - Events.concatenate(truth.events).t[0]


def assert_same_events(*recordings):
    one, other = (Events.concatenate(each.events) for each in recordings)
    assert all(np.array_equal(getattr(one, name), getattr(other, name)) for name in "xytp")


@pytest.fixture
def no_search(monkeypatch):
    monkeypatch.setattr(aligner, "_search", lambda *_: pytest.fail("It searched."))


@pytest.mark.usefixtures("no_search")
@pytest.mark.parametrize("late_us", [-4000, 0, 1500, 5000])
@pytest.mark.parametrize("name", SCENES)
def test_a_small_offset_is_corrected_to_a_fraction_of_a_millisecond(name, late_us):
    take = recorded(name)
    assert abs(error_us(aligned(take.delayed(late_us)), take)) < 400


@pytest.mark.usefixtures("no_search")
def test_a_vibration_is_brought_into_phase_by_the_smallest_correction():
    take = recorded("vibration")
    assert error_us(aligned(take.delayed(9000)), take) == pytest.approx(PERIOD_US, abs=400)


@pytest.mark.usefixtures("no_search")
@pytest.mark.parametrize("late_us", [0, 9000])
@pytest.mark.parametrize("name", ["shaky", "fast ball"])
def test_swapped_polarity_gives_the_events_of_the_clean_file_and_a_note(name, late_us, caplog):
    take = recorded(name)
    clean = aligned(take.delayed(late_us))
    with caplog.at_level(logging.INFO, "evslomo"):
        result = aligned(swapped(take).delayed(late_us))
    assert_same_events(result, clean)
    assert abs(error_us(result, take)) < 400
    assert "ON and OFF swapped" in caplog.text


@pytest.mark.parametrize(("periods", "stated"), [(0.8, False), (1.2, True), (1.6, True)])
def test_a_vibration_that_the_frames_blur_is_left_as_it_is(periods, stated):
    """Such frames fit best with events that are inverted, half a period late, or both."""
    take, (y, x) = recorded("vibration"), np.indices(FRAME.shape)
    exposure_us, times_us = periods * PERIOD_US, take.frames.times_us
    shutter_us = np.linspace(-0.5, 0.5, 29) * exposure_us
    images = [np.mean([VIBRATION(x, y, t + us) for us in shutter_us], 0) for t in times_us]
    frames = FrameStream.from_arrays(np.uint8(images), times_us, stated * exposure_us)
    assert aligned(replace(take, frames=frames)).events is take.events


def test_dense_events_are_thinned_and_give_the_same_offset(monkeypatch):
    take = recorded("shaky")
    monkeypatch.setattr(event_windows, "_KEPT_EVENTS", len(Events.concatenate(take.events)) // 8)
    assert abs(error_us(aligned(take.delayed(5000)), take)) < 400
    # An adapted model's stored latency is not taken off a second time.
    assert abs(error_us(aligned(take.delayed(5000)).without_latency(5000), take)) < 400


def test_dense_events_are_read_for_one_gap_only(monkeypatch):
    take, spans = film(shaky(), keys=17, spare=1, steps=12), []
    monkeypatch.setattr(event_windows, "_READ_EVENTS", 1000)

    def read(span):
        for start_us in range(span.start_us, span.end_us, 2000):
            spans.append(Span(start_us, min(start_us + 2000, span.end_us)))
            yield from take.events.read(spans[-1])

    assert aligned(replace(take, events=replace(take.events, read=read))).aligned
    assert 0 < sum(span.duration_us for span in spans) < 6 * GAP_US


@pytest.mark.parametrize("seekable", [True, False])
def test_a_thinned_window_keeps_all_of_a_pixels_events_or_none(monkeypatch, seekable):
    monkeypatch.setattr(event_windows, "_KEPT_EVENTS", 1000)
    t, x = np.divmod(np.arange(40_000), 400)
    events = Events.from_arrays(x, 0 * x, t, t % 2)

    def read(span):
        return (events[n : n + 3000].during(span) for n in range(0, len(events), 3000))

    stream = EventStream(Size(400, 1), read, seekable)
    for window in event_windows.thinned_windows(stream, [Span(0, 50), Span(30, 80)], stream.size):
        assert set(np.bincount(window.x)) == {0, 50}
        assert 600 < len(window) < 1400


@pytest.mark.usefixtures("no_search")
@pytest.mark.parametrize("behind", [still(), sliding(lambda seconds: (15 * seconds, 0))])
def test_brief_fast_action_between_the_sampled_gaps_gives_the_offset(behind):
    ball = subject(lambda t: (-10 + 45 * (t - 8), 45), radius=9, behind=behind)
    take = film(ball, keys=42, spare=1, steps=24)
    assert abs(error_us(aligned(take.delayed(4000)), take)) < 500


@pytest.mark.parametrize("px_per_s", [30, 60])
def test_slow_motion_does_not_pass_for_early_events(px_per_s):
    take = film(sliding(lambda seconds: (px_per_s * seconds, 0)), keys=6)
    assert aligned(take).events is take.events


def test_a_pause_at_every_key_frame_gives_no_reason_to_move_the_events():
    moving = shaky()

    def halting(x, y, time_us):
        gap, share = np.divmod(time_us / GAP_US, 1)
        return moving(x, y, (gap + np.maximum(share - 1 / 6, 0) * 1.2) * GAP_US)

    take = film(halting, keys=5)
    assert aligned(take).events is take.events


def test_a_saved_rig_applies_the_offset_that_align_reports():
    matrix = mounting(2, mirrored=True, zoom=0.9)
    take = film(shaky(), matrix, keys=5, late_us=9000)
    found = evslomo.align(take)
    assert found.clock.offset_us == pytest.approx(9000, abs=500)
    applied_us = -error_us(aligned(take, found.rig), take)
    assert applied_us == pytest.approx(found.clock.offset_us, abs=100)


def test_every_window_gets_the_alignment_of_the_whole_and_it_pickles():
    matrix = mounting(2, mirrored=True, zoom=0.9)
    take, rig = film(shaky(), matrix, keys=6, late_us=50_000), Rig(geometry_of(matrix))
    whole, window = aligned(take, rig), aligned(take.between(GAP_US, 2 * GAP_US), rig)
    assert window.aligned and len(window.frames) == 2
    assert_same_events(whole, pickle.loads(pickle.dumps(window)))
