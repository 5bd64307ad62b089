"""What goes wrong in the field, through the command with its default model."""

from dataclasses import replace
from fractions import Fraction

import av
import cv2
import imperfect as make
import long_jobs
import numpy as np
import pytest
import video_clips as clips

import evslomo
from evslomo.core import Events
from evslomo.io.formats.scene_writer import write_scene


@pytest.fixture
def slow(cli, tmp_path):
    """Slow a recording four times; returns the images and everything printed."""

    def run(recording, name="scene"):
        write_scene(recording, tmp_path / name)
        result = cli("interpolate", tmp_path / name, "--factor", 4, "-o", tmp_path / f"{name}-out")
        assert result.returncode == 0, result.stderr
        return images_in(tmp_path / f"{name}-out"), result.stdout + result.stderr

    return run


def images_in(folder):
    return long_jobs.images(folder).astype(int)


def truth(scene):
    return np.array([make.picture(scene, t) for t in range(0, make.END_US + 1, 10_000)])


def rms(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def save_folder(folder, images, names, times=None):
    folder.mkdir()
    for image, name in zip(images, names, strict=True):
        encoded = cv2.imencode(f".{name.rpartition('.')[2]}", image)[1]
        (folder / name).write_bytes(encoded.tobytes())
    if images:
        np.savetxt(folder / "timestamp.txt", np.arange(times or len(images)) * 40_000, "%d")
    return folder


@pytest.mark.parametrize(
    ("widths", "times", "message"),
    [
        ([], None, "is empty"),
        ([32] * 10, 9, "9 times"),
        ([32], None, "at least 2"),
        ([32, 32, 32, 40], None, "3.png is 40x32"),
    ],
)
def test_a_bad_folder_gets_its_own_message_and_no_output(cli, tmp_path, widths, times, message):
    images = [np.zeros((32, width), np.uint8) for width in widths]
    folder = save_folder(tmp_path / "in", images, [f"{n}.png" for n in range(len(images))], times)
    result = cli("interpolate", folder, "-o", tmp_path / "out.mp4")
    assert result.returncode == 1
    assert message in result.stderr
    assert list(tmp_path.iterdir()) == [folder]


def test_names_sort_naturally_among_strays(cli, tmp_path):
    images = [np.full((32, 32), 100 + n, np.uint8) for n in range(10)]
    folder = save_folder(tmp_path / "mes vidéos", images, [f"frame{n}.PNG" for n in range(1, 11)])
    (folder / "Thumbs.db").write_text("stray")
    cli("interpolate", folder, "--factor", 2, "-o", tmp_path / "été 2")
    assert np.array_equal(images_in(tmp_path / "été 2")[::2], images)


def test_missing_events_fall_back_to_frames_and_are_counted(slow):
    scene = make.pan()
    events = make.watch(scene)
    images, said = slow(make.record(scene, events[events.t < 100_000]))
    assert "events drop out" in said
    assert "no events" in said
    assert rms(images, truth(scene)) < 2


@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize("matrix", [clips.BT601, clips.BT709])
def test_still_bars_stay_still_under_hot_pixels(cli, tmp_path, matrix, full_range):
    codes = clips.save_bars(tmp_path / "bars.mkv", matrix, full_range)
    hot = make.with_hot_pixels(Events.concatenate([]), [(8, 8), (40, 3), (127, 15)], 80_000)
    np.savez(tmp_path / "hot.npz", x=hot.x, y=hot.y, t=hot.t, p=hot.p, width=128, height=16)
    out = tmp_path / "out.mkv"
    cli("interpolate", tmp_path / "bars.mkv", "--events", tmp_path / "hot.npz", "-o", out)
    frames = clips.decoded(out)
    planes = np.array([clips.planes(frame) for frame in frames])
    assert len(frames) == 17
    assert np.abs(planes - codes).max() <= 1
    assert np.all(planes == planes[0])
    assert (frames[1].colorspace, frames[1].color_range) == (matrix, 1 + full_range)


def test_flicker_is_not_painted_into_a_still_scene(slow):
    images, said = slow(make.record(make.still(), make.watch(make.lit(make.still(), make.mains))))
    assert np.abs(images - truth(make.still())).max() <= 1
    assert "flicker" in said


def test_real_flicker_is_not_painted_either(data):
    frames = evslomo.interpolate(evslomo.open(data / "formats/davis346_flicker.aedat4"), factor=8)
    levels = np.array([frame.image.mean() for frame in frames])
    assert np.abs(levels - np.interp(range(17), [0, 8, 16], levels[::8])).max() < 0.3


def test_nothing_is_blended_across_a_cut(slow):
    scene = make.spliced(make.pan(), make.pan(seed=1), 60_000)
    images, said = slow(make.record(scene))
    assert "scene cut" in said
    assert np.array_equal(images[5], images[4])
    assert np.array_equal(images[7], images[8])
    assert any(np.array_equal(images[6], images[key]) for key in (4, 8))


def test_a_flash_is_interpolated(slow):
    scene = make.lit(make.still(), lambda t: np.interp(t, [55e3, 80e3, 105e3], [0.4, 1.2, 0.4]))
    images, said = slow(make.record(scene))
    assert "scene cut" not in said
    assert images.mean(axis=(1, 2)) == pytest.approx(truth(scene).mean(axis=(1, 2)), abs=10)


def test_sound_is_kept_at_the_scenes_speed_and_dropped_when_slowed(cli, tmp_path):
    clicks_s, fps = clips.save_clicks(tmp_path / "v.mp4"), 48 / 1.001
    cli(
        "interpolate",
        tmp_path / "v.mp4",
        "--factor",
        2,
        "--playback-fps",
        fps,
        "-o",
        tmp_path / "a.mp4",
    )
    assert clips.heard_clicks(tmp_path / "a.mp4") == pytest.approx(clicks_s, abs=0.002)
    slowed = cli("interpolate", tmp_path / "v.mp4", "--factor", 2, "-o", tmp_path / "b.mp4")
    assert "sound" in slowed.stderr
    with av.open(tmp_path / "b.mp4") as container:
        assert not container.streams.audio
        assert container.streams.video[0].average_rate == Fraction(24000, 1001)


def test_a_silent_clip_at_an_odd_rate_is_written(cli, tmp_path):
    path = clips.save(tmp_path / "v.mp4", clips.numbered(3), rate=Fraction(29_857, 1000))
    result = cli("interpolate", path, "--playback-fps", 29.857 * 8, "-o", tmp_path / "out.mp4")
    assert "sound" not in result.stderr
    times_s = [frame.time for frame in clips.decoded(tmp_path / "out.mp4")]
    assert times_s == pytest.approx(np.arange(17) / (29.857 * 8), abs=1e-5)


@pytest.mark.parametrize("kind", ["png", "tiff"])
def test_every_level_of_a_deep_ramp_is_kept(cli, tmp_path, kind):
    ramp = (np.arange(4096, dtype=np.uint16) * 16).reshape(64, 64)
    folder = save_folder(tmp_path / "in", [ramp, ramp], [f"0.{kind}", f"1.{kind}"])
    cli("interpolate", folder, "--factor", 2, "--image-format", kind, "-o", tmp_path / "out")
    assert np.array_equal(images_in(tmp_path / "out"), [ramp] * 3)
    assert (tmp_path / f"out/000001.{kind}").exists()


def test_every_level_of_ten_bit_video_is_kept(cli, tmp_path):
    codes = np.full((3, 32, 32), 512, np.uint16)
    codes[0] = np.arange(1024).reshape(32, 32).clip(64, 940)
    frames = [clips.yuv_frame(codes, 10) for _ in range(2)]
    path = clips.save(tmp_path / "v.mkv", frames, "ffv1", pix_fmt="yuv444p10le")
    cli("interpolate", path, "--factor", 2, "-o", tmp_path / "out.mkv")
    assert np.array_equal(clips.planes(clips.decoded(tmp_path / "out.mkv")[1]), codes)


def test_a_turned_phone_video_of_odd_size_comes_out_upright(cli, tmp_path):
    stored = np.zeros((17, 33, 3), np.uint8)
    stored[:, 16:] = 200
    frames = [av.VideoFrame.from_ndarray(stored, "rgb24") for _ in range(2)]
    path = clips.save(
        tmp_path / "v.mov", frames, pix_fmt="yuv444p", set_up=lambda s: s.set_display_rotation(-90)
    )
    cli("interpolate", path, "--factor", 2, "-o", tmp_path / "out.mp4")
    frame = clips.decoded(tmp_path / "out.mp4")[1]
    assert (frame.width, frame.height, frame.rotation, frame.format.name) == (17, 33, 0, "yuv420p")
    assert rms(frame.to_ndarray(format="rgb24").astype(int), np.rot90(stored, -1)) < 4


def test_events_through_a_mosaic_help_and_leave_no_checker(slow):
    scene = make.red_ball_over_green()
    recording = make.record(scene, make.watch(make.through_mosaic(scene)))
    images, _ = slow(recording)
    alone, _ = slow(replace(recording, events=None), "frames")
    assert rms(images, truth(scene)) < rms(alone, truth(scene))
    error = images - truth(scene)
    checker = error[:, ::2, ::2] - error[:, 1::2, ::2] - error[:, ::2, 1::2] + error[:, 1::2, 1::2]
    inside = np.all(truth(scene) == [210, 30, 30], axis=-1)[:, ::2, ::2]
    assert np.abs(checker[inside].mean(axis=0) / 4).max() < 2  # its amplitude in code values
