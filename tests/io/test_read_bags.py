"""ROS 1 and ROS 2 bags."""

import pickle
import struct
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from event_files import (
    HEIGHT,
    WIDTH,
    event_array,
    evt3_words,
    ros1_message,
    rows,
    some_events,
    write_bag,
    write_ros2,
)

import evslomo
from evslomo.core import Events, InputError, InputWarning, Span

EVENTS = some_events()
pytestmark = pytest.mark.filterwarnings("error::evslomo.core.InputWarning")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "recording.bag"


def text(value):
    return struct.pack("<I", len(value)) + value


def image_message(topic, time_us, encoding, row):
    """Two rows of two pixels, each row padded by two bytes."""
    body = text(encoding) + struct.pack("<BI", 0, len(row) + 2) + text((row + bytes(2)) * 2)
    return topic, "sensor_msgs/msg/Image", ros1_message(time_us, (2, 2), body)


def packet_message(number, time_us, encoding, data, base_ns=0):
    body = struct.pack("<QQ", number, base_ns) + text(encoding) + b"\0" + text(data)
    kind = "event_camera_msgs/msg/EventPacket"
    return "/events", kind, ros1_message(time_us, (WIDTH, HEIGHT), body)


def test_a_stereo_bag(path):
    messages = []
    for side, events, level in (("left", EVENTS, 1), ("right", EVENTS[:9], 2)):
        messages += [(f"/{side}/events", "dvs_msgs/msg/EventArray", event_array(events))]
        row = bytes([level, 5, 9] * 2)
        messages += [image_message(f"/{side}/image", t, b"bgr8", row) for t in (2000, 42_000)]
    write_bag(path, messages)
    with pytest.warns(InputWarning, match="--camera can choose /right"):
        assert rows(evslomo.open(path)) == rows(EVENTS)
    right = evslomo.open(path, camera="right")
    assert rows(right) == rows(EVENTS[:9])
    assert [(f.time_us, f.image[1, 1].tolist()) for f in right.frames] == [
        (2000, [9, 5, 2]),
        (42_000, [9, 5, 2]),
    ]
    with pytest.raises(InputError, match="/left/events, /right/events"):
        evslomo.open(path, camera="middle")


def test_packets_share_decoder_state_and_frames_join_the_sensor_clock(path):
    ros_us, data = 1_700_000_000_000_000, evt3_words(EVENTS).tobytes()
    parts = [data[n : n + 202] for n in range(0, len(data), 202)]
    delays = [int(EVENTS.t[0])] + [200_000] * (len(parts) - 1)
    messages = [packet_message(n, ros_us + delays[n], b"evt3", p) for n, p in enumerate(parts)]
    messages += [image_message("/image", ros_us + 5000, b"mono16", b"\x01\x02\x03\xf4")]
    write_bag(path, messages)
    recording = evslomo.open(path)
    assert rows(recording) == rows(EVENTS)
    (frame,) = recording.frames
    assert (frame.time_us, frame.image[0].tolist()) == (5000, [0x0201, 0xF403])
    write_bag(path, messages[:3] + messages[5:])
    with pytest.warns(InputWarning, match="2 packets were lost"):
        evslomo.open(path)


def test_mono_packets_and_unknown_encodings(path):
    event = struct.pack("<IHH", 7000, 3, 0x8004)
    write_bag(path, [packet_message(0, 0, b"mono", event, base_ns=1_700_000_000_000_001_000)])
    assert rows(evslomo.open(path)) == [(3, 4, 1_700_000_000_000_008, 1)]
    write_bag(path, [packet_message(0, 0, b"evt4", event)])
    with pytest.raises(InputError, match="evt4"):
        evslomo.open(path)


@pytest.mark.parametrize("storage", ["SQLITE3", "MCAP"])
def test_ros2_bag_serialised_by_rosbags(tmp_path, storage, monkeypatch):
    monkeypatch.setattr("evslomo.io.formats.blocks.BLOCK_BYTES", 1000)
    arrays = (event_array(EVENTS[n : n + 50]) for n in range(0, 500, 50))
    messages = [("/events", "dvs_msgs/msg/EventArray", array) for array in arrays]
    messages += [image_message("/image", 9000 * n, b"mono8", bytes([n, 7])) for n in range(3)]
    write_ros2(tmp_path / "bag", messages, storage)

    recording = evslomo.open(tmp_path / "bag")
    assert rows(recording) == rows(EVENTS)
    late = Span(85_000, 200_000)
    assert rows(Events.concatenate(recording.events.read(late))) == rows(EVENTS.during(late))
    assert [frame.image[1].tolist() for frame in recording.frames.select([0, 2])] == [
        [0, 7],
        [2, 7],
    ]
    if storage == "MCAP":
        monkeypatch.setitem(sys.modules, "rosbags.rosbag2", None)
        with pytest.raises(InputError, match="pip install rosbags"):
            evslomo.open(tmp_path / "bag")


