"""Scene folders and HDF5 files, written by `convert` and read back."""

from dataclasses import replace

import av
import h5py
import numpy as np
import pytest
import video_clips as clips
from event_files import rows
from small_recording import EVENTS, IMAGES, TIMES, assert_whole

import evslomo
from evslomo.core import Events, EventStream, InputError, Recording, Size, Triggers

pytestmark = pytest.mark.filterwarnings("error::evslomo.core.InputWarning")


@pytest.mark.parametrize("name", ["scene", "recording.h5"])
@pytest.mark.parametrize(
    "events",
    [EVENTS, EVENTS[:0], replace(EVENTS, x=EVENTS.x + np.float32(0.25), y=np.float32(EVENTS.y))],
)
def test_convert_keeps_every_stream(tmp_path, name, events):
    images = [image * np.uint16(257) for image in IMAGES]
    source = Recording.from_arrays(
        images, TIMES, events, event_size=(70, 50), exposures_us=[1, 2, 3, 4]
    )
    mask = np.tri(50, 70, dtype=bool)
    triggers = Triggers(TIMES, TIMES % 3 == 0, np.uint8([0, 0, 1, 2]))
    source = replace(source, triggers=triggers, events=replace(source.events, mask=mask))
    evslomo.convert(source, tmp_path / name)
    copy = evslomo.open(tmp_path / name)
    assert rows(copy) == rows(events)
    np.testing.assert_equal(
        [vars(frame) for frame in copy.frames], [vars(frame) for frame in source.frames]
    )
    np.testing.assert_equal(vars(copy.triggers), vars(triggers))
    assert np.array_equal(copy.events.mask, mask)


def test_converted_files_read_with_plain_libraries(tmp_path, cli):
    np.savez(tmp_path / "alone.npz", **vars(EVENTS))
    for name in ("scene", "a.h5"):
        assert cli("convert", tmp_path / "alone.npz", "-o", tmp_path / name).returncode == 0
    with (
        np.load(tmp_path / "scene/events.npz") as scene,
        h5py.File(tmp_path / "a.h5", "r+") as file,
    ):
        for name, column in vars(EVENTS).items():
            assert np.array_equal(scene[name], column) and scene[name].dtype == column.dtype
            assert np.array_equal(file["events"][name], column)
        assert file["events/index"][()].tolist() == [[0, EVENTS.t[0], EVENTS.t[-1]]]
        file.attrs["evslomo_version"] = 2
    with pytest.raises(InputError, match="layout version 2"):
        evslomo.open(tmp_path / "a.h5")


def test_convert_cuts_events_with_start_and_end(tmp_path, cli):
    evslomo.convert(Recording.from_arrays(IMAGES, TIMES, EVENTS), tmp_path / "scene")
    cli("convert", tmp_path / "scene", "--start", 0.04, "--end", 0.08, "-o", tmp_path / "part")
    assert rows(evslomo.open(tmp_path / "part")) == rows(EVENTS.during((1_040_000, 1_080_001)))
    alone = evslomo.open(tmp_path / "scene/events.npz", start=0.1)
    assert rows(alone) == rows(EVENTS[EVENTS.t >= EVENTS.t[0] + 100_000])


def test_convert_never_replaces_its_input(tmp_path, cli):
    evslomo.convert(Recording.from_arrays(IMAGES, TIMES, EVENTS), tmp_path / "scene")
    run = cli("convert", tmp_path / "scene", "--end", 0.05, "-o", tmp_path / "scene", "--overwrite")
    assert run.returncode == 1 and "the input" in run.stderr
    assert_whole(evslomo.open(tmp_path / "scene"))


def test_converting_names_the_streams_that_are_left_behind(data, tmp_path):
    recording = evslomo.open(data / "formats/davis346_road.aedat4", end=0.05)
    with pytest.warns(evslomo.InputWarning, match="will lack .*imu"):
        evslomo.convert(recording, tmp_path / "road.h5", trim=True)


def test_events_alone_become_a_video(cli, tmp_path):
    events = Events.from_arrays([3, 5, 9, 9], [2, 2, 4, 4], [500, 2600, 3500, 9000], [1, 0, 1, 1])
    alone = Recording("events", events=EventStream.from_events(events, Size(16, 8)))
    evslomo.convert(alone, tmp_path / "events.h5")
    window = ("--fps", 1000, "--start", 0.001, "--end", 0.004)
    assert not cli("convert", tmp_path / "events.h5", *window, "-o", tmp_path / "a.mkv").returncode
    blank, off, on = (frame.image for frame in evslomo.open(tmp_path / "a.mkv").frames)
    assert (blank == 255).all()
    assert np.argwhere(off[..., 0] < 100).tolist() == [[2, 5]]
    assert np.argwhere(on[..., 2] < 100).tolist() == [[4, 9]]
    with av.open(tmp_path / "a.mkv") as video:
        assert video.metadata["COMMENT"] == "Scene time from 0.001000 s at 1000 fps"
    refusal = cli("interpolate", tmp_path / "events.h5", "-o", tmp_path / "b.mp4")
    assert "evslomo convert EVENTS --fps" in refusal.stderr


def test_a_video_of_events_leaves_out_an_hours_pause(tmp_path):
    events = Events.from_arrays([3, 5, 9], [2, 2, 4], [0, 1500, 3_600_000_700], [1, 1, 1])
    alone = Recording("events", events=EventStream.from_events(events, Size(16, 8)))
    with pytest.warns(evslomo.InputWarning, match="for 3,600 s after picture 2"):
        evslomo.convert(alone, tmp_path / "a.mkv", fps=1000)
    drawn = [np.argwhere(f.image[..., 2] < 100) for f in evslomo.open(tmp_path / "a.mkv").frames]
    assert np.array(drawn).tolist() == [[[2, 3]], [[2, 5]], [[4, 9]]]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.mp4", {}, "--fps 1000"),
        ("a.h5", {"fps": 5}, "is for a video"),
        ("a.mxf", {}, ".mxf file"),
    ],
)
def test_an_output_that_does_not_fit_the_options_is_refused(tmp_path, name, options, message):
    with pytest.raises(InputError, match=message):
        evslomo.convert(Recording.from_arrays(IMAGES, TIMES, EVENTS), tmp_path / name, **options)


def test_sound_is_not_left_out_in_silence(tmp_path):
    clips.save_clicks(tmp_path / "v.mp4", 3)
    with pytest.warns(evslomo.InputWarning, match="will lack .*sound"):
        evslomo.convert(tmp_path / "v.mp4", tmp_path / "scene")


@pytest.mark.parametrize("room", [500, 30_000, 200_000])
def test_a_full_disk_is_a_plain_error_in_hdf5(tmp_path, room):
    resource = pytest.importorskip("resource")
    images = np.random.default_rng(0).integers(256, size=(60, 64, 64), dtype=np.uint8)
    recording, limits = (
        Recording.from_arrays(images, range(60)),
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(InputError, match=r"a.h5 could not be written"):
            evslomo.convert(recording, tmp_path / "a.h5")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not any(tmp_path.iterdir())
