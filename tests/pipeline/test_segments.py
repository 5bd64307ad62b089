import json
import random
import subprocess
import sys
from dataclasses import replace

import av
import numpy as np
import pytest
import torch
import video_clips as clips
from long_jobs import GAP_US, GAPS, Watch, images, names, pan

import evslomo
from evslomo.core import EventStream, FrameStream, InputError, InputWarning, Recording
from evslomo.io.formats.scene_writer import write_scene
from evslomo.models import load_model
from evslomo.pipeline.fingerprint import fingerprint
from evslomo.pipeline.segments import claimed

FRAMES = 4 * GAPS + 1
# With these options the segments start at frames 0, 8, 16, 24, 32 and 40.
MAKING = {"factor": 4, "model": "edi", "rig": "none"}
SAVING = {"segment_frames": 8}


@pytest.fixture(scope="module")
def recording():
    return pan()


def save(recording, path, stop_at=None, making=None, **saving):
    """Returns the number of frames that had to be made."""
    slow, watch = evslomo.interpolate(recording, **MAKING | (making or {})), Watch(stop_at)
    if stop_at is None:
        slow.save(path, progress=watch, **SAVING | saving)
    else:
        with pytest.raises(KeyboardInterrupt):
            slow.save(path, progress=watch, **SAVING | saving)
        assert not path.exists()
    return watch.total


def computed(recording):
    return [frame.image for frame in evslomo.interpolate(recording, **MAKING)]


def test_a_run_killed_at_a_random_point_resumes(tmp_path, recording, cli):
    write_scene(recording, tmp_path / "scene")
    out, kill_at = tmp_path / "out.mkv", random.Random(10).randrange(9, FRAMES)
    words = ["interpolate", tmp_path / "scene", "--factor", 4, "--segment-frames", 8, "-o", out]
    script = f"""if True:
        import os, evslomo.cli
        def kill(items, *_):
            return (os.kill(os.getpid(), 9) if n == {kill_at} else n for n in items)
        evslomo.cli.interpolate.with_progress = kill
        evslomo.cli.main()
    """
    assert subprocess.run([sys.executable, "-c", script, *map(str, words)]).returncode in (-9, 9)
    assert names(tmp_path) == [".evslomo-out.mkv.segments", "scene"]

    resumed = cli(*words)
    assert f"{kill_at // 8} of 6 segments done" in resumed.stderr
    assert "49 frames (36 new)" in resumed.stdout
    assert names(tmp_path) == ["out.mkv", "scene"]
    unbroken = evslomo.interpolate(evslomo.open(tmp_path / "scene"), factor=4)
    assert np.array_equal(images(out), [frame.image for frame in unbroken])
    assert unbroken.summary.fallbacks  # in the first segment, which the killed run made
    assert str(unbroken.summary).partition(";")[2] in resumed.stdout


