"""`evslomo track` on small scenes whose paths are formulas."""

import csv
import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import evslomo
from evslomo import Events, InputError, Recording, Sensor
from evslomo.core import EventStream, Size
from evslomo.imaging.images import blur, resized
from evslomo.models.tracker.patches import TrackedGap
from evslomo.simulation.recordings import filmed, sensed

SIZE, GAP_US, START_US = Size(128, 80), 40_000, 5_000_000
Y, X = np.indices(SIZE.shape, np.float32)
WALL = 170 + 60 * blur(np.random.default_rng(0).normal(size=SIZE.shape).astype(np.float32), 2)
WALL[:, :] = np.where(Y < 62, WALL, 170)


def with_ball(image, x, y):
    """A dark ball with two spots."""
    for dx, dy, radius, level in [(0, 0, 8, 40), (3, -2, 2.5, 230), (-3, 3, 2, 130)]:
        image = image + (radius + 0.5 - np.hypot(X - x - dx, Y - y - dy)).clip(0, 1) * (
            level - image
        )
    return image


def arc(t):
    """Time is in gaps."""
    return 15 + 24 * t, 20 + 20 * t - 4 * t**2


def circle(t):
    return 64 + 30 * np.cos(t / 4), 35 + 18 * np.sin(t / 4)


def buzz(t):
    return 60 + 0 * t, 35 + 3 * np.sin(2 * np.pi * 4.6 * t)  # 115 Hz


def glide(t):
    return 15 + 12 * t, 30 + 0 * t


def behind_a_board(image):
    return np.where((X > 45) & (X < 85), 110 + 10 * np.sin(Y), image)


def behind_a_board_beside_a_twin(image):
    return with_ball(behind_a_board(image), 34, 50)


@cache
def scene(path, gaps, steps=32, front=None):
    def draw(time_us):
        image = with_ball(WALL, *path((time_us - START_US) / GAP_US))
        return (front(image) if front else image).astype(np.float32)

    lights = filmed(draw, SIZE, START_US + GAP_US * np.arange(-8, gaps * steps + 9) / steps)
    events = Events.concatenate(sensed(lights, Sensor(lag_us=50, noise_hz=0.5)))
    keys_us = START_US + GAP_US * np.arange(gaps + 1)
    noise = np.random.default_rng(1).normal(0, 1, (gaps + 1, *SIZE.shape))
    images = ([draw(time_us) for time_us in keys_us] + noise).round().clip(0, 255).astype(np.uint8)
    return replace(Recording.from_arrays(images, keys_us, events), aligned=True)


def misses(found, path, scale=1):
    track, truth = found.tracks[0], path((found.times_us - START_US) / GAP_US)
    x, y = ((axis + 0.5) * scale - 0.5 for axis in truth)
    return np.hypot(track.x - x, track.y - y)


def with_events(recording, change, size=SIZE):
    events = change(Events.concatenate(recording.events))
    return replace(recording, events=EventStream.from_events(events, size))


@pytest.fixture(scope="module")
def arc_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("track") / "<b>arc.h5"
    evslomo.convert(scene(arc, 4), path)
    return path


def test_a_point_is_followed_both_ways_with_its_velocity_and_an_honest_error():
    found = evslomo.track(scene(arc, 4), points=[(*arc(2), 0.085)], fps=1000)
    [track], errors = found.tracks, misses(found, arc)
    assert len(errors) == 161
    assert track.named[2] == 0.08
    assert errors.max() < 0.8
    assert np.mean(errors < 2 * track.error_px) > 0.9
    assert np.median(track.error_px) < 0.5
    assert np.median(np.abs(track.vx - 600)) < 15
    assert np.median(np.abs(track.vy - (500 - 5000 * found.times_s))) < 15
    assert track.frequency_hz is None


def test_a_window_gives_the_rows_of_the_whole_run():
    whole = evslomo.track(scene(arc, 4), points="15,20", fps=1000).tracks[0]
    part = evslomo.track(scene(arc, 4), points="15,20", fps=1000, start=0.08, end=0.115).tracks[0]
    for name in ("x", "y", "vx", "error_px"):
        np.testing.assert_array_equal(getattr(part, name), getattr(whole, name)[80:116])


def test_a_point_does_not_drift_over_many_gaps_backwards():
    found = evslomo.track(scene(circle, 30, 8), points=[(*circle(30), 1.2)], factor=2)
    assert misses(found, circle)[:10].mean() < 0.25


def test_a_vibration_is_measured_although_the_rows_are_too_few_to_show_it():
    found = evslomo.track(scene(buzz, 3, 96), points=buzz(0), units_per_pixel="1/4")
    assert found.tracks[0].frequency_hz == pytest.approx(115, rel=0.01)
    assert found.tracks[0].amplitude == pytest.approx(0.75, rel=0.1)
    assert "Add --fps 2000" in str(found)


@pytest.mark.parametrize("front", [behind_a_board, behind_a_board_beside_a_twin])
def test_a_hidden_point_is_empty_until_it_is_found_again_and_after_it_leaves(front):
    found = evslomo.track(scene(glide, 11, 16, front), points=glide(0))
    errors, x = misses(found, glide), glide(found.times_s * 25)[0]
    assert np.isnan(errors[((x > 54) & (x < 76)) | (x > 129)]).all()
    assert errors[(x < 36) | ((x > 98) & (x < 120))].max() < 1
    assert np.nanmax(errors) < 3


