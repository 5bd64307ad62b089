import json
import re
import subprocess
import sys
from dataclasses import replace

import imperfect as make
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import evslomo
from evslomo.checks.facts import EventFacts, FrameFacts
from evslomo.core import Events, EventStream, Recording, Size
from evslomo.io.formats.scene_writer import write_scene


def advice(recording):
    return " ".join(evslomo.inspect(recording, rig="none").advice)


@given(st.lists(st.integers(0, 10**7), min_size=1, max_size=60), st.integers(1, 9))
def test_event_facts_do_not_depend_on_chunks(times_us, chunk):
    t = np.sort(times_us) + 1_600_000_000_000_000
    events = Events.from_arrays(t * 0, t * 0, t, t % 3 == 0)
    chunks = [events[n : n + chunk] for n in range(0, len(t), chunk)]
    facts = EventFacts.of(EventStream(Size(2, 2), lambda _: iter(chunks)))
    assert (facts.count, facts.on) == (len(t), np.sum(t % 3 == 0))
    assert (facts.first_us, facts.last_us) == (t[0], t[-1])
    assert facts.longest_silence.duration_us == np.diff(t).max(initial=0)
    for n, rate_hz in enumerate(facts.rates_hz):
        inside = np.sum((t - t[0]) // facts.rate_step_us == n)
        assert rate_hz == pytest.approx(inside / facts.rate_step_us * 1e6)


def test_dropped_frames_are_counted_and_placed():
    times_us = np.array([0, 10, 21, 40, 50, 60, 90, 100]) * 1000
    facts = FrameFacts.of(Recording.from_arrays(np.zeros((8, 4, 6), np.uint16), times_us).frames)
    assert (facts.fps, facts.dropped, facts.dropped_after) == (100, 3, [2, 5])
    assert (facts.width, facts.height, facts.channels, facts.bits) == (6, 4, 1, 16)


def test_a_pause_is_neither_dropped_frames_nor_lost_events():
    found = evslomo.inspect(make.paused(make.record(make.pan()), 3_600_000_000), rig="none")
    assert (found.frames.fps, found.frames.dropped) == (25, 0)
    assert found.as_dict()["frames"]["pauses"] == [(80_000, 3_600_120_000)]
    assert found.advice == [
        "The recording pauses from 0.080 to 3600.120 s. Slow motion leaves pauses out."
    ]


def test_a_sound_recording_needs_no_advice():
    found = evslomo.inspect(make.record(make.pan()))
    assert found.advice == []
    assert found.overlap == (found.events.last_us - found.events.first_us) / make.END_US
    assert found.agreement > 0.85
    assert found.contrast[:2] == pytest.approx((0.2, 0.2), abs=0.08)


def test_each_defect_gets_its_advice():
    scene, colours = make.pan(), make.red_ball_over_green()
    events = make.watch(scene)
    assert "There are no events" in advice(make.record(scene, events[:0]))
    assert "cover only 50%" in advice(make.record(scene, events[events.t >= 80_000]))
    assert "cover only 0%" in advice(make.record(scene, replace(events, t=events.t + 10**9)))
    assert "comes for 30 ms" in advice(make.record(scene, events[abs(events.t - 60_000) > 15_000]))
    assert "Swap ON and OFF" in advice(make.record(scene, replace(events, p=-events.p)))
    assert "agree poorly" in advice(make.record(make.pan(seed=1), events))
    assert "100 Hz" in advice(make.record(scene, make.watch(make.lit(scene, make.mains))))
    assert "mosaic" in advice(make.record(colours, make.watch(make.through_mosaic(colours))))


def exposed(px_per_gap, exposure_us, stated=True):
    scene = make.ball(
        lambda t: 48 + px_per_gap * (t - round(t)) if abs(t - round(t)) < 0.4 else -99
    )
    times_us, shutter = np.arange(1, 4) * make.GAP_US, np.linspace(-0.5, 0.5, 17) * exposure_us
    images = [
        np.mean([make.picture(scene, t + s) for s in shutter], 0).astype("u1") for t in times_us
    ]
    return Recording.from_arrays(
        images, times_us, make.watch(scene), exposures_us=exposure_us * stated
    )


@pytest.mark.parametrize(
    ("px_per_gap", "exposure_us"), [(20, 12_000), (60, 8000), (2, 30_000), (40, 500)]
)
def test_deblurring_is_advised_only_for_visible_blur(px_per_gap, exposure_us):
    found = evslomo.inspect(exposed(px_per_gap, exposure_us), rig="none")
    true_px = px_per_gap * exposure_us / make.GAP_US
    assert found.blur_px == pytest.approx(true_px, rel=0.5, abs=1)
    assert ("--deblur" in " ".join(found.advice)) == (true_px > 2)


def test_fast_motion_without_an_exposure_time_asks_for_one():
    assert "--exposure" in advice(exposed(60, 8000, stated=False))


def test_times_count_from_the_first_frame():
    recording = make.record(make.pan())
    unix_us, frames = 1_700_000_000_000_000, recording.frames
    later = replace(recording, frames=replace(frames, times_us=frames.times_us + unix_us))
    rows = dict(evslomo.inspect(later.delayed(unix_us + 20_000), rig="none").rows())
    assert rows["Frame times"] == "0.000 to 0.160 s, from 2023-11-14 22:13:20 UTC"
    assert re.fullmatch(r"0\.02\d to 0\.180 s", rows["Event times"])
    rows = dict(evslomo.inspect(later.delayed(5_000_000), rig="none").rows())
    assert re.fullmatch(
        r"0\.000 to 0\.1\d+ s, from 5\.00\d s on the file's clock", rows["Event times"]
    )


def test_real_lamps_are_timed_and_placed(data):
    found = evslomo.inspect(data / "formats/davis346_flicker.aedat4").as_dict()
    assert found["flicker_hz"] == pytest.approx(100, abs=1)
    assert any(x <= 213 < x + w and y <= 18 < y + h for x, y, w, h in found["lamps"])  # a bulb


def test_events_alone_show_their_hot_pixels():
    events = make.with_hot_pixels(make.watch(make.pan()), [(70, 3)])
    found = evslomo.inspect(Recording("e", events=EventStream.from_events(events, Size(96, 64))))
    assert found.hot_pixels == [(70, 3)]
    assert (found.frames.count, found.overlap) == (0, None)


def test_the_command_prints_text_or_json_without_torch(tmp_path, cli):
    events = make.watch(make.pan())
    write_scene(make.record(make.pan(), events), tmp_path / "scene")
    assert "5, 96x64, 8-bit grey, 25 fps, 0 dropped" in cli("inspect", tmp_path / "scene").stdout
    no_torch = "import sys, evslomo.cli; sys.modules['torch'] = None; evslomo.cli.main()"
    command = [sys.executable, "-c", no_torch, "inspect", tmp_path / "scene", "--json"]
    facts = json.loads(subprocess.check_output(command))
    keys = ("count", "on", "first_us", "last_us", "width", "height")
    expected = [len(events), np.sum(events.p > 0), events.t[0], events.t[-1], 96, 64]
    assert [facts["events"][key] for key in keys] == expected
    assert (facts["frames"]["count"], facts["triggers"]["count"]) == (5, 0)


def test_a_camera_file_gives_its_known_values(data, cli):
    facts = json.loads(cli("inspect", data / "formats/davis346_road.aedat4", "--json").stdout)
    events = facts["events"]
    assert (events["count"], events["on"], events["first_us"]) == (78830, 41257, 1589163147368868)
    assert (facts["frames"]["count"], facts["triggers"]["count"]) == (59, 236)
    assert facts["agreement"] > 0.8


def test_the_report_never_replaces_a_file_unasked(tmp_path, cli):
    write_scene(make.record(make.pan()), tmp_path / "scene")
    command = "inspect", tmp_path / "scene", "--report", tmp_path / "page.html"
    assert cli(*command).returncode == 0
    assert "96x64" in (tmp_path / "page.html").read_text("utf-8")
    assert "--overwrite" in cli(*command).stderr


@pytest.mark.parametrize("name", ["events.npz", "images/timestamp.txt"])
def test_the_report_never_replaces_an_input(tmp_path, cli, name):
    write_scene(make.record(make.pan()), tmp_path / "scene")
    path = tmp_path / "scene" / name
    before = path.read_bytes()
    assert cli("inspect", tmp_path / "scene", "--report", path, "--overwrite").returncode == 1
    with pytest.raises(evslomo.InputError):
        evslomo.inspect(evslomo.open(tmp_path / "scene"), report=path, overwrite=True)
    assert path.read_bytes() == before
