from dataclasses import replace

import numpy as np
import pytest
from rig_scenes import GAP_US, film, geometry_of, mounting, shaky, sliding, still, worst_px

import evslomo
from evslomo.core import Triggers
from evslomo.rig import Rig, Undetermined

LATE_US, MATRIX = 7_654_321, mounting(2, mirrored=True)


def pulses(starts_us, width_us, inverted=False, spurious=()):
    """`spurious` are (time, rising) pairs."""
    edges = [(t, not inverted) for t in starts_us] + [(t + width_us, inverted) for t in starts_us]
    times, rising = zip(*sorted([*edges, *spurious]), strict=True)
    return Triggers(np.array(times), np.array(rising), np.zeros(len(times), np.uint8))


def exposed(take, width_us=8000, **faults):
    starts = LATE_US + take.frames.times_us - width_us // 2
    return replace(take, triggers=pulses(starts, width_us, **faults))


def without_frame(take, index):
    return replace(take, frames=take.frames.select(np.delete(np.arange(len(take.frames)), index)))


@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize("rising", [False, True])
@pytest.mark.parametrize("spurious_us", [-9000, 3 * GAP_US - 2000, 3 * GAP_US + 15_000])
@pytest.mark.parametrize("width_us", [8000, 24_000])
def test_dropped_frame_spurious_edge_and_either_polarity(inverted, rising, spurious_us, width_us):
    take = film(still(), keys=12, spare=0)
    take = exposed(take, width_us, inverted=inverted, spurious=[(LATE_US + spurious_us, rising)])
    take = without_frame(take, 7)
    found = evslomo.align(take, rig=Rig(geometry_of(MATRIX)))
    times = take.frames.times_us
    assert np.array_equal(found.clock.to_events(times), times + LATE_US)
    assert "frame dropped between 6 and 7" in str(found)


def test_triggers_and_content_together():
    take = film(shaky(), MATRIX, keys=12, late_us=LATE_US, delay_us=2000)
    take = exposed(take, inverted=True, spurious=[(LATE_US + 80_000, True)])
    found = evslomo.align(without_frame(take, 7))
    assert found.pulses.dropped == (6,)
    assert found.clock.offset_us == pytest.approx(LATE_US + 2000, abs=400)  # with the latency
    assert worst_px(found.geometry, MATRIX) < 0.5


def test_a_dropped_frame_that_the_frame_times_hide():
    whole = exposed(film(shaky(), MATRIX, keys=14, late_us=LATE_US))
    take = without_frame(whole, 5)
    take = replace(take, frames=replace(take.frames, times_us=np.arange(13) * GAP_US))
    found = evslomo.align(take)
    assert found.pulses.dropped == (4,)
    truth = np.delete(whole.frames.times_us, 5) + LATE_US
    assert np.array_equal(found.clock.to_events(take.frames.times_us), truth)


def test_start_pulses_that_outlast_the_frames_leave_the_choice_to_the_content():
    take = film(shaky(), MATRIX, late_us=LATE_US, spare=5)
    starts = LATE_US - 6000 + np.arange(-4, 12) * GAP_US
    found = evslomo.align(replace(take, triggers=pulses(starts, 100)))
    assert "9 frames on start pulses" in str(found)
    assert found.clock.offset_us == pytest.approx(LATE_US, abs=500)


def test_triggers_settle_a_steady_pan():
    take = film(sliding(lambda seconds: (60 * seconds, 0)), MATRIX, late_us=LATE_US)
    found = evslomo.align(exposed(take))
    assert found.clock.offset_us == LATE_US
    assert worst_px(found.geometry, MATRIX) < 0.5


def test_spare_pulses_do_not_settle_a_steady_pan():
    take = film(sliding(lambda seconds: (60 * seconds, 0)), MATRIX, keys=5, late_us=LATE_US)
    starts = LATE_US - 4000 + np.arange(-2, 7) * GAP_US
    with pytest.raises(Undetermined):
        evslomo.align(replace(take, triggers=pulses(starts, 8000)))


def test_pulses_of_another_device_are_ignored():
    take = film(shaky(), MATRIX, late_us=LATE_US)
    found = evslomo.align(replace(take, triggers=pulses(LATE_US + np.arange(200) * 2000, 500)))
    assert found.pulses is None
    assert found.clock.offset_us == pytest.approx(LATE_US, abs=500)


def test_the_exposure_pulses_of_a_real_camera(data):
    road = evslomo.open(data / "formats/davis346_road.aedat4")
    frames = road.frames.select(range(10, 15))
    take = replace(road, frames=replace(frames, times_us=np.arange(5) * 40_000))
    found = evslomo.align(take)
    assert found.pulses.paired == 5
    latency_us = found.clock.to_events(take.frames.times_us) - frames.times_us
    assert np.ptp(latency_us) < 100 and -100 < latency_us[0] < 5000
