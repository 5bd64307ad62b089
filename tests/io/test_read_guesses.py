"""A guess is taken only where the data confirm it, and nothing is left out unsaid."""

import gzip
import pickle
import zipfile
from dataclasses import replace

import cv2
import h5py
import numpy as np
import pytest
import scipy.io
import tifffile
from event_files import rows, some_events
from small_recording import EVENTS, IMAGES, SIZE, TIMES, assert_whole, save_images

import evslomo
from evslomo.core import InputError, InputWarning

UNIX_US = 1_700_000_000_000_000
pytestmark = pytest.mark.filterwarnings("error::evslomo.core.InputWarning")


def save_scene(folder, times=TIMES, events=EVENTS, images=IMAGES, names=None):
    save_images(folder / "images", times, images, names)
    np.savez(folder / "events.npz", **vars(events))
    return folder


def later(events, delay_us):
    return replace(events, t=events.t + delay_us)


@pytest.mark.parametrize(
    ("listed", "origin_us", "unit"),
    [
        (TIMES // 1000, 0, "milliseconds"),
        ((TIMES + UNIX_US) // 1000, UNIX_US, "milliseconds"),
        (TIMES * 1000, 0, "nanoseconds"),
    ],
)
def test_the_events_confirm_the_unit_of_frame_times(tmp_path, listed, origin_us, unit):
    save_scene(tmp_path, listed, later(EVENTS, origin_us))
    with pytest.warns(InputWarning, match=f"timestamp.txt: times were read as {unit}"):
        recording = evslomo.open(tmp_path)
    assert recording.frames.times_us.tolist() == list(TIMES + origin_us)
    assert rows(recording) == rows(later(EVENTS, origin_us))


@pytest.mark.parametrize(
    ("listed", "t"),
    [
        (TIMES // 1000, EVENTS.t // 1000),
        (TIMES * 1000, EVENTS.t * 1000 + 1),
        (TIMES // 1000, EVENTS.t * 20),
        (TIMES * 25, EVENTS.t // 40),
        (TIMES * 5, EVENTS.t * 5000 + 1),
        (TIMES * 10, EVENTS.t),
    ],
    ids=["both in ms", "both in ns", "longer events", "1,000 fps in ns", "5 fps and ns", "ticks"],
)
def test_a_unit_that_nothing_confirms_is_asked_for(tmp_path, listed, t):
    with pytest.raises(InputError, match="--timestamps-unit"):
        evslomo.open(save_scene(tmp_path, listed, replace(EVENTS, t=t)))


def test_frames_in_hdf5_do_not_bend_its_events(tmp_path):
    def save(frame_ts, t):
        with h5py.File(tmp_path / "a.h5", "w") as file:
            file.update(vars(EVENTS) | {"t": t, "frame": IMAGES, "frame_ts": frame_ts})
        return tmp_path / "a.h5"

    with pytest.warns(InputWarning, match="read as milliseconds"):
        assert_whole(evslomo.open(save(TIMES // 1000, EVENTS.t)))
    with pytest.raises(InputError, match=r"--timestamps-unit .* ms \(5 fps\)"):
        evslomo.open(save(TIMES // 200, EVENTS.t * 5))


def test_exposures_follow_the_confirmed_unit_of_their_starts_and_ends(tmp_path):
    bounds_ms = np.c_[TIMES // 1000 - 2, TIMES // 1000 + 2]
    np.savetxt(save_scene(tmp_path, None) / "times.csv", bounds_ms, "%d", ",", header="start,end")
    with pytest.warns(InputWarning, match="read as milliseconds"):
        recording = evslomo.open(tmp_path)
    assert_whole(recording)
    assert recording.frames.exposures_us.tolist() == [4000] * 4


def test_frames_alone_at_an_unusual_rate_are_asked_about_unless_they_are_our_output(tmp_path):
    save_images(tmp_path / "theirs", TIMES // 1000, names=[f"{n}.png" for n in range(4)])
    with pytest.raises(InputError, match=r"us \(25,000 fps\) or ms \(25 fps\)"):
        evslomo.open(tmp_path / "theirs")
    assert evslomo.open(tmp_path / "theirs", timestamps_unit="ms").frames.interval_us == 40_000
    assert evslomo.open(save_images(tmp_path / "ours", TIMES // 400)).frames.interval_us == 100


def test_a_high_speed_clip_in_microseconds_stays_so(tmp_path):
    events = some_events(100, 2500, 300, SIZE)
    recording = evslomo.open(save_scene(tmp_path, TIMES // 400, events))
    assert (recording.frames.interval_us, rows(recording)) == (100, rows(events))


@pytest.mark.parametrize(
    ("text", "exposures_us"),
    [
        ("# timecode format v2\n1000.000\n1040.000\n1080.000\n1120.000\n", [0] * 4),
        (
            "# exposure_start_timestamp_us, exposure_end_timestamp_us\n999500, 1000500\n"
            "1039000, 1041000\n1078500, 1081500\n1117000, 1123000\n",
            [1000, 2000, 3000, 6000],
        ),
        (
            "Frame;Time (s);ExposureTime (ms)\n1;1;0,5\n2;1,04;0,5\n3;1,08;1\n4;1,12;2\n",
            [500, 500, 1000, 2000],
        ),
        ("start_ms,exposure_us\n999,2000\n1039,2000\n1079,2000\n1118,4000\n", [2000] * 3 + [4000]),
    ],
)
def test_lists_that_cameras_write(tmp_path, text, exposures_us):
    (save_scene(tmp_path, None) / "Times.TXT").write_text(text)
    recording = evslomo.open(tmp_path)
    assert_whole(recording)
    assert recording.frames.exposures_us.tolist() == exposures_us
    assert tmp_path / "Times.TXT" in recording.files


def test_a_list_of_exposures_obeys_its_header(tmp_path):
    listed = save_scene(tmp_path) / "images/exposure.txt"
    listed.write_text("exposure_ms\n2.5\n")
    assert evslomo.open(tmp_path).frames.exposures_us.tolist() == [2500] * 4
    listed.write_text("0.0025\n" * 4)
    with pytest.raises(InputError, match="exposure_ms"):
        evslomo.open(tmp_path)
    listed.rename(tmp_path / "Exposures.csv").write_text("2500000\n" * 4)
    with pytest.raises(InputError, match=r"(?s)cannot last 2500 ms.*exposure_ns"):
        evslomo.open(tmp_path)


@pytest.mark.parametrize(
    "name",
    [
        lambda n, us: f"{us * 1000}.png",
        lambda n, us: f"cam0_{n:04d}_{us}.png",
        lambda n, us: f"gain2_{us // 1000}ms.png",
        lambda n, us: f"frame {us // 10**6}.{us % 10**6:06d}.png",
    ],
)
def test_times_in_file_names(tmp_path, name):
    names = [name(n, us) for n, us in enumerate((TIMES + UNIX_US).tolist())]
    recording = evslomo.open(save_scene(tmp_path, None, later(EVENTS, UNIX_US), names=names))
    assert recording.frames.times_us.tolist() == list(TIMES + UNIX_US)


@pytest.mark.parametrize(
    "numbers",
    [(0, 40, 80, 120), [f"20240102_{s}" for s in (120059.92, 120059.96, 120100.01, 120100.04)]],
)
def test_counters_and_times_of_day_in_file_names_are_no_times(tmp_path, numbers):
    with pytest.raises(InputError, match=r"no timestamp\.txt"):
        evslomo.open(save_scene(tmp_path, None, names=[f"{n}.png" for n in numbers]))


@pytest.mark.parametrize(
    "write",
    [
        lambda path: cv2.imwritemulti(path, [image[..., ::-1] for image in IMAGES]),
        lambda path: tifffile.imwrite(path, np.array(IMAGES), photometric="rgb", bigtiff=True),
        lambda path: tifffile.imwrite(path, np.array(IMAGES), imagej=True, truncate=True),
        lambda path: tifffile.imwrite(
            path, np.moveaxis(IMAGES, 3, 1), photometric="rgb", planarconfig="separate"
        ),
    ],
    ids=["LZW", "BigTIFF", "ImageJ above 4 GB", "planar"],
)
def test_a_tiff_stack(tmp_path, write):
    write(tmp_path / "stack.tif")
    np.savez(tmp_path / "events.npz", **vars(EVENTS))
    with pytest.raises(InputError, match="4 images without their times"):
        evslomo.open(tmp_path / "stack.tif")
    np.savetxt(tmp_path / "times.txt", TIMES, "%d")
    beside = {"events": tmp_path / "events.npz", "timestamps": tmp_path / "times.txt"}
    assert_whole(evslomo.open(tmp_path / "stack.tif", **beside))
    assert_whole(pickle.loads(pickle.dumps(evslomo.open(tmp_path))))


def test_an_imagej_stack_has_its_own_interval(tmp_path):
    facts = {"axes": "TYXS", "finterval": 0.5, "tunit": "ms"}
    tifffile.imwrite(tmp_path / "a.tif", np.array(IMAGES), imagej=True, metadata=facts)
    assert evslomo.open(tmp_path / "a.tif").frames.times_us.tolist() == [0, 500, 1000, 1500]


def smooth_picture(channels=3):
    coarse = np.random.default_rng(0).uniform(0.1, 1, (6, 8, channels))
    return cv2.resize(coarse, SIZE, interpolation=cv2.INTER_LINEAR)


@pytest.mark.parametrize("bits", [10, 12])
def test_frames_of_fewer_than_16_bits_fill_the_range(tmp_path, bits):
    picture = smooth_picture(1)
    stored = np.rint(picture * (2**bits - 1)).astype(np.uint16)
    save_scene(tmp_path, images=[stored] * 4)
    with pytest.warns(InputWarning, match=f"{bits} of 16 bits"):
        frames = evslomo.open(tmp_path).frames
    image = next(iter(frames)).image
    assert np.abs(image / 65535 - picture).max() < 0.6 / 2**bits
    assert np.array_equal(frames.as_stored(image), stored)
    assert np.array_equal(next(iter(evslomo.open(tmp_path, bit_depth=16).frames)).image, stored)
    with pytest.raises(InputError, match="does not hold 8 of 16 bits"):
        list(evslomo.open(tmp_path, bit_depth=8).frames)


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "grbg", "gbrg"])
def test_a_bayer_mosaic_is_named_and_can_be_undone(tmp_path, pattern):
    picture = np.uint8(smooth_picture() * 255)
    raw = np.empty(SIZE.shape, np.uint8)
    for n, colour in enumerate(pattern):
        raw[n // 2 :: 2, n % 2 :: 2] = picture[n // 2 :: 2, n % 2 :: 2, "rgb".index(colour)]
    save_scene(tmp_path, images=[raw] * 4)
    with pytest.raises(InputError, match=f"(?s)Bayer colour mosaic.*--bayer {pattern}"):
        evslomo.open(tmp_path)
    assert cv2.PSNR(next(iter(evslomo.open(tmp_path, bayer=pattern).frames)).image, picture) > 35
    assert np.array_equal(next(iter(evslomo.open(tmp_path, bayer="none").frames)).image, raw)


def test_a_mosaic_is_found_under_sharp_texture(tmp_path):
    texture = np.random.default_rng(0).uniform(0.5, 1, SIZE.shape)
    raw = np.uint8(texture * np.tile([[160, 200], [200, 150]], (24, 32)))
    with pytest.raises(InputError, match="--bayer"):
        evslomo.open(save_scene(tmp_path, images=[raw] * 4))


def test_noise_and_column_patterns_are_no_mosaic(tmp_path):
    noise = np.random.default_rng(0).integers(0, 100, SIZE.shape, np.uint8)
    grid = np.uint8(200 * np.any(np.indices(SIZE.shape) % 8 == 0, axis=0))
    for image in (noise, noise + np.uint8([0, 150] * 32), grid):
        assert len(evslomo.open(save_scene(tmp_path, images=[image] * 4)).frames) == 4


def save_table(path, *columns, form="%d"):
    np.savetxt(path, np.stack(columns, axis=1), form, ",", header="t_us,x,y,p", comments="")


def test_a_third_polarity_is_left_out_aloud(tmp_path):
    marks = np.c_[EVENTS.t, EVENTS.x, EVENTS.y, 0 * EVENTS.p][::4]
    table = np.r_[np.c_[EVENTS.t, EVENTS.x, EVENTS.y, EVENTS.p], marks]
    save_table(save_images(tmp_path / "images").parent / "events.csv", *table.T)
    with pytest.warns(InputWarning, match="500 events of polarity 0"):
        assert_whole(evslomo.open(tmp_path))


def test_events_beside_the_images_are_read_or_named(tmp_path):
    save_table(save_images(tmp_path) / "Events.csv", EVENTS.t, EVENTS.x, EVENTS.y, EVENTS.p)
    assert_whole(evslomo.open(tmp_path))
    (tmp_path / "Events.csv").rename(tmp_path / "take_events.csv")
    with pytest.warns(InputWarning, match=r"take_events\.csv was not read.*--events"):
        evslomo.open(tmp_path)


@pytest.mark.parametrize(
    ("source", "name"),
    [
        (".", "events.bin"),
        (".", "DVS.csv"),
        (".", "events/0.txt"),
        (".", "images/0.npz"),
        ("images", "events.npz"),
    ],
)
def test_events_in_a_place_that_is_not_read_are_named(tmp_path, source, name):
    save_images(tmp_path / "images")
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).touch()
    (tmp_path / "events.mp4").touch()
    with pytest.warns(InputWarning, match=r"(events(\.bin|\.npz)?|DVS\.csv|0\.npz) was not read"):
        assert evslomo.open(tmp_path / source).events is None


def test_streams_in_a_form_that_is_not_read_are_named(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update({"events/xy": np.c_[EVENTS.x, EVENTS.y], "frame": IMAGES, "frame_ts": TIMES})
    with pytest.warns(InputWarning, match="/events was not read; events must be"):
        evslomo.open(tmp_path / "a.h5")
    np.savez(save_images(tmp_path / "cam0").parent / "events.npz", **vars(EVENTS))
    with pytest.raises(InputError, match="no frames that evslomo reads; it left out cam0"):
        _ = evslomo.open(tmp_path).key_frames


def test_what_a_file_holds_besides_is_named(tmp_path):
    np.savez(tmp_path / "a.npz", **vars(EVENTS), **SIZE._asdict(), gyro=np.zeros((5, 3)))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update({**vars(EVENTS), "imu/gyro": np.zeros((5, 3))})
    assert evslomo.open(tmp_path / "a.npz").unread == ("gyro",)
    assert evslomo.open(tmp_path / "a.h5").unread == ("/imu",)


@pytest.mark.parametrize("option", [{"columns": "t,x,y,p"}, {"camera": "left"}, {"bit_depth": 8}])
def test_an_option_that_has_no_effect_is_named(tmp_path, option):
    with pytest.warns(InputWarning, match="had no effect"):
        assert_whole(evslomo.open(save_scene(tmp_path), **option))


def test_times_that_an_export_has_ruined_are_named(tmp_path):
    unix = later(EVENTS, UNIX_US)
    save_scene(tmp_path, TIMES + UNIX_US, replace(unix, t=np.float32(unix.t / 1e6)))
    with pytest.raises(InputError, match=r"events\.npz are all alike. They have lost digits"):
        evslomo.open(tmp_path)
    save_table(tmp_path / "a.csv", EVENTS.t, EVENTS.x, EVENTS.y, EVENTS.p, form="%.1E,%d,%d,%d")
    save_images(tmp_path / "images")
    with pytest.raises(InputError, match=r"steps of 100 ms\. They have lost digits"):
        evslomo.open(tmp_path, events=tmp_path / "a.csv")
    np.savetxt(tmp_path / "images/timestamp.txt", TIMES + UNIX_US, "%.5E")
    with pytest.raises(InputError, match="only 1 different times for 4 images"):
        evslomo.open(tmp_path)


def save_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("take/events.csv", "t,x,y,p")


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("events.mat", lambda path: scipy.io.savemat(path, vars(EVENTS)), "MATLAB.*loadmat"),
        ("events.pkl", lambda path: path.write_bytes(pickle.dumps(vars(EVENTS))), "pickle"),
        ("events.csv", lambda path: path.write_text("t,x,y,p", "utf-16"), "UTF-16"),
        ("events.txt", lambda path: path.write_bytes(gzip.compress(b"1 2 3 1")), "compressed"),
        ("events.npz", save_zip, "ZIP archive"),
        ("events.h5", lambda path: path.write_text("version https://git-lfs"), "git lfs pull"),
        ("events.raw", lambda path: path.write_bytes(bytes(range(99))), r"header of a \.raw"),
    ],
)
def test_a_file_that_is_not_read_is_named_for_what_it_is(tmp_path, name, write, message):
    write(save_images(tmp_path) / name)
    with pytest.raises(InputError, match=f"(?s){name}.*{message}"):
        evslomo.open(tmp_path)


def test_frames_that_are_not_read_are_named_for_what_they_are(tmp_path):
    (tmp_path / "0001.exr").write_bytes(b"v/1\x01")
    with pytest.raises(InputError, match=r"(?s)0001\.exr is an OpenEXR image.*PNG or TIFF"):
        evslomo.open(tmp_path)
