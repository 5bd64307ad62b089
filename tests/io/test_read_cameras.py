"""What is particular to each camera's format."""

import pickle
import warnings

import numpy as np
import pytest
from event_files import (
    HEIGHT,
    WIDTH,
    davis_words,
    evt3_words,
    raw_header,
    rows,
    some_events,
    write_aedat2,
    write_dat,
    write_evt2,
    write_evt3,
    write_evt21,
)
from hypothesis import given
from hypothesis import strategies as st

import evslomo
from evslomo.core import Events, InputError, InputWarning, Span
from evslomo.io.formats import binary, blocks

EVENTS = some_events()
pytestmark = pytest.mark.filterwarnings("error::evslomo.core.InputWarning")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("camera") / "recording.raw"


def edges(triggers):
    return np.column_stack([triggers.t, triggers.rising, triggers.channel]).tolist()


def open_evt3(path, words):
    path.write_bytes(raw_header("EVT3") + np.array(words, "<u2").tobytes())
    return evslomo.open(path)


def test_evt3_vectors_and_triggers_across_the_wrap(path):
    before = [0x8FFF, 0x6FFE, 0x0007, 0x2805, 0xA001, 0x3010, 0x4801, 0x5081]
    after = [0x8000, 0x6003, 0xE014, 0xF123, 0x7001, 0xA100, 0x2009]
    recording = open_evt3(path, before + after)
    wrap = 2**24
    vectors = [(x, 7, wrap - 2, -1) for x in (16, 27, 28, 35)]
    assert rows(recording) == [(5, 7, wrap - 2, 1), *vectors, (9, 7, wrap + 3, -1)]
    assert edges(recording.triggers) == [[wrap - 2, 1, 0], [wrap + 3, 0, 1]]


def test_evt3_events_without_a_time_are_reported(path):
    with pytest.warns(InputWarning, match="1 events come before the first time"):
        recording = open_evt3(path, [0x6005, 0x0001, 0x2001, 0x8001, 0x6002, 0x2802])
    assert rows(recording) == [(2, 1, 4098, 1)]


@given(seed=st.integers(0, 1000))
def test_evt3_agrees_with_the_evt3_package(path, seed):
    evt3 = pytest.importorskip("evt3")
    rng, words = np.random.default_rng(seed), []
    for t in 2**24 - 400_000 + np.cumsum(rng.integers(1, 8000, 200)):
        words += [0x8000 | t >> 12 & 0xFFF, 0x6000 | t & 0xFFF, rng.integers(HEIGHT)]
        x, bits = rng.integers(300) | rng.integers(2) << 11, rng.integers(4096, size=3)
        vector = [0x3000 | x, 0x4000 | bits[0], 0x4000 | bits[1], 0x5000 | bits[2] & 0xFF]
        words += [[0x2000 | x], vector, [0xA000 | bits[0] & 0xF01]][rng.integers(3)]
    recording = open_evt3(path, words)
    events, triggers = evt3.decode_file_with_triggers(str(path))
    assert rows(recording) == rows(Events.from_arrays(events.x, events.y, events.t, events.p))
    assert (
        edges(recording.triggers) == np.c_[triggers.timestamp, triggers.value, triggers.id].tolist()
    )


def test_garbage_inside_a_raw_file_ends_it(path):
    words = evt3_words(EVENTS[:100]).tolist()
    with pytest.warns(InputWarning, match=f"not EVT3.*ends at {EVENTS.t[99]}"):
        assert rows(open_evt3(path, [*words, *[0xB123, 0x9000, 0x8123] * 2, *words])) == rows(
            EVENTS[:100]
        )


def test_a_lone_reserved_word_is_skipped(path):
    words = evt3_words(EVENTS).tolist()
    with pytest.warns(InputWarning, match="1 words of a reserved type were skipped"):
        assert rows(open_evt3(path, [*words[:301], 0x9000, *words[301:]])) == rows(EVENTS)


