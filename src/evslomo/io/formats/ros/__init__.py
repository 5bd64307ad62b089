"""ROS 1 and ROS 2 bags: one topic of events and one of images."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from evslomo.core import InputError, Recording, warn
from evslomo.io.formats import evt
from evslomo.io.formats.binary import PIECE_BYTES
from evslomo.io.formats.blocks import Block, Blocks, Damaged, Decoder, index_events, report_damage
from evslomo.io.formats.ros import messages as ros_messages
from evslomo.io.formats.ros.messages import EVENT_ARRAYS, EVENT_PACKETS, IMAGES, Fields, Message
from evslomo.io.formats.ros.ros1_bag import MAGIC, Ros1Bag
from evslomo.io.formats.ros.ros2_bag import Ros2Bag, SqliteBag
from evslomo.io.formats.stamps import Stamp, stamped_frames
from evslomo.io.hints import Hints
from evslomo.io.images import describe
from evslomo.io.tables.columns import as_events

Bag = Ros1Bag | Ros2Bag | SqliteBag
Part = TypeVar("Part")
_MONO_EVENT = np.dtype([("ns", "<u4"), ("x", "<u2"), ("y_and_p", "<u2")])


def read(path: Path, hints: Hints) -> Recording:
    bag = _container(path)
    firsts, pictures, damage = _list_topics(bag)
    topic, nearest = _choose(path, firsts, list(pictures), hints)
    cursors, stamps = zip(*pictures[nearest[0]], strict=True) if nearest else ((), ())

    recording = Recording(path.name)
    if topic and hints.wants_events:
        size = Fields(firsts[topic]).size
        decode, start = _decoder(bag, firsts[topic])
        recording = index_events(path, decode, start, size if min(size) else None, hints)
        if stamps and start is not None:
            lead_us = _lead_us(bag, firsts[topic])
            stamps = tuple(stamp._replace(time_us=stamp.time_us - lead_us) for stamp in stamps)
    elif damage:
        report_damage(path, damage, stamps[-1].time_us if stamps else None)
    elif not topic and not stamps:
        held = ", ".join(f"{name} ({m.kind})" for name, m in islice(firsts.items(), 8))
        raise InputError(
            f"{path} has no topic of events or raw images, only: {held or 'nothing'}.",
            "Record EventArray, EventPacket or sensor_msgs/Image messages.",
        )

    def images(indices: Sequence[int]) -> Iterator[np.ndarray]:
        messages: Iterator[Message] = iter(())
        for before, n in pairwise([-2, *indices]):
            message = next(messages, None) if n == before + 1 else None
            if message is None or message.cursor != cursors[n]:
                message = next(messages := bag.messages(nearest, cursors[n]))
            yield ros_messages.image(message)

    return replace(recording, frames=stamped_frames(path, stamps, images))


def _choose(
    path: Path, firsts: dict[str, Message], pictures: list[str], hints: Hints
) -> tuple[str | None, list[str]]:
    """The topic of events, and the topic of images, if any, whose name is most like it."""
    cameras = sorted(name for name, m in firsts.items() if m.kind in EVENT_ARRAYS | EVENT_PACKETS)
    named = [name for name in pictures if hints.camera and hints.camera in name]
    if named and not any(str(hints.camera) in name for name in cameras):
        hints = replace(hints, camera=None)  # It names the frames' topic alone.
    topic = hints.choose_camera(cameras, path)
    parts = set((topic or "").split("/"))
    ranked = sorted(named or pictures, key=lambda name: (-len(parts & set(name.split("/"))), name))
    if len(ranked) > 1:
        warn(f"{path}: frames are from {ranked[0]}; --camera can choose {', '.join(ranked[1:])}.")
    return topic, ranked[:1]


def _container(path: Path) -> Bag:
    if path.is_dir():
        parts, notes = [*path.glob("*.db3"), *path.glob("*.mcap")], path / "metadata.yaml"
        if len(parts) != 1 or (notes.is_file() and b"zstd" in notes.read_bytes().lower()):
            return Ros2Bag(path)
        path = parts[0]
    with path.open("rb") as file:
        start = file.read(len(MAGIC))
    if start == MAGIC:
        return Ros1Bag(path)
    return SqliteBag(path) if start.startswith(b"SQLite") else Ros2Bag(path)


def _list_topics(
    bag: Bag,
) -> tuple[dict[str, Message], dict[str, list[tuple[Any, Stamp]]], Damaged | None]:
    """Each topic's first message, the cursor and stamp of each image, and any damage."""
    firsts: dict[str, Message] = {}
    pictures, unreadable, damage = defaultdict(list), set(), None
    try:
        for message in bag.messages(None, None):
            if message.topic not in firsts and message.kind in EVENT_PACKETS:
                ros_messages.packet(message)
            elif message.topic not in firsts and message.kind in EVENT_ARRAYS:
                Fields(message)
            firsts.setdefault(message.topic, message)
            if message.kind in IMAGES and ros_messages.image_encoding(message):
                stamp = Stamp(Fields(message).time_us, 0, describe(ros_messages.image(message)))
                pictures[message.topic].append((message.cursor, stamp))
            elif message.kind.endswith("Image"):
                unreadable.add(message.topic)
    except Damaged as error:
        damage = error
    if unreadable:
        warn(
            f"{bag.path}: the images of {', '.join(sorted(unreadable))} were left out, as they "
            "are not raw grey, RGB or Bayer."
        )
    return firsts, pictures, damage


