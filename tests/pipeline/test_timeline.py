"""Output times: rates, windows, lists, pauses and ramps."""

import numpy as np
import pytest

from evslomo.core import Events, InputError, InputWarning, Recording
from evslomo.pipeline.timeline import Timeline


def frames_at(times_us, events=None):
    return Recording.from_arrays(np.zeros((len(times_us), 1, 1), np.uint8), times_us, events)


def times(recording, playback_fps=None, **choice):
    return Timeline(**choice).times_us(recording, playback_fps).tolist()


def test_a_factor_gives_equal_steps_from_first_frame_to_last():
    assert times(frames_at([100, 140, 180]), factor=4) == list(range(100, 181, 10))
    assert len(times(frames_at([0, 33, 70, 100, 167]), factor=2)) == round(167 * 2 / 35) + 1
    assert len(times(frames_at(np.arange(20_000) * 1e6 / 240))) == 19_999 * 8 + 1


def test_fps_counts_scene_time_and_may_be_a_fraction():
    assert times(frames_at([5, 1_000_005]), fps=3) == [5, 333338, 666672, 1000005]
    assert times(frames_at([0, 1_001_000]), fps="24000/1001")[23:] == [959_292, 1_001_000]


def test_a_window_is_exact_even_inside_one_gap():
    recording = frames_at(range(0, 160_001, 40_000))
    assert times(recording.between(95_000, 115_000), fps=1e4) == list(range(95_000, 115_001, 100))
    assert times(recording.between(101_000, 160_000), factor=2) == [101_000, 121_000, 141_000]
    assert times(recording.between(93_333, 110_000), factor=3) == times(recording, factor=3)[7:9]
    assert times(recording.between(50, 70), times=[40, 60, 80]) == [60]


@pytest.mark.parametrize(
    ("text", "offsets_us"),
    [("1.0001e+06\n1.0004e+06\n", [100, 400]), ("time_s\n0.01\n0.0305\n", [10_000, 30_500])],
)
def test_a_file_holds_microseconds_or_says_seconds_from_the_first_frame(tmp_path, text, offsets_us):
    (tmp_path / "times.txt").write_text(text)
    found = times(frames_at([1_000_000, 1_040_000]), times=tmp_path / "times.txt")
    assert found == [1_000_000 + offset for offset in offsets_us]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"factor": 2, "fps": 5}, "only one"),
        ({"factor": 2, "ramp": [(0, 1)]}, "only one"),
        ({"factor": 0}, "positive"),
        ({"fps": np.nan}, "positive"),
        ({"fps": "30/0"}, "positive"),
        ({"factor": 1e12}, "limit"),
        ({"times": [5, 5]}, "must rise"),
        ({"times": [5, 40_003]}, "within the recording"),
        ({"times": []}, "empty"),
        ({"times": ["soon"]}, "not a list of numbers"),
        ({"ramp": [(0, 1), (0.01, 0)]}, "positive speeds"),
        ({"ramp": [0.5, 1, 2]}, "not a table"),
        ({"ramp": [(0, 1e-9)]}, "under 1 µs"),
        ({"ramp": "auto"}, "no events"),
    ],
)
def test_impossible_times_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        times(frames_at([0, 40_000]), **options)


@pytest.mark.parametrize("rate", [{"factor": 2}, {"fps": 50}])
def test_an_hours_pause_is_left_out_unless_the_window_lies_in_it(rate):
    hour_us = 3_600_000_007
    recording = frames_at([0, 40_000, hour_us, hour_us + 40_000])
    with pytest.warns(InputWarning, match="no frames from 0.040000 to 3600.000007 s"):
        found = times(recording, **rate)
    assert found == [start + step for start in (0, hour_us) for step in (0, 20_000, 40_000)]
    assert times(recording.between(10**6, 1_020_000), **rate) == [10**6, 1_020_000]


def test_a_ramp_plays_at_its_tables_speeds_and_eases_between_them(tmp_path):
    (tmp_path / "ramp.csv").write_text("time (ms);speed\n1000;1\n2000;0,1\n")
    recording = frames_at(np.arange(76) * 40_000 + 5)
    found = np.array(times(recording, 50, ramp=tmp_path / "ramp.csv")) - 5
    steps = np.diff(found)
    assert set(steps[found[1:] <= 10**6]) == {20_000}
    assert steps[found[:-1] >= 2 * 10**6] == pytest.approx(2000, abs=1)
    assert steps[np.searchsorted(found, 1_500_000) - 1] == pytest.approx(
        20_000 * 0.1**0.5, rel=0.05
    )
    assert (found + 5).tolist() == times(recording, 50, ramp=[(1, 1), (2, 0.1)])


def events_at(t):
    return Events.from_arrays(t * 0, t * 0, t, t > 0)


def test_the_automatic_ramp_is_slowest_in_a_burst_and_never_jumps():
    noise, burst = np.arange(0, 4 * 10**6, 1000), np.arange(2 * 10**6, 2_200_000, 50)
    recording = frames_at(np.arange(101) * 40_000, events_at(np.append(noise, burst)))
    found = np.array(times(recording, ramp="auto", factor=10))
    steps = np.diff(found)
    assert steps[(found[:-1] >= 2 * 10**6) & (found[1:] <= 2_200_000)] == pytest.approx(4000, abs=1)
    assert steps[np.abs(found[1:] - 2_100_000) > 500_000] == pytest.approx(40_000, abs=1)
    assert np.abs(np.log(steps[1:] / steps[:-1])).max() < 0.16


def test_without_a_burst_it_slows_everything():
    recording = frames_at([0, 40_000, 80_000], events_at(np.arange(0, 80_000, 10)))
    with pytest.warns(InputWarning, match="all of it is slowed"):
        assert times(recording, ramp="auto") == times(recording)
