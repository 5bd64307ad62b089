"""Folders, datasets and pairs of files."""

import pickle
import warnings
import zipfile
from dataclasses import replace

import h5py
import numpy as np
import pytest
from event_files import rows, some_events
from numpy.lib import format as npy
from small_recording import EVENTS, IMAGES, SIZE, TIMES, assert_whole, save_images

import evslomo
from evslomo.core import Events, InputError, InputWarning, Size, limits
from evslomo.io.formats import npz

pytestmark = pytest.mark.filterwarnings("error::evslomo.core.InputWarning")


def open_pair(folder, times=TIMES, **changes):
    np.savez(folder / "pair.npz", **vars(EVENTS) | changes)
    return evslomo.open(save_images(folder / "frames", times), events=folder / "pair.npz")


@pytest.mark.parametrize("fault", ["empty", "picture", "times", "sizes", "no list", "missing"])
def test_bad_input_gets_one_message_and_leaves_nothing(tmp_path, cli, fault):
    source, options = tmp_path / "in", []
    if fault == "empty":
        source.mkdir()
    elif fault == "picture":
        np.savez(save_images(source) / "picture.npz", image=IMAGES[0])
        options = ["--events", source / "picture.npz"]
    elif fault == "sizes":
        save_images(source, images=[*IMAGES[:3], IMAGES[3][:9]])
    elif fault != "missing":
        save_images(source, TIMES[:3] if fault == "times" else None)
    message = {
        "empty": "in is empty",
        "picture": "picture.npz holds no events, only: image (48, 64, 3)",
        "times": f"timestamp.txt has 3 times but {source} has 4 images",
        "sizes": "000003.png is 64x9",
        "no list": "no timestamp.txt",
        "missing": "in does not exist",
    }[fault]
    run = cli("convert", source, *options, "-o", tmp_path / "out")
    assert run.returncode == 1 and run.stderr.count("error:") == 1 and message in run.stderr
    assert {entry.name for entry in tmp_path.iterdir()} <= {"in"}


@pytest.mark.parametrize("p", [EVENTS.p > 0, np.uint8(EVENTS.p > 0), np.float32(EVENTS.p)])
@pytest.mark.parametrize("t", [np.uint32(EVENTS.t), np.float64(EVENTS.t), EVENTS.t / 1e6])
def test_number_types_make_no_difference(tmp_path, p, t):
    with warnings.catch_warnings(action="ignore"):
        assert_whole(open_pair(tmp_path, p=p, t=t, x=np.float64(EVENTS.x), y=np.int64(EVENTS.y)))


@pytest.mark.parametrize("zero_us", [-1_000_000, 0, 1_700_000_000_000_000])
@pytest.mark.parametrize(("scale", "unit"), [(1000, "nanoseconds"), (1e-3, "milliseconds")])
def test_the_frames_settle_the_unit(tmp_path, zero_us, scale, unit):
    with pytest.warns(InputWarning, match=f"read as {unit}"):
        recording = open_pair(tmp_path, TIMES + zero_us, t=(EVENTS.t + zero_us) * scale)
    assert np.array_equal(Events.concatenate(recording.events).t, EVENTS.t + zero_us)


@pytest.mark.parametrize(
    "t",
    [
        EVENTS.t + 23_000,
        EVENTS.t + 10**9,
        EVENTS.t - 10**6,
        (EVENTS.t - 10**6) * 50,
        EVENTS.t // 20 + 950_000,
    ],
    ids=["late", "far later", "earlier", "far longer", "far shorter"],
)
def test_microseconds_on_another_clock_are_left_alone(tmp_path, t):
    assert np.array_equal(Events.concatenate(open_pair(tmp_path, t=t).events).t, t)


def test_an_unclear_unit_shows_both_ranges(tmp_path):
    t = np.linspace(0, 36_000_000, len(EVENTS)).astype(int)
    with pytest.raises(
        InputError, match=r"(?s)0 to 36000000.* 0 to 120000 µs.*--time-unit.*us, ns"
    ):
        open_pair(tmp_path, TIMES - TIMES[0], t=t)