def test_evt2_triggers_and_wrap(path):
    words = [
        0x8FFFFFFF,
        0xA << 28 | 5 << 22 | 6 << 8 | 1,
        0x80000000,
        1 << 28 | 2 << 22 | 3 << 11 | 4,
    ]
    path.write_bytes(raw_header("EVT2") + np.array(words, "<u4").tobytes())
    recording = evslomo.open(path)
    assert rows(recording) == [(3, 4, 2**34 + 2, 1)]
    assert edges(recording.triggers) == [[2**34 - 64 + 5, 1, 6]]


@pytest.mark.parametrize("order", ["legacy", "little"])
def test_evt21_word_order_from_the_header(path, order):
    header = f"% endianness {order}\n% evt 2.1\n% geometry 346x260\n".encode()
    write_evt21(path, EVENTS, order == "legacy", header)
    assert rows(evslomo.open(path)) == rows(EVENTS)


@pytest.mark.parametrize("write", [write_evt2, write_evt3, write_evt21])
def test_raw_without_encoding_size_or_end(path, write):
    events = some_events(start_us=0x25 << (12 if write is write_evt3 else 6))  # Starts with "%".
    write(path, events)
    path.write_bytes(b"% date 2020-01-01\n" + path.read_bytes().partition(b"% end\n")[2])
    recording = evslomo.open(path)
    assert (rows(recording), recording.events.size) == (rows(events), (WIDTH, HEIGHT))


@pytest.mark.parametrize(
    ("line", "size"),
    [("plugin_name hal_plugin_gen41_evk3", (1280, 720)), ("sensor_name GenX320", (320, 320))],
)
def test_raw_size_from_the_sensor(path, line, size):
    path.write_bytes(f"% evt 3.0\n% {line}\n".encode() + bytes.fromhex("0080 0100 0120"))
    assert evslomo.open(path).events.size == size


@pytest.mark.parametrize(
    ("header", "message"),
    [(raw_header("EVT4"), "encoded as evt4"), (b"% evt 3.0\n% geometry 99999x99999\n", "limits")],
)
def test_unusable_raw_headers(path, header, message):
    path.write_bytes(header + bytes(8))
    with pytest.raises(InputError, match=message):
        evslomo.open(path)


@pytest.mark.parametrize("write", [write_dat, write_aedat2])
@pytest.mark.parametrize("piece_bytes", [8, 4096])
def test_a_32_bit_clock_wraps(path, write, piece_bytes, monkeypatch):
    monkeypatch.setattr(binary, "BLOCK_BYTES", piece_bytes)
    events = some_events(60, start_us=2**32 - 50_000)
    write(path, events)
    stream = evslomo.open(path).events
    assert rows(Events.concatenate(stream)) == rows(events)
    late = Span(2**32 + 9000, 2**33)
    assert rows(Events.concatenate(stream.read(late))) == rows(events.during(late))


def test_dvs128_addresses(path):
    write_aedat2(path, [(2 << 8 | 7 << 1, 10), (0x8000, 15), (0x7FFF, 20)], "retina.DVS128")
    recording = evslomo.open(path)
    assert rows(recording) == [(120, 125, 10, 1), (0, 0, 20, -1)]
    assert edges(recording.triggers) == [[15, 1, 0]]


@pytest.mark.parametrize("chip", ["unknown", "ch.unizh.ini.jaer.chip.retina.DVS640"])
def test_dvs640_addresses(path, chip):
    number = np.arange(4000)
    x, y, on = 37 * number % 640, 11 * number % 480, number % 3 == 0
    write_aedat2(path, np.c_[2048 * (479 - y) + 2 * (639 - x) + on, 25 * number], chip)
    recording = evslomo.open(path)
    found = Events.concatenate(recording.events)
    assert (len(found), np.sum(found.p > 0), len(recording.triggers)) == (4000, 1334, 0)
    assert (found.x.sum(), found.y.sum()) == (1_277_040, 955_440)


