"""ROS 1 and ROS 2 bags: one topic of events and one of images."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evslomo.core import ALL_TIME, DamagedInput, FrameStream, InputError, Recording, warn
from evslomo.io.formats.blocks import Damaged, index_events, report_damage
from evslomo.io.formats.ros import events as ros_events
from evslomo.io.formats.ros import messages as ros_messages
from evslomo.io.formats.ros.messages import Bag, Cursor, Fields, Message
from evslomo.io.formats.ros.ros1_bag import MAGIC, Ros1Bag
from evslomo.io.formats.ros.ros2_bag import Ros2Bag, SqliteBag
from evslomo.io.formats.stamps import Stamp, stamped_frames
from evslomo.io.hints import Hints
from evslomo.io.images import describe, read_alike

_UNIX_US = 10**15  # The year 2001.


class _Picture(NamedTuple):
    cursor: Cursor
    arrival_us: int
    stamp: Stamp


@dataclass
class _Topics:
    """What one pass finds: each topic's first message, all images, and any damage."""

    firsts: dict[str, Message] = field(default_factory=dict)
    of_events: list[str] = field(default_factory=list)
    pictures: dict[str, list[_Picture]] = field(default_factory=lambda: defaultdict(list))
    damage: Damaged | None = None


def read(path: Path, hints: Hints) -> Recording:
    bag = _container(path)
    topics = _list_topics(bag)
    of_events, of_frames = hints.choose_streams(
        path, sorted(topics.of_events), sorted(topics.pictures)
    )
    unread = [m for name, m in topics.firsts.items() if name not in (of_events, of_frames)]
    if not (of_events or of_frames or topics.damage):
        held = ", ".join(f"{m.topic} ({m.kind})" for m in islice(unread, 8))
        raise InputError(
            f"{path} has no topic of events or images, only: {held or 'nothing'}.",
            "Record EventArray, EventPacket, Image or CompressedImage messages.",
        )
    for missing, word in (
        (not of_events, "Event"),
        (not of_frames and hints.wants_frames, "Image"),
    ):
        if missing and (odd := [f"{m.topic} ({m.kind})" for m in unread if word in m.kind]):
            warn(f"{path}: {', '.join(odd)} was left out, as its type or encoding is not read.")

    recording, lead_us = Recording(path.name), 0
    pictures = topics.pictures[of_frames] if of_frames else []
    if of_events and hints.wants_events:
        first = topics.firsts[of_events]
        size = Fields(first).size()
        recording = index_events(path, *ros_events.decoder(bag, first), size, hints)
        lead_us = ros_events.clock_lead_us(bag, first) if pictures else 0
    elif topics.damage:
        report_damage(path, topics.damage, pictures[-1].stamp.time_us if pictures else None)
    frames = _frames(bag, of_frames, pictures, lead_us) if of_frames else None
    return replace(recording, frames=frames, unread=tuple(m.topic for m in unread))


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


def _list_topics(bag: Bag) -> _Topics:
    topics = _Topics()
    try:
        for message in bag.messages(None, None):
            if message.topic not in topics.firsts and ros_messages.holds_events(message):
                topics.of_events.append(message.topic)
            topics.firsts.setdefault(message.topic, message)
            if kind := ros_messages.image_kind(message):
                stamp = Stamp(Fields(message).time_us, 0, kind)
                picture = _Picture(message.cursor, message.arrival_us, stamp)
                topics.pictures[message.topic].append(picture)
    except Damaged as damage:
        topics.damage = damage
    return topics


def _frames(bag: Bag, topic: str, pictures: list[_Picture], lead_us: int) -> FrameStream | None:
    """`lead_us` is how far ROS time is ahead of the events' clock."""
    times_us = [picture.stamp.time_us for picture in pictures]
    if len(pictures) > 1 and len(set(times_us)) == 1:
        warn(
            f"{bag.path}: the images of {topic} have no stamps of their own. They were timed by "
            "their arrival in the bag, which is later and less even than their exposure."
        )
        times_us = [picture.arrival_us for picture in pictures]
    elif max(times_us) > _UNIX_US:  # Some drivers leave the first stamps unset.
        times_us = [time_us or ALL_TIME.end_us for time_us in times_us]
    timed = zip(pictures, times_us, strict=True)
    stamps = [picture.stamp._replace(time_us=time_us - lead_us) for picture, time_us in timed]
    read = partial(_read_images, bag, topic, [picture.cursor for picture in pictures])
    if not (frames := stamped_frames(bag.path, stamps, read)):
        return None
    # The size of a compressed image shows only when it is decoded.
    names = [f"Image {n + 1} of {topic} in {bag.path}" for n in range(len(frames))]
    return replace(
        frames, read=partial(read_alike, names, describe(next(frames.read([0]))), frames.read)
    )


def _read_images(
    bag: Bag, topic: str, cursors: Sequence[Cursor], indices: Sequence[int]
) -> Iterator[np.ndarray]:
    """Reads on from the last image where it can, and seeks otherwise."""
    messages: Iterator[Message] = iter(())
    for before, n in pairwise([-2, *indices]):
        message = next(messages, None) if n == before + 1 else None
        if message is None or message.cursor != cursors[n]:
            message = next(messages := bag.messages([topic], cursors[n]), None)
        if message is None:
            raise DamagedInput(f"{bag.path} changed while in use.", "Copy it again.")
        yield ros_messages.image(message)