@pytest.mark.parametrize("reach", [20, 2000])
def test_unsorted_events_are_sorted_across_blocks(tmp_path, monkeypatch, reach):
    monkeypatch.setattr(npz, "BLOCK_EVENTS", 64)
    order = np.argsort(np.arange(2000) + np.random.default_rng(0).uniform(0, reach, 2000))
    found = rows(open_pair(tmp_path, **vars(EVENTS[order])))
    assert sorted(found) == sorted(rows(EVENTS))
    assert [row[2] for row in found] == EVENTS.t.tolist()


@pytest.mark.parametrize("stated", [{}, SIZE._asdict()])
def test_events_just_outside_are_left_out_aloud(tmp_path, stated):
    strays = {"x": [-1, 64, 5], "y": [5, 5, 48], "t": TIMES[:3], "p": [1, 1, 1]}
    arrays = {name: np.append(column, strays[name]) for name, column in vars(EVENTS).items()}
    with pytest.warns(InputWarning, match="of 2,003 events lie outside the 64x48 grid"):
        recording = open_pair(tmp_path, **arrays, **stated)
    assert_whole(recording)
    assert next(iter(recording.events)).x.dtype == np.uint16


@pytest.mark.parametrize(
    ("extent", "corner", "grid"),
    [
        ((32, 24), 0, (32, 24)),
        ((40, 30), 0, (40, 30)),
        ((12, 9), 20, SIZE),
        ((630, 478), 0, (640, 480)),
    ],
    ids=["half", "same shape", "one moving thing", "a known sensor"],
)
def test_a_grid_that_is_not_stated(tmp_path, extent, corner, grid):
    events = some_events(2000, size=extent)
    assert open_pair(tmp_path, x=events.x + corner, y=events.y + corner).events.size == grid


def test_no_events_at_all(tmp_path):
    recording = open_pair(tmp_path, **vars(EVENTS[:0]))
    assert (rows(recording), recording.events.size) == ([], SIZE)


@pytest.mark.parametrize(
    "shaped",
    [
        np.ascontiguousarray,
        np.asfortranarray,
        np.transpose,
        lambda a: a.T.copy(),
        lambda a: np.rec.fromarrays(a.T, names="x,y,ts,pol"),
    ],
)
def test_one_array_of_events(tmp_path, shaped):
    np.save(tmp_path / "events.npy", shaped(np.array(rows(EVENTS))))
    assert rows(evslomo.open(tmp_path / "events.npy")) == rows(EVENTS)


def test_pickles_and_false_sizes_are_refused(tmp_path):
    np.save(tmp_path / "pickle.npy", vars(EVENTS))
    with pytest.raises(InputError, match="no plain arrays"):
        evslomo.open(tmp_path / "pickle.npy")
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive, archive.open("x.npy", "w") as file:
        npy.write_array_header_1_0(
            file, {"descr": "<i8", "fortran_order": False, "shape": (10**10,)}
        )
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        for name in "xytp":
            file.create_dataset(name, (10**10,), "i8", chunks=True)
    for name in ("huge.npz", "huge.h5"):
        with pytest.raises(InputError, match=r"declares .0,000,000,000"):
            evslomo.open(tmp_path / name)


def test_limits_are_above_real_use():
    assert limits.check_frame_size(Size(7680, 4320), "8K") == (7680, 4320)
    limits.check_gap_events(10**8, 0)
    limits.check_output_frames(10**6)
    with pytest.raises(InputError, match="gap that starts at 5 µs"):
        limits.check_gap_events(10**9, 5)
    with pytest.raises(InputError, match="Lower --factor"):
        limits.check_output_frames(float("inf"))


def test_start_and_end_select_frames_and_keep_events(tmp_path):
    np.savez(save_images(tmp_path / "images").parent / "events.npz", **vars(EVENTS))
    assert_whole(evslomo.open(tmp_path))
    part = evslomo.open(tmp_path, start=0.04, end=0.1)
    assert [frame.image[0, 0, 0] for frame in part.frames] == [1, 2]
    assert rows(part) == rows(EVENTS)
    with pytest.raises(InputError, match=r"0 to 0\.12 s"):
        evslomo.open(tmp_path, start=1)


