"""Every output says when its frames happened, and how far to trust them."""

import csv
from dataclasses import replace

import av
import imperfect as make
import numpy as np
import pytest
from imperfect import GAP_US

import evslomo
from evslomo.core import Contrast, Frame, InputError, gaps
from evslomo.events.explained import Explainer
from evslomo.io.scene_time import SceneTime

LATE_US = 7_000_000


@pytest.fixture(scope="module")
def late():
    """A recording whose clock does not start at 0, and whose second gap has no events."""
    events = make.watch(scene := make.pan())
    recording = make.record(scene, events[events.t // GAP_US != 1]).delayed(LATE_US)
    frames = replace(recording.frames, times_us=recording.frames.times_us + LATE_US)
    return replace(recording, frames=frames, aligned=True)


def slow(recording, **options):
    return evslomo.interpolate(recording, **{"model": "edi", "rig": "none"} | options)


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize("name", ["out.mp4", "out.mov", "out.mkv", "out.webm", "out.avi"])
def test_metadata_and_summary_count_from_the_recordings_first_frame(late, tmp_path, name):
    summary = slow(late, start=0.095, end=0.096, fps=3000).save(tmp_path / name)
    assert "scene time from 0.095000 s at 3000 fps" in str(summary)
    with av.open(tmp_path / name) as video:
        tags = {key.lower(): value for key, value in video.metadata.items()}
    assert tags["comment"] == "Scene time from 0.095000 s at 3000 fps"
    if name != "out.avi":
        assert (tags["capture_fps"], tags["first_time_us"]) == ("3000", "7095000")


def test_uneven_times_have_no_capture_rate():
    assert SceneTime.of(np.array([0, 10, 30]), 0).tags()["capture_fps"] == "variable"


def test_the_frame_log_has_a_row_for_each_frame_and_the_summary_says_where(late, tmp_path):
    summary = slow(late, start=0.02, end=0.1, factor=2).save(
        tmp_path / "out.mkv", frame_log=tmp_path / "log.csv"
    )
    log = rows(tmp_path / "log.csv")
    assert [list(row.values())[:4] for row in log[:2]] == [
        ["0", "7020000", "0.020000", "0"],
        ["1", "7040000", "0.040000", "1"],
    ]
    assert [bool(row["fallback"]) for row in log] == [False, True, True, False, False]
    assert [float(row["explained"] or -1) > 0.8 for row in log] == [1, 0, 0, 1, 1]
    assert f"{log[2]['fallback']} at 0.040-0.080 s" in str(summary)


def test_it_may_lie_in_the_output_folder_and_does_not_depend_on_segments(late, tmp_path):
    out, made = tmp_path / "out", slow(late, factor=2)
    whole = made.save(out, frame_log=out / "log.csv")
    expected = rows(out / "log.csv")
    joined = made.save(out, frame_log=out / "log.csv", segment_frames=4, overwrite=True)
    assert rows(out / "log.csv") == expected and len(expected) == 9
    assert replace(joined, seconds=0) == replace(whole, seconds=0)


def test_it_replaces_no_input(late, tmp_path):
    (listed := tmp_path / "times.csv").write_text("7000100\n")
    with pytest.raises(InputError, match="the input"):
        slow(late, times=listed).save(tmp_path / "out", frame_log=listed, overwrite=True)


def test_a_stamp_depends_on_the_time_alone(late):
    full, preview = slow(late, factor=2, stamp=True), slow(late, start=0.1, factor=2, stamp=True)
    assert np.array_equal(full[5].image, preview[0].image)
    plain = slow(late, factor=2)[5].image
    assert np.array_equal(plain[:44], preview[0].image[:44])
    assert np.ptp(preview[0].image[44:].astype(int) - preview[1].image[44:]) > 30


def test_a_true_frame_explains_its_events_and_a_lost_subject_shows_where():
    scene = make.ball(lambda t: 14 + 60 * t)
    gap = replace(next(gaps(make.record(scene))), contrast=Contrast(0.2, 0.2))
    explain, middle_us = Explainer(gap), GAP_US // 2
    assert explain(Frame(middle_us, make.picture(scene, middle_us))).share > 0.9
    faded = explain(Frame(middle_us, gap.first.image // 2 + gap.last.image // 2))
    assert faded.share < 0.4
    assert faded.unexplained[40, 44] > 2 and not faded.unexplained[:25].any()


def test_checks_can_be_turned_off_and_repairs_are_reported(tmp_path):
    scene = make.pan()
    hot = make.record(scene, make.with_hot_pixels(make.watch(scene), [(30, 20)]))
    summary = slow(hot, factor=2).save(tmp_path / "a", frame_log=tmp_path / "a.csv")
    assert "repaired hot pixels" in str(summary)
    assert "x 30-30, y 20-20" in rows(tmp_path / "a.csv")[1]["repairs"]
    assert slow(hot, factor=2).save(tmp_path / "b", segment_frames=2).repairs == summary.repairs
    assert not slow(hot, factor=2, no_check="hot-pixels").save(tmp_path / "c").repairs


def test_the_summary_advises_deblurring_until_it_is_done(tmp_path):
    scene = make.pan(12)
    times_us = range(0, make.END_US + 1, GAP_US)
    smears = [np.mean([scene(t + d) for d in range(-15_000, 15_001, 2000)], 0) for t in times_us]
    blurred = evslomo.Recording.from_arrays(
        np.uint8(smears), times_us, make.watch(scene), exposures_us=30_000
    )
    assert "Add --deblur" in str(slow(blurred, times=[50_000]).save(tmp_path / "a"))
    assert slow(blurred, times=[50_000], deblur=True).save(tmp_path / "b").advice is None
