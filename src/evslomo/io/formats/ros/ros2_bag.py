"""The containers of ROS 2 bags: SQLite and MCAP."""

import sqlite3
from collections.abc import Container, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from evslomo.core import require
from evslomo.io.formats.blocks import Damaged
from evslomo.io.formats.ros.messages import Cursor, Message


@dataclass(frozen=True)
class SqliteBag:
    """One uncompressed .db3 file, read row by row so that a cut one gives its good part.

    A message's cursor is its row.
    """

    path: Path

    def messages(self, topics: Container[str] | None, cursor: Cursor | None) -> Iterator[Message]:
        # Opened so that nothing is written beside the file, unless a log there must be replayed.
        mode = "mode=ro" if Path(f"{self.path}-wal").exists() else "immutable=1"
        uri = f"{self.path.absolute().as_uri()}?{mode}"
        try:
            with closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as database:
                database.execute("PRAGMA writable_schema = ON")  # Accepts a file that ends early.
                listed = database.execute("SELECT id, name, type FROM topics")
                wanted = {
                    n: (name, kind) for n, name, kind in listed if topics is None or name in topics
                }
                query = f"""SELECT id, topic_id, CAST(timestamp AS INTEGER), CAST(data AS BLOB)
                    FROM messages
                    WHERE id >= ? AND topic_id IN ({",".join("?" * len(wanted))}) ORDER BY id"""
                for row, topic, time_ns, data in database.execute(
                    query, [cursor[0] if cursor else 0, *wanted]
                ):
                    yield _message((row, 0), *wanted[topic], time_ns or 0, data or b"")
        except (sqlite3.Error, UnicodeError) as error:
            raise Damaged(str(error)) from error


@dataclass(frozen=True)
class Ros2Bag:
    """Any other bag, through the `rosbags` package: MCAP, split or compressed.

    A message's cursor is its time of arrival and how many of its topic came at that time.
    """

    path: Path

    def messages(self, topics: Container[str] | None, cursor: Cursor | None) -> Iterator[Message]:
        rosbag2 = require("rosbags.rosbag2", "Reading a ROS 2 bag")
        # Early versions of rosbags skip a chunk that ends just at the start.
        start_ns = max(cursor[0] - 1, 0) if cursor else None
        latest: dict[str, Cursor] = {}
        try:
            with rosbag2.Reader(self.path) as reader:
                wanted = [c for c in reader.connections if topics is None or c.topic in topics]
                for source, time_ns, data in reader.messages(wanted, start_ns):
                    before_ns, count = latest.get(source.topic, (None, 0))
                    here = latest[source.topic] = (
                        time_ns,
                        count + 1 if time_ns == before_ns else 0,
                    )
                    if cursor is None or here >= cursor:
                        yield _message(here, source.topic, source.msgtype, time_ns, bytes(data))
        except Exception as error:  # Each storage and compression library has errors of its own.
            raise Damaged(str(error).rstrip(".") or "its storage is cut off") from error


def _message(cursor: Cursor, topic: str, kind: str, arrival_ns: int, data: bytes) -> Message:
    kind = str(kind).replace("/msg/", "/")
    return Message(cursor, str(topic), kind, arrival_ns // 1000, data, cdr=True)
