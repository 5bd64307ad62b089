from dataclasses import replace

import imperfect as make
import numpy as np
import pytest

import evslomo
from evslomo.core import Events, Frame, Recording
from evslomo.io.formats.scene_writer import write_scene
from evslomo.simulation.sensor import Sensor


def images(recording, **options):
    return np.array([frame.image for frame in evslomo.interpolate(recording, **options)], int)


@pytest.fixture(scope="module")
def rolling():
    return make.record(make.ball(lambda t: 14 + 16 * t, make.pan(2)))


def test_times_near_a_key_frame_give_it_bit_for_bit(rolling):
    keys = [frame.image for frame in rolling.frames]
    made = images(rolling, times=[-2, 39_998, 40_002, 160_002])
    assert np.array_equal(made, [keys[0], keys[1], keys[1], keys[4]])


def test_a_frame_does_not_depend_on_which_others_are_made(rolling):
    assert np.array_equal(images(rolling, times=[100_000])[0], images(rolling, factor=2)[5])


def test_output_approaches_each_key_frame_smoothly(rolling):
    key = list(rolling.frames)[2]
    for side in (-1, 1):
        times = sorted(key.time_us + side * away for away in (10, 400, 1500, 4000))
        distances = np.abs(images(rolling, times=times) - key.image).mean((1, 2))[::side]
        assert distances[0] < 0.02
        assert np.all(np.diff(distances) > 0)


@pytest.mark.parametrize("noise_hz", [0, 1])
def test_a_still_scene_stays_still(noise_hz):
    made = images(make.record(make.still(), make.watch(make.still(), noise_hz=noise_hz)), factor=4)
    assert np.abs(made - made[0]).max() <= noise_hz


def test_a_steady_dot_moves_in_equal_steps_between_uneven_frames():
    def dot(time_us):
        return (30 + 200 * make.disc(12 + time_us * 4e-4, 30, 5)).astype(np.float32)

    times_us = [0, 33_000, 70_000, 100_000, 167_000]
    events = Events.concatenate(Sensor().watch(Frame(t, dot(t)) for t in range(0, 167_001, 1000)))
    recording = Recording.from_arrays([make.picture(dot, t) for t in times_us], times_us, events)
    light = (images(recording, factor=4) - 60).clip(0)
    centres = light.sum(1) @ np.arange(96) / light.sum((1, 2))
    assert centres == pytest.approx(np.linspace(12, 12 + 66.8, 20), abs=0.4)


def test_untidy_events_give_the_frames_of_clean_ones(rolling, tmp_path):
    write_scene(rolling, tmp_path / "scene")
    clean = Events.concatenate(rolling.events)
    order = np.argsort(
        clean.t + np.random.default_rng(0).integers(50, size=len(clean)), stable=True
    )
    unix_us = 1_700_000_000_000_000
    np.savez(
        tmp_path / "untidy.npz",
        x=np.append(clean.x[order].astype(int), [96, -1]),
        y=np.append(clean.y[order], [3, 3]),
        t=(np.append(clean.t[order], clean.t[-2:]) + unix_us).astype(np.uint64),
        p=np.append(clean.p[order] > 0, [True, True]),
    )
    np.savetxt(tmp_path / "times.txt", rolling.frames.times_us + unix_us, "%d")
    with pytest.warns(evslomo.InputWarning, match="outside"):
        untidy = evslomo.open(
            tmp_path / "scene/images",
            events=tmp_path / "untidy.npz",
            timestamps=tmp_path / "times.txt",
        )
        made = images(untidy, factor=2)
    assert np.array_equal(made, images(rolling, factor=2))


def test_start_and_end_choose_the_frames(cli, rolling, tmp_path):
    write_scene(rolling, tmp_path / "scene")
    options = ("--start", 0.04, "--end", 0.12, "--fps", 50, "--model", "fade")
    result = cli("interpolate", tmp_path / "scene", "-o", tmp_path / "out", *options)
    assert "5 frames (2 new)" in result.stdout
    assert np.loadtxt(tmp_path / "out/timestamp.txt").tolist() == list(
        range(40_000, 120_001, 20_000)
    )


def test_a_preview_equals_the_full_run(rolling):
    preview = images(rolling, start=0.093333, end=0.11, factor=3)
    assert np.array_equal(preview, images(rolling, factor=3)[7:9])


def test_a_recording_with_other_frames_has_no_way_back_to_the_whole(rolling):
    part = rolling.between(30_000, 130_000)
    assert (len(part.frames), len(part.whole.frames)) == (3, 5)
    assert len(replace(part, name="same frames").whole.frames) == 5
    assert len(replace(part, frames=part.frames.select([0, 2])).whole.frames) == 2
