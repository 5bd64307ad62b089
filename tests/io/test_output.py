import json
import shutil
import subprocess
from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
import pytest
import video_clips as clips

from evslomo.core import Frame, InputError, InputWarning
from evslomo.io.images import list_images, read_image
from evslomo.io.output import write_frames
from evslomo.io.video.reader import read_video
from evslomo.io.video.writer import exact_rate


def still(image, count=3):
    return [Frame(1000 * n, image) for n in range(count)]


def noise(shape, dtype):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("shape", [(17, 33), (17, 33, 3)])
class TestLosslessOutputIsExact:
    @pytest.mark.parametrize("name", ["out.mkv", "out.avi"])
    def test_video(self, tmp_path, name, shape, dtype):
        assert write_frames(still(noise(shape, dtype)), tmp_path / name, fps=25) == 3
        images = np.array([frame.image for frame in read_video(tmp_path / name).frames])
        assert images.dtype == dtype
        assert np.array_equal(images, [noise(shape, dtype)] * 3)

    @pytest.mark.parametrize("kind", ["png", "tiff"])
    def test_images(self, tmp_path, kind, shape, dtype):
        write_frames(still(noise(shape, dtype)), tmp_path / "out", fps=25, image_format=kind)
        paths = list_images(tmp_path / "out")
        assert [path.name for path in paths] == [f"00000{n}.{kind}" for n in range(3)]
        assert (tmp_path / "out/timestamp.txt").read_text() == "0\n1000\n2000\n"
        assert np.array_equal(read_image(paths[2]), noise(shape, dtype))
        [frame] = clips.decoded(paths[2])
        name = {2: ("gray", "gray16le"), 3: ("rgb24", "rgb48le")}[len(shape)][dtype == np.uint16]
        assert np.array_equal(frame.to_ndarray(format=name), noise(shape, dtype))


