"""Writers of event files, built from each format's specification or with its usual library."""

import struct
from pathlib import Path

import h5py
import numpy as np

from evslomo.core import Events
from evslomo.io.output import write_frames

WIDTH, HEIGHT = 346, 260


def some_events(count=500, start_us=1000, span_us=100_000, size=(WIDTH, HEIGHT), seed=0):
    """Random events that reach all four edges."""
    rng = np.random.default_rng(seed)
    x, y = (rng.integers(side, size=count, dtype=np.uint16) for side in size)
    x[:2], y[:2] = (0, size[0] - 1), (0, size[1] - 1)
    t = np.sort(rng.integers(start_us, start_us + span_us, count))
    return Events(x, y, t, rng.choice(np.int8([-1, 1]), count))


def rows(events):
    """Events, or a recording's, as lists of x, y, t, p."""
    events = events if isinstance(events, Events) else Events.concatenate(events.events)
    return list(zip(*(getattr(events, name).tolist() for name in "xytp"), strict=True))


def _wide(events):
    return *(c.astype(np.int64) for c in (events.x, events.y, events.t)), (events.p > 0) * 1


def _changes(values):
    return np.diff(values, prepend=-1) != 0


def _words(*pairs):
    """For each event in turn, those of its words whose condition holds."""
    words = np.stack([word for word, _ in pairs], axis=1)
    return words[np.stack([np.broadcast_to(when, len(words)) for _, when in pairs], axis=1)]


def evt3_words(events):
    x, y, t, on = _wide(events)
    return _words(
        (0x8000 | t >> 12 & 0xFFF, _changes(t >> 12)),
        (0x6000 | t & 0xFFF, _changes(t)),
        (y, _changes(y)),
        (0x2000 | on << 11 | x, True),
    ).astype("<u2")


def _evt2_pairs(x, y, t, on):
    high = 0x8 << 28 | t >> 6 & 0xFFFFFFF
    return (high, _changes(t >> 6)), (on << 28 | (t & 63) << 22 | x << 11 | y, True)


def raw_header(encoding, size=(WIDTH, HEIGHT)):
    return f"% format {encoding};height={size[1]};width={size[0]}\n% end\n".encode()


def write_evt3(path, events, size=(WIDTH, HEIGHT)):
    path.write_bytes(raw_header("EVT3", size) + evt3_words(events).tobytes())


def write_two_cameras(recording, folder=Path()):
    """A recording as phone.mp4 and events.raw."""
    frames, events = recording.frames, recording.events
    write_frames(frames, folder / "phone.mp4", fps=1e6 / frames.interval_us, overwrite=True)
    write_evt3(folder / "events.raw", Events.concatenate(events), events.size)


def write_evt2(path, events):
    words = _words(*_evt2_pairs(*_wide(events)))
    path.write_bytes(raw_header("EVT2") + words.astype("<u4").tobytes())


def write_evt21(path, events, legacy=False, header=None):
    x, y, t, on = _wide(events)
    high, event = _evt2_pairs(x & ~31, y, t, on)
    halves = [_words((0 * x, high[1]), (1 << (x & 31), True)), _words(high, event)]
    words = np.stack(halves[::-1] if legacy else halves, axis=1).astype("<u4")
    path.write_bytes((header or raw_header("EVT21")) + words.tobytes())


def write_dat(path, events):
    x, y, t, on = _wide(events)
    words = np.stack([t, on << 28 | y << 14 | x], axis=1).astype("<u4")
    header = f"% Version 2\n% Width {WIDTH}\n% Height {HEIGHT}\n".encode()
    path.write_bytes(header + b"\x0c\x08" + words.tobytes())


def davis_words(events):
    x, y, t, on = _wide(events)
    return np.stack([(HEIGHT - 1 - y) << 22 | (WIDTH - 1 - x) << 12 | on << 11, t], axis=1)