def test_a_gap_without_events_has_a_moving_point_only_in_its_key_frames():
    cut = with_events(scene(glide, 4, 16), lambda e: e[(e.t - START_US) // GAP_US != 2])
    found = evslomo.track(cut, points=glide(0), factor=4)
    assert np.flatnonzero(np.isnan(found.tracks[0].x)).tolist() == [9, 10, 11]
    assert np.nanmax(misses(found, glide)) < 0.8
    assert found.fallbacks == {"no events": 1}


def test_a_still_point_stays_without_work_on_whole_frames(monkeypatch):
    made, of = [], TrackedGap.of
    monkeypatch.setattr(TrackedGap, "of", lambda *given: made.append(given) or of(*given))
    [track] = evslomo.track(
        scene(glide, 4, 16, behind_a_board_beside_a_twin), points=(34, 54)
    ).tracks
    assert np.hypot(track.x - 34, track.y - 54).max() < 0.1
    assert len(made) == 1  # for its template


def test_frames_finer_than_the_events_give_places_in_the_frames_pixels():
    recording = scene(arc, 4)
    fine = replace(recording, frames=resized(recording.frames, Size(384, 240)))
    assert np.median(misses(evslomo.track(fine, points=(46, 61)), arc, scale=3)) < 1


def test_a_mirrored_and_late_event_camera_is_aligned_first():
    other = with_events(scene(circle, 30, 8), lambda e: replace(e, x=127 - e.x, t=e.t + 23_000))
    found = evslomo.track(replace(other, aligned=False), points=circle(0), end=0.2)
    assert np.median(misses(found, circle)) < 0.6


def test_without_a_point_it_picks_the_thing_that_moves():
    found = evslomo.track(scene(arc, 4))
    assert len(found.tracks) == 1
    assert misses(found, arc).max() < 8
    assert np.ptp(misses(found, arc)) < 1.5


def test_the_command_writes_the_given_times_a_summary_and_a_report(cli, arc_file, tmp_path):
    times = [START_US + 1, START_US + 33_333, START_US + 160_000]
    np.savetxt(tmp_path / "times.txt", times, fmt="%d")
    table, page = tmp_path / "tracks.csv", tmp_path / "tracks.html"
    options = ["--times", tmp_path / "times.txt", "--units-per-pixel", 0.002, "--report", page]
    run = cli("track", arc_file, "-o", table, "--point", "15, 20", *options, "--json")
    assert run.returncode == 0
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert [int(row["time_us"]) for row in rows] == times
    assert [row["time_s"] for row in rows] == ["0.000001", "0.033333", "0.160000"]
    assert float(rows[1]["x_px"]) == pytest.approx(35, abs=0.5)
    assert float(rows[1]["x"]) == pytest.approx(0.070, abs=0.001)
    assert float(rows[1]["vx"]) == pytest.approx(1.2, rel=0.06)
    summary = json.loads(run.stdout)
    assert (summary["version"], summary["points"][0]["times_seen"]) == (1, 3)
    assert "--point 15,20@0" in page.read_text("utf-8")
    assert "<b>arc" not in page.read_text("utf-8")


def test_a_blank_wall_gives_an_empty_track_and_says_why(cli, tmp_path):
    recording = scene(arc, 4)
    bare = recording.frames.map(lambda image: np.where(X > 60, 170, image).astype(np.uint8))
    found = evslomo.track(replace(recording, frames=bare), tmp_path / "t.csv", points=(110, 40))
    assert "blank" in str(found)
    assert (tmp_path / "t.csv").read_text().splitlines()[2] == "1,5005000,0.005000,,,,,,"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--point", "128,3"], "outside the picture, which is 128x80"),
        (["--point", "3,3@0.5"], "frames run from 0 to 0.16 s"),
        (["--point", "3,3,0.1"], "is not a point"),
        (["--point", "nan,3"], "is not a point"),
        (["--units-per-pixel", "0"], "cannot be 0"),
        (["--report", "tracks.csv"], "both the output and the report"),
        (["--report", "SOURCE", "--overwrite"], "is, or holds, the input"),
    ],
)
def test_bad_options_are_refused_and_leave_nothing(
    cli, arc_file, tmp_path, monkeypatch, words, message
):
    monkeypatch.chdir(tmp_path)
    run = cli(
        "track", arc_file, "-o", "tracks.csv", *(arc_file if w == "SOURCE" else w for w in words)
    )
    assert (run.returncode, list(tmp_path.iterdir())) == (1, [])
    assert message in run.stderr


def test_a_recording_without_events_or_motion_is_refused():
    recording = scene(arc, 4)
    for silent in (replace(recording, events=None), with_events(recording, lambda e: e[:0])):
        with pytest.raises(InputError, match="holds no events"):
            evslomo.track(silent, points=(15, 20))
    with pytest.raises(InputError, match="Nothing that can be followed moves"):
        evslomo.track(scene(lambda _: (60, 30), 2, 4))