def _batches(
    bag: Bag, topic: str, cursor: Any, parse: Callable[[Message], Part]
) -> Iterator[tuple[Any, list[Part]]]:
    """Parsed messages, enough at a time to be decoded quickly, with the cursor of the first."""
    parts: list[Part] = []
    length, damage = 0, None
    try:
        for message in bag.messages([topic], cursor):
            cursor = cursor if parts else message.cursor
            parts.append(parse(message))
            length += len(message.data)
            if length >= PIECE_BYTES:
                yield cursor, parts
                parts, length = [], 0
    except Damaged as error:
        damage = error
    if parts:
        yield cursor, parts
    if damage:
        raise damage


def _decoder(bag: Bag, first: Message) -> tuple[Decoder, Any]:
    """The decoder for the topic of this message, and its first cursor.

    That cursor is None unless the events are EVT words, which keep the sensor's own clock.
    """
    topic = first.topic

    def arrays(start: Any) -> Blocks:
        for cursor, parts in _batches(bag, topic, start, ros_messages.event_rows):
            rows = np.frombuffer(
                b"".join(part.view(np.uint8).data for part in parts), parts[0].dtype
            )
            t = rows["s"] * np.int64(10**6) + (rows["ns"] + 500) // 1000
            yield Block(cursor, as_events((rows["x"], rows["y"], t, rows["p"]), "us"))

    def mono(start: Any) -> Blocks:
        for cursor, packets in _batches(bag, topic, start, ros_messages.packet):
            parts = [np.frombuffer(p.data, _MONO_EVENT, len(p.data) // 8) for p in packets]
            bases = np.array([p.time_base_ns for p in packets], np.uint64)
            rows = np.concatenate(parts)
            t, y = np.repeat(bases, list(map(len, parts))) + rows["ns"], rows["y_and_p"]
            yield Block(cursor, as_events((rows["x"], y & 0x7FFF, t, y >> 15), "ns"))

    def words(start: tuple[Any, evt.State]) -> Blocks:
        numbers: list[int] = []

        def pieces() -> Iterator[tuple[Any, bytes]]:
            for cursor, packets in _batches(bag, topic, start[0], ros_messages.packet):
                numbers[:] = numbers[-1:] + [packet.number for packet in packets]
                yield cursor, b"".join(packet.data for packet in packets)

        for block in evt.decode_pieces(encoding, pieces(), start[1]):
            lost = sum(max(after - before - 1, 0) for before, after in pairwise(numbers))
            when = f" before {block.events.t[-1]} µs" if len(block.events) else ""
            yield block._replace(note=f"{lost} packets were lost{when}") if lost else block

    if first.kind in EVENT_ARRAYS:
        return arrays, None
    encoding = ros_messages.packet(first).encoding
    if encoding == "mono":
        return mono, None
    if encoding not in evt.WORD_BYTES:
        raise InputError(
            f"{bag.path} has events encoded as {encoding!r}, not as evt3, evt2 or mono.",
            "Republish them as dvs_msgs/EventArray with event_camera_tools.",
        )
    return words, (None, evt.State())


def _lead_us(bag: Bag, first: Message) -> int:
    """How far ROS time is ahead of the sensor's clock, by the least delayed early packet."""
    state, leads = evt.State(), []
    with suppress(Damaged):
        for packet in map(ros_messages.packet, islice(bag.messages([first.topic], None), 200)):
            block, state, _ = evt.decode(
                ros_messages.packet(first).encoding, bytes(packet.data), state
            )
            leads += [packet.stamp_us - int(time_us) for time_us in block.events.t[:1]]
    return min(leads, default=0)