def test_a_cut_ros2_bag_gives_its_good_part(data, tmp_path):
    (whole,) = (data / "formats/ros2_evt3_triggers").glob("*.db3")
    (tmp_path / "cut.db3").write_bytes(whole.read_bytes()[: whole.stat().st_size * 2 // 3])
    with pytest.warns(InputWarning, match="good part"):
        found = rows(evslomo.open(tmp_path))
    assert len(found) > 40_000 and found == rows(evslomo.open(whole))[: len(found)]
    assert [entry.name for entry in tmp_path.iterdir()] == ["cut.db3"]


def test_libcaer_packets(path):
    base_us = 1_700_000_000_000_000
    plain = struct.pack("<IiIi", 3 << 17 | 4 << 2 | 3, 2**31 - 1, 5 << 17 | 6 << 2 | 1, 2)
    write_bag(path, [packet_message(0, 0, b"libcaer", plain, base_us * 1000)])
    wrap_us = base_us + 2**31
    assert rows(evslomo.open(path)) == [(3, 4, wrap_us - 1, 1), (5, 6, wrap_us + 2, -1)]

    words = struct.pack("<7H", 0x2007, 0x3809, 0x0001, 0x1005, 0x4010, 0x5081, 0x5002)
    write_bag(path, [packet_message(0, 0, b"libcaer_cmp", words, base_us * 1000)])
    column = [(7, y, base_us + 4096 + 5, -1) for y in (16, 23, 25)]
    assert rows(evslomo.open(path)) == [(7, 9, base_us, 1), *column]


def test_libcaer_bags_from_cameras(data):
    a, b = (
        Events.concatenate(evslomo.open(data / f"formats/ros2_libcaer_{n}").events) for n in "ab"
    )
    assert (np.sum(a.p > 0), np.sum(a.p < 0), a.t[0]) == (211_043, 360_223, 1744227144732712)
    assert (np.sum(b.p > 0), b.t[0]) == (181_908, 1702309120762236)
    assert (b.x.sum(), b.y.sum()) == (111_651_612, 82_801_007)


def compressed_message(time_us, image):
    header = ros1_message(time_us, (0, 0), b"")[:-8]
    body = text(b"rgb8; png compressed bgr8") + text(cv2.imencode(".png", image)[1].tobytes())
    return "/image/compressed", "sensor_msgs/msg/CompressedImage", header + body


def test_compressed_images_beside_the_dv_drivers_events(path):
    images = [np.full((4, 6, 3), (n, 100, 200), np.uint8) for n in range(2)]
    messages = [compressed_message(1000 + 40_000 * n, image) for n, image in enumerate(images)]
    messages += [("/events", "dv_ros2_msgs/msg/EventArray", event_array(EVENTS))]
    write_bag(path, [*messages, ("/imu", "sensor_msgs/msg/Imu", bytes(40))])
    recording = pickle.loads(pickle.dumps(evslomo.open(path)))
    assert [(f.time_us, f.image[0, 0].tolist()) for f in recording.frames] == [
        (1000, [200, 100, 0]),
        (41_000, [200, 100, 1]),
    ]
    assert (rows(recording), recording.unread) == (rows(EVENTS), ("/imu",))

    write_bag(path, [*messages[:2], ("/events", "new_msgs/msg/EventList", bytes(40))])
    with pytest.warns(InputWarning, match=r"/events \(new_msgs/EventList\) was left out"):
        evslomo.open(path)


def test_images_without_stamps_are_timed_by_their_arrival(path):
    write_bag(path, [image_message("/image", 0, b"mono8", b"ab")] * 3, step_us=40_000)
    with pytest.warns(InputWarning, match="timed by their arrival"):
        assert evslomo.open(path).frames.times_us.tolist() == [0, 40_000, 80_000]


def test_an_image_without_a_stamp_among_stamped_ones_is_left_out(path):
    stamps_us = [0, 1_700_000_000_000_000, 1_700_000_000_040_000]
    write_bag(path, [image_message("/image", us, b"mono8", b"ab") for us in stamps_us])
    with pytest.warns(InputWarning, match="1 of 3 frames were left out"):
        assert evslomo.open(path).frames.times_us.tolist() == stamps_us[1:]


def test_stray_timestamps_are_named_and_left_out(path):
    events = some_events(start_us=5_000_000)
    stray = np.isin(np.arange(500), [100, 101, 400])
    mistimed = replace(events, t=events.t - 999_000 * stray)
    write_bag(path, [("/events", "dvs_msgs/msg/EventArray", event_array(mistimed))])
    with pytest.warns(InputWarning, match="3 events have stray timestamps"):
        assert rows(evslomo.open(path)) == rows(events[~stray])