def test_event_camera_dataset(tmp_path):
    save_images(tmp_path / "images", None)
    (tmp_path / "images.txt").write_text(
        "".join(f"{t / 1e6} images/{n:06d}.png\n" for n, t in enumerate(TIMES))
    )
    np.savetxt(tmp_path / "events.txt", np.c_[EVENTS.t / 1e6, EVENTS.x, EVENTS.y, EVENTS.p > 0])
    assert_whole(evslomo.open(tmp_path))


def save_gaps(folder, first=0, scale=1, names="xytp", events=EVENTS, kind=np.uint16):
    folder.mkdir()
    for n in range(3):
        gap = events.during((TIMES[n], TIMES[n + 1]))
        x, y = ((c * np.float64(scale)).astype(int).astype(kind) for c in (gap.x, gap.y))
        columns = dict(zip(names, (x, y, gap.t, gap.p > 0), strict=True))
        np.savez_compressed(folder / f"{first + n:06d}.npz", **columns)


def test_bs_ergb(tmp_path):
    save_images(tmp_path / "images", [920_000, 960_000, *TIMES, 1_160_000])
    events = replace(EVENTS, x=EVENTS.x - np.float32(0.25))
    save_gaps(tmp_path / "events", 0, 32, ["x", "y", "timestamp", "polarity"], events)
    with pytest.warns(InputWarning, match="3 more times than images; reading from its time 3"):
        recording = evslomo.open(tmp_path)
    assert (rows(recording), recording.frames.times_us.tolist()) == (rows(events), TIMES.tolist())

    save_images(tmp_path / "images")
    (tmp_path / "events/000001.npz").write_bytes(b"PK")
    np.savez(tmp_path / "events/000002.npz", x=[], y=[], timestamp=[], polarity=[])
    with pytest.warns(InputWarning, match="events/000001.npz is unreadable"):
        assert rows(evslomo.open(tmp_path)) == rows(events.during(TIMES[:2]))


def test_whole_pixels_in_a_file_for_each_gap_are_not_scaled(tmp_path):
    save_images(tmp_path / "images")
    save_gaps(tmp_path / "events")
    assert_whole(evslomo.open(tmp_path))
    larger = some_events(2000, 1_000_000, 120_000, (640, 480))
    save_gaps(tmp_path / "other", events=larger)
    assert rows(evslomo.open(tmp_path, events=tmp_path / "other")) == rows(larger)


def test_a_table_for_each_gap(tmp_path):
    save_images(tmp_path / "images")
    (tmp_path / "events").mkdir()
    for n, part in enumerate(np.array_split(np.array(rows(EVENTS))[:, ::-1], 12)):
        np.save(tmp_path / f"events/gap_{n}.npy", part)
    assert_whole(evslomo.open(tmp_path, columns="p,t,y,x"))


def test_files_that_each_count_from_their_own_start_are_refused(tmp_path):
    save_images(tmp_path / "images")
    (tmp_path / "events").mkdir()
    for n in range(3):
        gap = EVENTS.during(TIMES[n : n + 2])
        np.savez(tmp_path / f"events/{n}.npz", **vars(gap) | {"t": gap.t - TIMES[n]})
    with pytest.raises(InputError, match="each counted from its own start"):
        evslomo.open(tmp_path)


@pytest.mark.parametrize(
    ("images", "events"), [("Images", "EVENTS.H5"), ("frames", "events/events.h5")]
)
def test_other_usual_names_in_a_folder(tmp_path, images, events):
    save_images(tmp_path / images)
    (tmp_path / events).parent.mkdir(exist_ok=True)
    with h5py.File(tmp_path / events, "w") as file:
        file.update({name: column[:, None] for name, column in vars(EVENTS).items()})
    assert_whole(evslomo.open(tmp_path))


