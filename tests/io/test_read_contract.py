"""What holds for every reader of events."""

import pickle
import subprocess
import sys
import tracemalloc
import warnings
from contextlib import suppress

import numpy as np
import pytest
from event_files import HEIGHT, WIDTH, WRITERS, rows, some_events
from hypothesis import given
from hypothesis import strategies as st

import evslomo
from evslomo.core import Events, InputError, InputWarning, Span
from evslomo.io.formats import binary, blocks, npz, text
from evslomo.io.formats.hdf5 import events as hdf5

EVENTS = some_events(300, start_us=16_700_000, span_us=200_000)
WHOLE_FILE_FORMATS = ("npz", "npz-compressed", "hdf5")
pytestmark = pytest.mark.filterwarnings("error::evslomo.core.InputWarning")


@pytest.fixture(scope="module", params=WRITERS)
def path(request, tmp_path_factory):
    """Named without a suffix, so that only its content tells the format."""
    path = tmp_path_factory.mktemp("events") / request.param
    WRITERS[request.param](path, EVENTS)
    return path


def read_altered(path, data):
    """The events of a file with these bytes, or None if it is refused; and any warnings."""
    altered = path.with_name("altered")
    altered.write_bytes(data)
    with warnings.catch_warnings(record=True) as caught, suppress(InputError):
        warnings.simplefilter("always")
        recording = evslomo.open(altered)
        assert all(w.category is InputWarning for w in caught)
        return recording, Events.concatenate(recording.events or []), caught
    return None


def test_gives_the_events_that_were_written(path):
    recording = evslomo.open(path)
    assert recording.events.size == (WIDTH, HEIGHT)
    assert rows(recording) == rows(EVENTS)
    events = next(iter(recording.events))
    assert [getattr(events, name).dtype for name in "xytp"] == ["u2", "u2", "i8", "i1"]


@given(words=st.integers(4, 200), start=st.integers(-1000, 200_000), length=st.integers(0, 200_000))
def test_any_span_under_any_chunking(path, words, start, length):
    span = Span(16_700_000 + start, 16_700_000 + start + length)
    with pytest.MonkeyPatch.context() as patch:
        for module in (binary, blocks, text):
            patch.setattr(module, "BLOCK_BYTES", 8 * words)
        for module in (npz, hdf5):
            patch.setattr(module, "BLOCK_EVENTS", 4 * words)
        found = Events.concatenate(evslomo.open(path).events.read(span))
    assert rows(found) == [row for row in rows(EVENTS) if span.start_us <= row[2] < span.end_us]


@given(share=st.floats(0, 1))
def test_a_cut_file_gives_a_good_prefix_or_an_error(path, share):
    data = path.read_bytes()
    if result := read_altered(path, data[: int(share * len(data))]):
        assert rows(result[1]) == rows(EVENTS)[: len(result[1])]


def test_a_file_cut_at_two_thirds_says_where_it_ends(path):
    data = path.read_bytes()
    start = 4096 if path.name.startswith("ros1") else 0  # A bag's header is padded to this.
    cut = start + (len(data) - start) * 2 // 3
    cut = data.index(b"\n", cut) + 5 if path.name == "text" else cut - (len(data) - cut + 1) % 2
    result = read_altered(path, data[:cut])
    if path.name in WHOLE_FILE_FORMATS:
        assert result is None
        return
    _, events, (warning,) = result
    assert 150 <= len(events) < 300
    assert f"ends at {events.t[-1]} µs" in str(warning.message)


@given(
    damage=st.lists(st.tuples(st.floats(0, 0.999), st.binary(min_size=1, max_size=8)), max_size=3)
)
def test_damage_gives_valid_events_or_an_error(path, damage):
    data = bytearray(path.read_bytes())
    for share, junk in damage:
        place = int(share**2 * len(data))  # Headers get more than their share.
        data[place : place + len(junk)] = junk
    tracemalloc.start()
    result = read_altered(path, data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    if result and len(events := result[1]):
        assert np.all(np.diff(events.t) >= 0)
        assert len(events.inside(result[0].events.size)) == len(events)


def test_a_stream_can_be_sent_to_another_process(path):
    assert rows(pickle.loads(pickle.dumps(evslomo.open(path)))) == rows(EVENTS)


@pytest.mark.parametrize("name", ["evt3", "dat", "npz"])
def test_memory_does_not_grow_with_length(tmp_path, name):
    peaks = []
    for count in (1000, 400_000, 1_200_000):
        WRITERS[name](tmp_path / name, some_events(count))
        tracemalloc.start()
        assert sum(map(len, evslomo.open(tmp_path / name).events)) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.1 * peaks[1]


def test_a_late_span_reads_only_its_own_blocks(tmp_path):
    events = some_events(400_000)
    WRITERS["evt3"](tmp_path / "a.raw", events)
    stream = evslomo.open(tmp_path / "a.raw").events
    with (tmp_path / "a.raw").open("r+b") as file:
        file.write(b"\x00\x90" * 300_000)
    span = Span(100_000, 100_100)
    assert rows(Events.concatenate(stream.read(span))) == rows(events.during(span))
    with pytest.raises(InputError, match="changed while in use"):
        list(stream)


def test_a_scene_opens_without_the_libraries_of_other_formats(tmp_path):
    WRITERS["npz"](tmp_path / "events.npz", EVENTS)
    code = (
        "import sys, evslomo; list(evslomo.open(sys.argv[1]).events);"
        "print(*{'av', 'h5py', 'lz4', 'tifffile', 'numba', 'rosbags', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path]).strip() == b""


# File, size, then events, ON events, first and last time, sums of x and y, frames and triggers.
SAMPLES = """
davis346_road.aedat4 346x260 78830 41257 1589163147368868 1589163149728813 14861513 15061593 59 236
davis346_flicker.aedat4 346x260 117667 72363 1633953690975950 1633953691105949 17676033 10498046 3 15
gen3_evt2.raw 640x480 521252 185861 913716224 913812095 128979953 216346680 0 0
imx636_evt3.raw 1280x720 1218618 553295 11200224 21968221 606868036 367486055 0 0
gen4.dat 1280x720 100000 48170 5856 203100 48777331 29224427 0 0
ros1_evt3.bag 640x480 343474 125183 7139845 9218023 116731888 80879209 0 4157
ros2_evt3_triggers 1280x720 82469 41439 14224870 15476187 42078718 31656267 0 2
slider_depth 240x180 50000 21147 3811 174156 5741863 5095686 5 0
"""  # noqa: E501


@pytest.mark.parametrize("line", SAMPLES.strip().splitlines(), ids=lambda line: line.split()[0])
def test_camera_written_samples(data, line):
    name, *expected = line.split()
    recording = evslomo.open(data / "formats" / name)
    e = Events.concatenate(recording.events)
    found = [recording.events.size, len(e), (e.p > 0).sum(), e.t[0], e.t[-1], e.x.sum(), e.y.sum()]
    found += [len(list(recording.frames or [])), len(recording.triggers)]
    assert list(map(str, found)) == expected