def test_an_unnamed_chip_is_taken_only_where_the_data_confirm_it(path):
    write_aedat2(path, EVENTS, "unknown")
    assert rows(evslomo.open(path)) == rows(EVENTS)
    corner = EVENTS[(EVENTS.x > 200) & (EVENTS.y > 150)]
    write_aedat2(path, corner, "unknown")
    with pytest.raises(InputError, match=r"--event-size, such as .*240x180 or 346x260"):
        evslomo.open(path)
    assert rows(evslomo.open(path, event_size="346x260")) == rows(corner)
    write_aedat2(path, np.c_[np.random.default_rng(0).integers(2**31, size=500), EVENTS.t], "x")
    with pytest.raises(InputError, match="not those of a DAVIS"):
        evslomo.open(path)


def test_davis_frames_among_events_imu_and_edges(path):
    y, x = np.indices((HEIGHT, WIDTH)).reshape(2, -1)
    pixel, ramp = 1 << 31 | y << 22 | x << 12, np.arange(len(x)) // 100
    parts = [davis_words(EVENTS), [(1 << 31 | 3 << 10, 5), (1 << 10 | 3, 6), (1 << 10 | 2, 7)]]
    for n, start_us in enumerate([10_000, 50_000, 90_000]):
        parts += [np.c_[pixel | 1000, start_us + ramp]]
        parts += [np.c_[pixel | 1 << 10 | 1000 - (x + y + n), start_us + ramp[-1] + 2000 + ramp]]
    words = np.concatenate(parts)[:-5]
    write_aedat2(path, words[np.argsort(words[:, 1], kind="stable")])
    with pytest.warns(InputWarning, match="1 frames were left out"):
        recording = evslomo.open(path)
    assert rows(recording) == rows(EVENTS)
    assert edges(recording.triggers) == [[6, 1, 0], [7, 0, 0]]
    (frame,) = recording.frames.select([1])
    assert (frame.time_us, frame.exposure_us) == (50_000 + 899 + 1000, 2000)
    assert np.array_equal(frame.image >> 6, (x + y + 1).reshape(HEIGHT, WIDTH)[::-1])


def write_aedat4(path, images, compression="LZ4", corner=(0, 0)):
    dv = pytest.importorskip("dv_processing")
    kind = getattr(dv.CompressionType, compression)
    config = dv.io.MonoCameraWriter.DAVISConfig("DAVIS346", (WIDTH, HEIGHT), kind)
    config.addPoseStream()
    writer = dv.io.MonoCameraWriter(str(path), config)
    writer.setPackagingCount(1)
    for n, image in enumerate(images):
        store = dv.EventStore()
        for x, y, t, p in rows(EVENTS[n * 100 : n * 100 + 100]):
            store.push_back(t, x, y, p > 0)
        writer.writeEvents(store)
        writer.writeFrame(dv.Frame(20_000 * n + 1000, 4000, *corner, image, dv.FrameSource.SENSOR))
        writer.writeTrigger(dv.Trigger(20_000 * n + 1000, dv.TriggerType(1 + n % 2)))


def bars(count):
    return [np.full((HEIGHT, WIDTH, 3), (n, 100, 200), np.uint8) for n in range(count)]


@pytest.mark.parametrize("compression", ["NONE", "LZ4", "ZSTD"])
def test_aedat4_written_by_dv(tmp_path, compression, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 5000)
    write_aedat4(tmp_path / "a.aedat4", bars(5), compression)
    recording = evslomo.open(tmp_path / "a.aedat4")
    assert rows(recording) == rows(EVENTS)
    late = Span(70_000, 90_000)
    assert rows(Events.concatenate(recording.events.read(late))) == rows(EVENTS.during(late))
    assert edges(recording.triggers)[:2] == [[1000, 1, 0], [21_000, 0, 0]]
    (frame,) = recording.frames.select([3])
    assert (frame.time_us, frame.exposure_us) == (63_000, 4000)
    assert frame.image[0, 0].tolist() == [200, 100, 3]  # DV's images are BGR.
    assert rows(pickle.loads(pickle.dumps(recording))) == rows(EVENTS)


