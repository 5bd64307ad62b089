import json
import shutil
import subprocess
from dataclasses import replace
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
import video_clips as clips
from PIL import Image, ImageSequence

import evslomo
from evslomo.core import Frame, InputError, InputWarning, Recording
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
        ("out.h5", 25, 1, "as one .h5 file"),
        ("out.npy", 25, 1, "as one .npy file"),
        ("out.MXF", 25, 1, "as one .MXF file"),
        ("out.mp4", 0, 1, "cannot play at 0 fps"),
        ("new/out.mp4", 25, 0, "no frames"),
    ],
)
def test_refusals_leave_nothing(tmp_path, name, fps, count, message):
    with pytest.raises(InputError, match=message):
        write_frames(still(np.zeros((16, 16), np.uint8), count), tmp_path / name, fps=fps)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(("dtype", "least_db"), [(np.uint8, 47), (np.uint16, 50)])
def test_h264_keeps_even_noise(tmp_path, dtype, least_db):
    image = noise((64, 64), dtype)
    write_frames([Frame(n, np.roll(image, n)) for n in range(4)], tmp_path / "out.mp4", fps=25)
    *_, last = read_video(tmp_path / "out.mp4").frames
    assert cv2.PSNR(last.image[..., 1].copy(), np.roll(image, 3), np.iinfo(dtype).max) > least_db


def test_colour_edges_stay_in_place(tmp_path):
    image = np.full((32, 32, 3), [200, 80, 80], np.uint8)
    image[:, 12:20] = [80, 130, 140]
    write_frames(still(image), tmp_path / "out.mp4", fps=25)
    red = next(iter(read_video(tmp_path / "out.mp4").frames)).image[16, :, 0].astype(int)
    assert np.abs(red - red[::-1]).max() < 6


@pytest.mark.parametrize("name", ["take.v2", "slow.0.5x", "2024.01.03"])
def test_a_folders_name_may_have_dots(tmp_path, name):
    write_frames(still(np.zeros((4, 4), np.uint8)), tmp_path / name, fps=25)
    assert len(list_images(tmp_path / name)) == 3


def faded(images, **options):
    recording = Recording.from_arrays(images, 40_000 * np.arange(len(images)))
    return evslomo.interpolate(recording, model="fade", factor=2, **options)


@pytest.mark.skipif(not shutil.which("ffprobe"), reason="needs ffprobe")
@pytest.mark.parametrize(("width", "segment_frames"), [(128, None), (127, 2)])
def test_prores_has_its_tags_and_colours(tmp_path, width, segment_frames):
    image = np.rint(clips.bars()[:, :width] * 255).astype(np.uint8)
    out = tmp_path / "out.mov"
    faded([image] * 3).save(
        out, codec="ProRes", playback_fps="24000/1001", segment_frames=segment_frames
    )
    probe = ["ffprobe", "-v", "error", "-show_streams", "-show_format", "-of", "json", out]
    found = json.loads(subprocess.check_output(probe))
    expected = {
        "codec_tag_string": "apch",
        "width": width,
        "nb_frames": "5",
        "r_frame_rate": "24000/1001",
        "color_range": "tv",
        "color_space": "smpte170m",
        "color_primaries": "bt709",
        "color_transfer": "bt709",
    }
    assert {key: found["streams"][0].get(key) for key in expected} == expected
    assert found["format"]["tags"]["capture_fps"] == "50"
    back = next(iter(read_video(out).frames)).image / 257
    assert np.abs(back - image)[clips.BAR_CENTRES].max() < 1.5


def test_a_codec_needs_a_file_that_can_hold_it(tmp_path):
    with pytest.raises(InputError, match=r"End the name in .mov or .mkv"):
        faded(np.zeros((2, 16, 16), np.uint8)).save(tmp_path / "out.mp4", codec="prores")


@pytest.mark.parametrize(
    ("shape", "dtype", "segment_frames"),
    [((5, 7), np.uint8, None), ((5, 7), np.uint16, 2), ((5, 7, 3), np.uint8, None)],
)
def test_another_reader_gets_every_frame_of_a_stack(tmp_path, shape, dtype, segment_frames):
    slow = faded(noise((3, *shape), dtype))
    slow.save(tmp_path / "out.tif", segment_frames=segment_frames)
    with Image.open(tmp_path / "out.tif") as stack:
        assert {"frames=5", "finterval=0.02"} < set(stack.tag_v2[270].split())
        assert np.array_equal([np.array(page) for page in ImageSequence.Iterator(stack)], slow)


def test_a_stack_keeps_sixteen_bits_of_colour(tmp_path):
    frames = [Frame(n, image) for n, image in enumerate(noise((3, 5, 7, 3), np.uint16))]
    write_frames(frames, tmp_path / "out.tiff", fps=25)
    _, pages = cv2.imreadmulti(str(tmp_path / "out.tiff"), flags=cv2.IMREAD_UNCHANGED)
    assert np.array_equal(np.array(pages)[..., ::-1], [frame.image for frame in frames])


@pytest.mark.filterwarnings("ignore:.*12 of 16 bits")
@pytest.mark.parametrize("shape", [(16, 16), (16, 16, 3)])
def test_twelve_bits_keep_their_values_and_play_at_normal_brightness(tmp_path, shape):
    stored = noise(shape, np.uint16) >> 4
    slow = faded([stored] * 2)
    for name in ("out", "out.mkv", "out.mp4"):
        slow.save(tmp_path / name)
    assert np.array_equal(read_image(tmp_path / "out/000001.png"), stored)
    assert np.array_equal(clips.decoded(tmp_path / "out.mkv")[1].to_ndarray(), stored)
    for name in ("out.mkv", "out.mp4"):
        brightness = next(iter(read_video(tmp_path / name).frames)).image.mean() / 65535
        assert brightness == pytest.approx(stored.mean() / 4095, abs=0.02)


def test_four_channels_of_sound_go_into_webm(tmp_path):
    quad = np.zeros((4, 9600), np.float32)
    source = read_video(clips.save(tmp_path / "v.mp4", clips.numbered(5), sound=quad))
    write_frames(source.frames, tmp_path / "out.webm", fps=25, source=source)
    with av.open(tmp_path / "out.webm") as video:
        assert video.streams.audio[0].channels == 4


def test_colours_that_cannot_be_converted_are_named(tmp_path):
    frames = [clips.yuv_frame(np.zeros((3, 16, 16), np.uint8))]
    clips.save(tmp_path / "v.mkv", frames, "ffv1", pix_fmt="yuv444p", colorspace=8)
    with pytest.raises(InputError, match="YCgCo"):
        write_frames(read_video(tmp_path / "v.mkv").frames, tmp_path / "out.mp4", fps=25)
