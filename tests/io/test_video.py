from fractions import Fraction

import av
import numpy as np
import pytest
import video_clips as clips

from evslomo.core import InputError, InputWarning
from evslomo.io.video.reader import read_video


def numbers(images):
    return [round(image.mean() / 4) for image in images]


def test_a_variable_rate_keeps_each_frames_own_time(tmp_path):
    stamps_ms = [500, 533, 570, 600, 667]
    frames = read_video(
        clips.save(tmp_path / "v.mp4", clips.numbered(5), stamps_ms=stamps_ms)
    ).frames
    assert frames.times_us.tolist() == [0, 33_000, 70_000, 100_000, 167_000]
    assert numbers(frame.image for frame in frames) == [0, 1, 2, 3, 4]


def test_times_rounded_to_milliseconds_are_restored(tmp_path):
    path = clips.save(tmp_path / "v.mkv", clips.numbered(30), rate=Fraction(24000, 1001))
    assert read_video(path).frames.times_us.tolist() == [
        round(n * 1001e6 / 24000) for n in range(30)
    ]


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("v.mp4", "libx264"),
        ("v.mkv", "libx264"),
        ("v.ts", "libx264"),
        ("v.avi", "libx264"),
        ("v.h264", "libx264"),
        ("v.avi", "mpeg4"),
        ("v.mpg", "mpeg2video"),
        ("v.webm", "libvpx-vp9"),
        ("a b:é%d.mov", "libx264"),
    ],
)
def test_any_rising_indices_give_those_frames(tmp_path, name, codec):
    options = {"g": "8", "bf": "2", "sc_threshold": "0"}
    frames = read_video(
        clips.save(tmp_path / name, clips.numbered(50), codec, options=options)
    ).frames
    assert frames.times_us.tolist() == list(range(0, 2_000_000, 40_000))
    whole = list(frames.read(range(50)))
    assert np.abs(np.array(numbers(whole)) - np.arange(50)).max() <= 1
    for wanted in ([49], [0, 7, 8, 9, 30, 31, 47], [15, 16, 33]):
        for n, image in zip(wanted, frames.read(wanted), strict=True):
            assert np.array_equal(image, whole[n])


@pytest.mark.parametrize("bits", [8, 10, 12])
@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize("matrix", [clips.BT601, clips.BT709, clips.BT2020])
def test_colours_follow_the_tags(tmp_path, matrix, full_range, bits):
    clips.save_bars(tmp_path / "bars.mkv", matrix, full_range, bits, count=1)
    [frame] = read_video(tmp_path / "bars.mkv").frames
    white = 255 if bits == 8 else 65535
    assert frame.image.dtype == (np.uint8 if bits == 8 else np.uint16)
    error = frame.image[clips.BAR_CENTRES] / white - clips.BARS
    assert np.abs(error).max() * 2**bits < 1.7  # Rounding to YUV alone costs up to 1.6 codes.


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_rotation_flags_are_applied(tmp_path, turns, mirrored):
    stored = np.random.default_rng(0).integers(0, 256, (16, 32, 3), np.uint8)
    path = clips.save(
        tmp_path / "phone.mov",
        [av.VideoFrame.from_ndarray(stored, "rgb24")],
        "png",
        pix_fmt="rgb24",
        set_up=lambda stream: stream.set_display_rotation(90 * turns, hflip=mirrored),
    )
    upright = np.rot90(stored, turns)
    frames = read_video(path).frames
    assert frames.size.shape == upright.shape[:2]
    assert np.array_equal(next(iter(frames)).image, upright[:, ::-1] if mirrored else upright)


@pytest.mark.parametrize("name", ["v.mp4", "v.mkv", "v.avi"])
def test_a_cut_off_video_gives_its_good_part(tmp_path, name):
    noise = np.random.default_rng(0).integers(0, 256, (30, 32, 48, 3), np.uint8)
    pictures = [av.VideoFrame.from_ndarray(image, "rgb24") for image in noise]
    path = clips.save(tmp_path / name, pictures, options={"bf": "0"})
    whole = [frame.image for frame in read_video(path).frames]
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.warns(InputWarning, match="cut off"):
        frames = read_video(path).frames
    assert 15 < len(frames) < 21
    assert np.array_equal([frame.image for frame in frames], whole[: len(frames)])


@pytest.mark.parametrize("content", [b"", b"not a video" * 100])
def test_other_bytes_are_refused_by_name(tmp_path, content):
    (tmp_path / "v.mp4").write_bytes(content)
    with pytest.raises(InputError, match=r"v\.mp4 is not a readable video"):
        read_video(tmp_path / "v.mp4")