def test_aedat4_frames_of_a_region_get_the_events_of_that_region(tmp_path):
    write_aedat4(tmp_path / "a.aedat4", [np.zeros((150, 200), np.uint8)] * 5, corner=(100, 80))
    recording = evslomo.open(tmp_path / "a.aedat4")
    inside = [(x - 100, y - 80, t, p) for x, y, t, p in rows(EVENTS)]
    assert rows(recording) == [row for row in inside if 0 <= row[0] < 200 and 0 <= row[1] < 150]
    assert recording.events.size == recording.frames.size == (200, 150)
    assert recording.unread == ("the events outside the frames",)


def test_aedat4_from_jaer_is_upright_and_bright(tmp_path):
    image = np.zeros((HEIGHT, WIDTH), np.uint16)
    image[0] = 1023
    write_aedat4(tmp_path / "a.aedat4", [image] * 5)
    data = (tmp_path / "a.aedat4").read_bytes()
    data = data.replace(b"MonoCameraWriter</attr>", b"jAER</attr>".ljust(23))
    (tmp_path / "a.aedat4").write_bytes(data.replace(b'<node name="2"', b'<node name="j"'))
    recording = evslomo.open(tmp_path / "a.aedat4")
    assert rows(recording) == [(x, HEIGHT - 1 - y, t, p) for x, y, t, p in rows(EVENTS)]
    assert next(iter(recording.frames)).image[[0, -1], 0].tolist() == [0, 65535]


@pytest.fixture(scope="module")
def aedat4_bytes(path):
    write_aedat4(path.with_suffix(".aedat4"), bars(5))
    return path.with_suffix(".aedat4").read_bytes()


def test_aedat4_cut_at_two_thirds(path, aedat4_bytes):
    path.write_bytes(aedat4_bytes[: len(aedat4_bytes) * 2 // 3])
    with pytest.warns(InputWarning, match="cut off") as caught:
        recording = evslomo.open(path)
    found = rows(recording)
    assert 200 <= len(found) < 500 and found == rows(EVENTS)[: len(found)]
    assert f"ends at {found[-1][2]} µs" in str(caught[0].message)
    assert 2 <= len(list(recording.frames)) < 5


@given(share=st.floats(0, 0.999), junk=st.binary(min_size=1, max_size=4))
def test_damaged_aedat4_gives_valid_streams_or_an_error(path, aedat4_bytes, share, junk):
    place = int(share * len(aedat4_bytes))
    path.write_bytes(aedat4_bytes[:place] + junk + aedat4_bytes[place + len(junk) :])
    with warnings.catch_warnings(action="ignore"):
        try:
            recording = evslomo.open(path)
        except InputError as error:
            assert str(path) in str(error)
            return
    assert len(Events.concatenate(recording.events or [])) <= len(EVENTS)
    assert all(frame.image.shape == (HEIGHT, WIDTH, 3) for frame in recording.frames or [])


def test_aedat4_frames_of_16_bits(data):
    (frame,) = evslomo.open(data / "formats/frames_16bit.aedat4", bit_depth=10).frames
    assert frame.image.max() == 65535
    assert (frame.time_us, frame.exposure_us, frame.image.dtype) == (1000, 100, np.uint16)


def test_aedat4_frames_equal_the_exported_scene(data):
    ours = evslomo.open(data / "formats/davis346_road.aedat4").frames
    for a, b in zip(ours, evslomo.open(data / "scenes/real/road").frames, strict=True):
        assert a.time_us == b.time_us and np.array_equal(a.image, b.image)


def test_aedat4_agrees_with_the_aedat_package(data):
    aedat = pytest.importorskip("aedat")
    path = data / "formats/davis346_flicker.aedat4"
    recording, packets = evslomo.open(path), list(aedat.Decoder(path))
    theirs = [packet["frame"] for packet in packets if "frame" in packet]
    for frame, other in zip(recording.frames, theirs, strict=True):
        assert frame.exposure_us == other["exposure_end_t"] - other["exposure_begin_t"]
        assert np.array_equal(frame.image, other["pixels"])
    edges_us = np.concatenate([p["triggers"]["t"] for p in packets if "triggers" in p])
    assert recording.triggers.t.tolist() == sorted(edges_us)