@pytest.mark.parametrize("name", ["out", "out.mkv", "out.avi"])
def test_lossless_output_is_exact_after_two_interruptions(tmp_path, recording, name):
    assert save(recording, tmp_path / name, stop_at=19) == FRAMES
    assert save(recording, tmp_path / name, stop_at=10) == FRAMES - 16
    assert save(recording, tmp_path / name) == FRAMES - 24
    assert np.array_equal(images(tmp_path / name), computed(recording))
    assert names(tmp_path) == [name]
    if name == "out":
        assert names(tmp_path / name)[-2:] == ["000048.png", "timestamp.txt"]
        times_us = np.loadtxt(tmp_path / "out/timestamp.txt")
        assert times_us.tolist() == list(range(0, GAPS * GAP_US + 1, GAP_US // 4))


def described(path):
    with av.open(path) as container:
        stream = container.streams.video[0]
        frames = list(container.decode(stream))
        first = frames[0]
        tags = first.colorspace, first.color_range, first.color_primaries, first.color_trc
        track = stream.codec.name, stream.guessed_rate, container.duration, first.format.name
        return track, tags, [frame.time for frame in frames]


@pytest.mark.parametrize("name", ["out.mp4", "out.mov", "out.webm", "out.mkv", "out.avi"])
def test_joined_video_is_like_video_written_at_once(tmp_path, name):
    clicks_s = clips.save_clicks(tmp_path / "clicks.mp4", GAPS + 1)
    source, out, whole = (
        evslomo.open(tmp_path / "clicks.mp4"),
        tmp_path / name,
        tmp_path / "a" / name,
    )
    options = {"making": {"model": "fade"}, "playback_fps": 96 / 1.001}
    save(source, whole, segment_frames=None, **options)
    save(source, out, stop_at=30, **options)
    assert save(source, out, **options) < FRAMES
    assert described(out) == described(whole)
    assert np.abs(images(out).astype(int) - np.arange(FRAMES)[:, None, None, None]).max() <= 3
    assert clips.heard_clicks(out) == pytest.approx(clicks_s, abs=0.002)


@pytest.mark.parametrize(("name", "bits"), [("out.mp4", 10), ("out.mkv", 10), ("out.webm", 8)])
def test_joined_video_keeps_depth_and_colour_tags(tmp_path, name, bits):
    clips.save_bars(tmp_path / "bars.mkv", clips.BT2020, True, bits, count=7)
    save(evslomo.open(tmp_path / "bars.mkv"), tmp_path / name, making={"model": "fade"})
    last = clips.decoded(tmp_path / name)[-1]
    assert (last.colorspace, last.color_primaries, last.color_range) == (9, 9, 2)
    assert last.format.components[0].bits == bits


@pytest.mark.parametrize("options", [{}, {"panels": True}])
def test_resumed_lossy_video_is_the_unbroken_file(tmp_path, recording, options):
    save(recording, tmp_path / "unbroken.mp4", **options)
    save(recording, tmp_path / "resumed.mp4", stop_at=30, **options)
    assert save(recording, tmp_path / "resumed.mp4", **options) == FRAMES - 24
    assert (tmp_path / "resumed.mp4").read_bytes() == (tmp_path / "unbroken.mp4").read_bytes()


@pytest.mark.parametrize(("suffix", "panels"), [(".gif", False), ("", True)])
def test_gifs_and_panels_do_not_depend_on_segments(tmp_path, recording, suffix, panels):
    whole, joined = tmp_path / f"whole{suffix}", tmp_path / f"joined{suffix}"
    save(recording, whole, panels=panels, segment_frames=None)
    save(recording, joined, panels=panels)
    assert np.array_equal(images(joined), images(whole))


@pytest.mark.parametrize(
    "other",
    [
        {"making": {"model": "fade"}},
        {"making": {"quality": "best"}},
        {"making": {"factor": None, "times": np.arange(FRAMES) * 9999}},
        {"playback_fps": 12},
        {"image_format": "tiff"},
        {"panels": True},
    ],
)
def test_other_options_neither_use_nor_destroy_segments(tmp_path, recording, other):
    save(recording, tmp_path / "out", stop_at=19)
    assert save(recording, tmp_path / "out", stop_at=0, **other) == FRAMES
    assert save(recording, tmp_path / "out") == FRAMES - 16


def with_one_pixel_changed(recording):
    changed = [frame.image.copy() for frame in recording.frames]
    changed[3][5, 5] ^= 1
    return replace(recording, frames=FrameStream.from_arrays(changed, recording.frames.times_us))


def with_one_event_changed(recording):
    [events] = recording.events
    changed = replace(events, x=events.x.copy())
    changed.x[0] ^= 1
    return replace(recording, events=EventStream.from_events(changed, recording.events.size))


@pytest.mark.parametrize("change", [with_one_pixel_changed, with_one_event_changed])
def test_other_input_starts_afresh_even_with_the_same_estimates(tmp_path, recording, change):
    before, after = (evslomo.interpolate(r, **MAKING) for r in (recording, change(recording)))
    after.survey, watch = before.survey, Watch()
    with pytest.raises(KeyboardInterrupt):
        before.save(tmp_path / "out", progress=Watch(19), **SAVING)
    after.save(tmp_path / "out", progress=watch, **SAVING)
    assert watch.total == FRAMES
    assert np.array_equal(images(tmp_path / "out"), [frame.image for frame in after])


def test_weights_and_options_yet_to_come_are_in_the_fingerprint(recording):
    slow, twin = (evslomo.interpolate(recording, model=load_model(), rig="none") for _ in "ab")
    assert fingerprint(slow) == fingerprint(twin)
    slow.option, twin.option = True, False
    assert fingerprint(slow) != fingerprint(twin)
    with torch.no_grad():
        list(twin.model.parameters())[-1].add_(1e-4)
    assert fingerprint(slow.model) != fingerprint(twin.model)


@pytest.mark.parametrize(
    ("file", "content", "reused"),
    [
        ("000000/000003.png", "", 8),
        ("000001.json", "[[", 8),
        ("plan.json", "", 0),
        ("plan.json", json.dumps({"format": 3}), 0),
    ],
)
def test_damaged_or_newer_segments_are_made_again(tmp_path, recording, file, content, reused):
    save(recording, tmp_path / "out", stop_at=19)
    [path] = tmp_path.glob(f".*.segments/*/{file}")
    path.write_text(content)
    assert save(recording, tmp_path / "out") == FRAMES - reused
    assert np.array_equal(images(tmp_path / "out"), computed(recording))


def test_a_failure_while_joining_loses_nothing(tmp_path, recording):
    def take_the_name(items, *_):
        (tmp_path / "out.mkv").write_text("another's")
        return items

    with pytest.raises(InputError, match="already exists"):
        slow = evslomo.interpolate(recording, **MAKING)
        slow.save(tmp_path / "out.mkv", progress=take_the_name, **SAVING)
    assert save(recording, tmp_path / "out.mkv", overwrite=True) == 0
    assert np.array_equal(images(tmp_path / "out.mkv"), computed(recording))


def test_two_runs_cannot_share_an_output(tmp_path, recording):
    with claimed(tmp_path / "out") as scratch:
        with pytest.raises(InputError, match="Another run is writing"):
            save(recording, tmp_path / "out")
        assert scratch.is_dir()


def test_nothing_stays_if_no_segment_was_finished(tmp_path, recording):
    save(recording, tmp_path / "out", stop_at=5)
    assert names(tmp_path) == []


def test_a_short_run_clears_away_older_segments(tmp_path, recording):
    save(recording, tmp_path / "out", stop_at=19)
    assert save(recording, tmp_path / "out", segment_frames=None) == FRAMES
    assert names(tmp_path) == ["out"]


@pytest.mark.parametrize(("factor", "kept"), [(255, False), (256, True)])
def test_runs_have_segments_from_512_frames_on(tmp_path, factor, kept):
    still = Recording.from_arrays(np.zeros((3, 16, 16), np.uint8), [0, GAP_US, 2 * GAP_US])
    making = {"factor": factor, "model": "fade"}
    save(still, tmp_path / "out.mkv", stop_at=300, making=making, segment_frames=None)
    assert bool(names(tmp_path)) == kept


def test_notes_on_the_format_name_the_output(tmp_path, recording):
    with pytest.warns(InputWarning, match="out.webm plays at 1000 fps"):
        save(recording, tmp_path / "out.webm", playback_fps=2000)