def write_aedat2(path, events, chip="eu.seebetter.ini.chips.davis.Davis346red"):
    words = davis_words(events) if isinstance(events, Events) else np.array(events)
    header = f"#!AER-DAT2.0\r\n# AEChip: {chip}\r\n".encode()
    path.write_bytes(header + words.astype(">u4").tobytes())


def write_text(path, events):
    x, y, t, on = (column.tolist() for column in _wide(events))
    lines = (f"{t / 1e6:.6f} {x} {y} {p}\n" for x, y, t, p in zip(x, y, t, on, strict=True))
    path.write_text(f"{WIDTH} {HEIGHT}\n" + "".join(lines))


def write_npz(path, events, save=np.savez):
    with path.open("wb") as file:
        save(file, **vars(events), width=WIDTH, height=HEIGHT)


def write_hdf5(path, events):
    with h5py.File(path, "w") as file:
        file.update(vars(events))
        file.attrs.update(width=WIDTH, height=HEIGHT)


def ros1_message(time_us, size, body):
    stamp = divmod(time_us * 1000, 10**9)
    return struct.pack("<IIII3sII", 0, *stamp, 3, b"cam", size[1], size[0]) + body


def event_array(events, size=(WIDTH, HEIGHT)):
    packed = np.empty(len(events), "<u2,<u2,<u4,<u4,u1")
    columns = events.x, events.y, *np.divmod(events.t * 1000, 10**9), events.p > 0
    for name, column in zip(packed.dtype.names, columns, strict=True):
        packed[name] = column
    body = struct.pack("<I", len(events)) + packed.tobytes()
    return ros1_message(int(events.t[0]), size, body)


def write_bag(path, messages, compression=None, step_us=1):
    """A ROS 1 bag of (topic, type, bytes), written by `rosbags`."""
    from rosbags.rosbag1 import Writer

    path.unlink(missing_ok=True)
    writer, connections = Writer(path), {}
    if compression:
        writer.set_compression(Writer.CompressionFormat[compression])
        writer.chunk_threshold = 1000
    with writer:
        for n, (topic, kind, data) in enumerate(messages):
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, msgdef="x", md5sum="0")
            writer.write(connections[topic], n * step_us * 1000, data)


def write_ros2(path, messages, storage):
    """A ROS 2 bag of (topic, type, ROS 1 bytes), by `rosbags`. Three arrive at a time."""
    from rosbags import rosbag2, typesys

    store = typesys.get_typestore(typesys.Stores.LATEST)
    event = "uint16 x\nuint16 y\nbuiltin_interfaces/Time ts\nbool polarity"
    store.register(typesys.get_types_from_msg(event, "dvs_msgs/msg/Event"))
    fields = "std_msgs/Header header\nuint32 height\nuint32 width\nEvent[] events"
    store.register(typesys.get_types_from_msg(fields, "dvs_msgs/msg/EventArray"))
    with rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage]) as writer:
        kinds = {topic: kind for topic, kind, _ in messages}
        topics = {t: writer.add_connection(t, kind, typestore=store) for t, kind in kinds.items()}
        for n, (topic, kind, data) in enumerate(messages):
            writer.write(topics[topic], 1 + n // 3, store.ros1_to_cdr(data, kind))


def write_ros1(path, events, compression=None, per_message=50):
    parts = (events[n : n + per_message] for n in range(0, len(events), per_message))
    messages = (("/dvs/events", "dvs_msgs/msg/EventArray", event_array(part)) for part in parts)
    write_bag(path, messages, compression)


WRITERS = {
    "evt2": write_evt2,
    "evt21": write_evt21,
    "evt21-legacy": lambda path, events: write_evt21(path, events, legacy=True),
    "evt3": write_evt3,
    "dat": write_dat,
    "aedat2": write_aedat2,
    "text": write_text,
    "npz": write_npz,
    "npz-compressed": lambda path, events: write_npz(path, events, np.savez_compressed),
    "hdf5": write_hdf5,
    "ros1": write_ros1,
    "ros1-bz2": lambda path, events: write_ros1(path, events, "BZ2"),
    "ros1-lz4": lambda path, events: write_ros1(path, events, "LZ4"),
}