@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize("matrix", [clips.BT601, clips.BT709])
@pytest.mark.parametrize(
    ("name", "bits"),
    [("out.mkv", 8), ("out.mkv", 10), ("out.mp4", 8), ("out.mp4", 10), ("out.webm", 8)],
)
def test_code_values_depth_and_tags_survive(tmp_path, name, matrix, full_range, bits):
    codes = clips.save_bars(tmp_path / "bars.mkv", matrix, full_range, bits)
    source = read_video(tmp_path / "bars.mkv")
    write_frames(source.frames, tmp_path / name, fps=25, source=source)
    frame = clips.decoded(tmp_path / name)[-1]
    assert frame.format.components[0].bits == bits
    assert (frame.colorspace, frame.color_range) == (matrix, 1 + full_range)
    assert (frame.color_primaries, frame.color_trc) == (matrix, clips.BT709)
    for plane, expected in zip(clips.planes(frame), codes, strict=True):
        step = plane.shape[1] // 8
        error = plane[4, step // 2 :: step] - expected[clips.BAR_CENTRES]
        assert np.abs(error).max() <= (1 if name == "out.mkv" else 2 ** (bits - 7))


@pytest.mark.parametrize(
    ("level", "dtype", "code"), [(0, np.uint8, 16), (255, np.uint8, 235), (65535, np.uint16, 940)]
)
def test_grey_images_become_limited_range_video(tmp_path, level, dtype, code):
    write_frames(still(np.full((16, 16), level, dtype)), tmp_path / "out.mp4", fps=25)
    y, u, _ = clips.planes(clips.decoded(tmp_path / "out.mp4")[0])
    assert np.abs(y - code).max() <= (dtype == np.uint16)
    assert np.all(u == (128 if dtype == np.uint8 else 512))


@pytest.mark.skipif(not shutil.which("ffprobe"), reason="needs ffprobe")
@pytest.mark.parametrize(
    ("width", "height", "name", "codec", "pixels"),
    [
        (346, 260, "out.mp4", "h264", "yuv420p"),
        (970, 625, "out.mp4", "vp9", "yuv420p"),
        (33, 17, "out.mp4", "vp9", "yuv420p"),
        (33, 17, "out.webm", "vp9", "yuv420p"),
        (33, 17, "out.MOV", "h264", "yuv444p"),
    ],
)
def test_every_size_is_kept(tmp_path, width, height, name, codec, pixels):
    image = np.full((height, width, 3), 40, np.uint8)
    image[-1] = image[:, -1] = 200
    write_frames(still(image), tmp_path / name, fps=29.857 * 8)
    probe = ["ffprobe", "-v", "error", "-show_streams", "-count_frames", "-of", "json"]
    [stream] = json.loads(subprocess.check_output([*probe, tmp_path / name]))["streams"]
    found = [stream[key] for key in ("width", "height", "codec_name", "pix_fmt", "nb_read_frames")]
    assert found == [width, height, codec, pixels, "3"]
    assert (
        np.abs(next(iter(read_video(tmp_path / name).frames)).image - image.astype(int)).max() < 12
    )


def test_the_shape_of_pixels_carries_over(tmp_path):
    wide = Fraction(4, 3)
    source = read_video(clips.save(tmp_path / "v.mp4", clips.numbered(3), sample_aspect_ratio=wide))
    write_frames(source.frames, tmp_path / "out.mp4", fps=25, source=source)
    with av.open(tmp_path / "out.mp4") as container:
        assert container.streams.video[0].sample_aspect_ratio == wide


@pytest.mark.parametrize("grey", [False, True])
def test_a_gif_has_each_frames_own_colours(tmp_path, grey):
    images = [np.rint(clips.bars() * level).astype(np.uint8) for level in (255, 100, 30)]
    if grey:
        images = [np.roll(np.arange(256, dtype=np.uint8).reshape(16, 16), n) for n in range(3)]
    with pytest.warns(InputWarning, match="plays at 50 fps"):
        write_frames([Frame(0, image) for image in images], tmp_path / "out.gif", fps=240)
    frames = read_video(tmp_path / "out.gif").frames
    assert frames.times_us.tolist() == [0, 20_000, 40_000]
    for frame, image in zip(frames, images, strict=True):
        assert np.abs(frame.image - np.atleast_3d(image).astype(int)).max() <= 1


@pytest.mark.parametrize(
    ("fps", "rate"),
    [
        (1e6 / 33_333, 30),
        (1e6 / 41_708, Fraction(24000, 1001)),
        (1e6 / 4171, Fraction(240_000, 1001)),
        (29.857 * 8, Fraction(238_856, 1000)),
        (0.25, Fraction(1, 4)),
    ],
)
def test_rates_are_exact(fps, rate):
    assert exact_rate(fps) == rate


@pytest.mark.parametrize("name", ["out.mp4", "out.mkv", "out.webm", "out.avi"])
def test_sound_stays_in_step(tmp_path, name):
    clicks_s = clips.save_clicks(tmp_path / "v.mp4")
    source = read_video(tmp_path / "v.mp4")
    times_us = np.linspace(0, source.frames.times_us[-1], 23).astype(int)
    frames = still(np.zeros((16, 16), np.uint8), 23)
    write_frames(frames, tmp_path / name, fps=48 / 1.001, source=source, times_us=times_us)
    assert clips.heard_clicks(tmp_path / name) == pytest.approx(clicks_s, abs=0.002)


def test_sound_starts_where_the_frames_do(tmp_path):
    clicks_s = clips.save_clicks(tmp_path / "v.mp4")
    whole = read_video(tmp_path / "v.mp4")
    late = whole.frames.select(range(6, 12))
    source = replace(whole, frames=late)
    write_frames(late, tmp_path / "out.mp4", fps=24 / 1.001, source=source, times_us=late.times_us)
    only_s = clicks_s[1] - 6 * 1.001 / 24
    assert clips.heard_clicks(tmp_path / "out.mp4") == pytest.approx([only_s] * 2, abs=0.002)


@pytest.mark.parametrize(
    ("name", "fps", "count", "message"),
    [
        ("out.wmv", 25, 1, "End the name in .mp4"),
        ("out.png", 25, 1, "name a folder"),
        ("out.mp4", 0, 1, "cannot play at 0 fps"),
        ("new/out.mp4", 25, 0, "no frames"),
    ],
)
def test_refusals_leave_nothing(tmp_path, name, fps, count, message):
    with pytest.raises(InputError, match=message):
        write_frames(still(np.zeros((16, 16), np.uint8), count), tmp_path / name, fps=fps)
    assert not any(tmp_path.iterdir())


def test_colour_edges_stay_in_place(tmp_path):
    image = np.full((32, 32, 3), [200, 80, 80], np.uint8)
    image[:, 12:20] = [80, 130, 140]
    write_frames(still(image), tmp_path / "out.mp4", fps=25)
    red = next(iter(read_video(tmp_path / "out.mp4").frames)).image[16, :, 0].astype(int)
    assert np.abs(red - red[::-1]).max() < 6
