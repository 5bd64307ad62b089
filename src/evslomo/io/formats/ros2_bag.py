"""The containers of ROS 2 bags, SQLite and MCAP, through the `rosbags` package."""

from collections.abc import Container, Iterator
from dataclasses import dataclass
from pathlib import Path

from evslomo.core import require
from evslomo.io.blocks import Damaged
from evslomo.io.formats.ros_messages import Message


@dataclass(frozen=True)
class Ros2Bag:
    """A message's cursor is its time of arrival and how many of its topic came at that time."""

    path: Path

    def messages(
        self, topics: Container[str] | None, cursor: tuple[int, int] | None
    ) -> Iterator[Message]:
        rosbag2 = require("rosbags.rosbag2", "Reading a ROS 2 bag")
        latest: dict[str, tuple[int, int]] = {}
        try:
            with rosbag2.Reader(self.path) as reader:
                wanted = [c for c in reader.connections if topics is None or c.topic in topics]
                for source, time_ns, data in reader.messages(wanted, cursor and cursor[0]):
                    before_ns, count = latest.get(source.topic, (None, 0))
                    here = latest[source.topic] = (
                        time_ns,
                        count + 1 if time_ns == before_ns else 0,
                    )
                    if cursor is None or here >= cursor:
                        kind = source.msgtype.replace("/msg/", "/")
                        yield Message(here, source.topic, kind, bytes(data), cdr=True)
        except Exception as error:  # Each storage and compression library has errors of its own.
            raise Damaged(str(error).rstrip(".") or "its storage is cut off") from error