def test_vid2e(tmp_path):
    save_images(tmp_path / "seq/imgs", None)
    np.savetxt(tmp_path / "seq/timestamps.txt", TIMES / 1e6)
    (tmp_path / "events").mkdir()
    for n, part in enumerate((EVENTS[:900], EVENTS[900:])):
        np.savez(tmp_path / f"events/{n:010d}.npz", **vars(part) | {"t": part.t * 1000})
    with pytest.warns(InputWarning, match="read as nanoseconds"):
        assert_whole(evslomo.open(tmp_path / "seq", events=tmp_path / "events"))
    (tmp_path / "seq/timestamps.txt").unlink()
    (tmp_path / "seq/fps.txt").write_text("25\n")
    assert evslomo.open(tmp_path / "seq").frames.times_us.tolist() == list(TIMES - TIMES[0])


def test_hs_ergb(tmp_path):
    save_images(tmp_path / "images_corrected", images=IMAGES + IMAGES[:1])
    save_gaps(tmp_path / "events_aligned", first=1, kind=np.float32)
    with pytest.warns(InputWarning, match="no time for the last 1 images"):
        assert_whole(evslomo.open(tmp_path))


def test_erf_takes_its_times_from_the_events(tmp_path):
    save_images(tmp_path / "processed_images", None)
    save_gaps(tmp_path / "processed_events", scale=128, kind=np.int32)
    recording = evslomo.open(tmp_path)
    assert rows(recording) == rows(EVENTS)
    assert np.abs(recording.frames.times_us - TIMES).max() < 200


def test_event_utils_hdf5(tmp_path):
    with h5py.File(tmp_path / "hqf.h5", "w") as file:
        file.attrs["sensor_resolution"] = SIZE.shape
        columns = {"xs": EVENTS.x, "ys": EVENTS.y, "ts": EVENTS.t / 1e6, "ps": EVENTS.p > 0}
        file.create_group("events").update(columns)
        for n, image in enumerate(IMAGES):
            file[f"images/image{n:09d}"] = image[..., ::-1]
            file[f"images/image{n:09d}"].attrs["timestamp"] = TIMES[n] / 1e6
    assert_whole(evslomo.open(tmp_path / "hqf.h5"))


def test_mvsec(tmp_path):
    unix_us = 1_504_645_177_000_000
    with h5py.File(tmp_path / "mvsec.hdf5", "w") as file:
        table = np.c_[EVENTS.x, EVENTS.y, (EVENTS.t + unix_us) / 1e6, EVENTS.p]
        file["davis/left/events"], file["davis/right/events"] = table, table[:5]
        file["davis/left/image_raw"] = np.array(IMAGES)[..., 0]
        file["davis/left/image_raw_ts"] = (TIMES + unix_us) / 1e6
    recording = evslomo.open(tmp_path / "mvsec.hdf5", camera="left")
    assert rows(recording) == rows(replace(EVENTS, t=EVENTS.t + unix_us))
    assert [(f.time_us - unix_us, f.image[0, 0]) for f in recording.frames] == [
        (t, n) for n, t in enumerate(TIMES)
    ]


def test_dsec(tmp_path):
    import hdf5plugin

    offset_us = 5 * 10**10
    save_images(tmp_path / "images/left/rectified", None)
    np.savetxt(tmp_path / "images/timestamps.txt", TIMES + offset_us, "%d")
    (tmp_path / "events/left").mkdir(parents=True)
    with h5py.File(tmp_path / "events/left/events.h5", "w") as file:
        for name, column in (vars(EVENTS) | {"t": np.uint32(EVENTS.t)}).items():
            file.create_dataset(f"events/{name}", data=column, **hdf5plugin.Blosc())
        file["t_offset"], file["ms_to_idx"] = offset_us, [0, 1]
    recording = evslomo.open(tmp_path)
    assert rows(recording) == rows(replace(EVENTS, t=EVENTS.t + offset_us))
    assert recording.frames.times_us[0] == 50_001_000_000


def test_dsec_by_camera_with_its_exposures(tmp_path):
    for side, events in (("left", EVENTS[:9]), ("right", EVENTS)):
        save_images(
            tmp_path / f"images/{side}/rectified", None, IMAGES[:: 1 - 2 * (side == "left")]
        )
        header = "exposure_start_timestamp_us, exposure_end_timestamp_us"
        listed = tmp_path / f"images/{side}/exposure_timestamps.txt"
        np.savetxt(listed, np.c_[TIMES - 700, TIMES + 700], "%d", ", ", header=header)
        (tmp_path / f"events/{side}").mkdir(parents=True)
        with h5py.File(tmp_path / f"events/{side}/events.h5", "w") as file:
            file.create_group("events").update(vars(events))
    recording = evslomo.open(tmp_path, camera="right")
    assert_whole(recording)
    assert recording.frames.exposures_us.tolist() == [1400] * 4


def test_v2e_hdf5(tmp_path):
    with h5py.File(tmp_path / "v2e.h5", "w") as file:
        file["events"] = np.uint32(np.c_[EVENTS.t, EVENTS.x, EVENTS.y, EVENTS.p > 0])
        file["frame"], file["frame_ts"], file["frame_idx"] = IMAGES, np.uint32(TIMES), range(4)
    assert_whole(pickle.loads(pickle.dumps(evslomo.open(tmp_path / "v2e.h5"))))


def test_m3ed(tmp_path):
    with h5py.File(tmp_path / "m3ed.h5", "w") as file:
        file.create_group("prophesee/left").update(vars(EVENTS))
        file["prophesee/left/calib/resolution"] = [1280, 720]
        file["ovc/ts"], file["ovc/ts_map_prophesee_left_t"] = TIMES, range(4)
        file["ovc/left/data"] = np.array(IMAGES)[..., 1:2]
        file["ovc/rgb/data"] = np.array(IMAGES)[..., ::-1]
        file["ouster/data"], file["ouster/ts_start"] = np.zeros((4, 8, 9), "u1"), TIMES
    with pytest.warns(InputWarning, match="reading /ovc/left/data; --camera can choose /ovc/rgb"):
        assert next(iter(evslomo.open(tmp_path / "m3ed.h5").frames)).image.shape == SIZE.shape
    recording = evslomo.open(tmp_path / "m3ed.h5", camera="rgb")
    assert (rows(recording), recording.events.size) == (rows(EVENTS), (1280, 720))
    assert np.array_equal([frame.image for frame in recording.frames], IMAGES)
    assert recording.frames.times_us.tolist() == TIMES.tolist()
    assert {"/ouster", "/ovc/left"} <= set(recording.unread)


def test_eds(tmp_path):
    save_images(tmp_path / "images", None)
    np.savetxt(tmp_path / "images_timestamps.txt", TIMES, "%.1f")
    with h5py.File(tmp_path / "events.h5", "w") as file:
        file.update(vars(EVENTS))
    assert_whole(evslomo.open(tmp_path))


def test_prophesee_hdf5_and_its_missing_filter(tmp_path):
    table = np.rec.fromarrays(
        [EVENTS.x, EVENTS.y, np.int16(EVENTS.p > 0), EVENTS.t], names="x,y,p,t"
    )
    with h5py.File(tmp_path / "plain.hdf5", "w") as file:
        file.attrs["geometry"] = "1280x720"
        file["CD/events"] = table
        file["EXT_TRIGGER/events"] = np.array(
            [(1, 77, 6)], [("p", "i2"), ("t", "i8"), ("id", "i2")]
        )
    recording = evslomo.open(tmp_path / "plain.hdf5")
    assert (rows(recording), recording.events.size) == (rows(EVENTS), (1280, 720))
    assert [column.tolist() for column in vars(recording.triggers).values()] == [[77], [True], [6]]
    with h5py.File(tmp_path / "ecf.hdf5", "w") as file:
        file.create_dataset(
            "CD/events", (9,), table.dtype, compression=0x8ECF, allow_unknown_filter=True
        )
    with pytest.raises(InputError, match=r"(?s)Prophesee's ECF.*HDF5_PLUGIN_PATH"):
        evslomo.open(tmp_path / "ecf.hdf5")


def test_a_changed_byte_in_an_archive_is_noticed(tmp_path):
    np.savez(tmp_path / "events.npz", **vars(some_events(9000)))
    data = bytearray((tmp_path / "events.npz").read_bytes())
    data[9000] ^= 1
    (tmp_path / "events.npz").write_bytes(data)
    with pytest.raises(InputError, match=r"x\.npy fails its checksum"):
        evslomo.open(tmp_path / "events.npz")
