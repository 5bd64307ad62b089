"""The container of ROS 1 bags.

Records are read in the order of the file. The index at its end is not used, so a bag whose
recording was cut off reads up to the cut.
"""

import bz2
import io
import struct
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import lz4.frame

from evslomo.core.limits import MAX_PIECE_BYTES
from evslomo.io.formats.blocks import Damaged
from evslomo.io.formats.ros.messages import Cursor, Message

MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _BAG_HEADER, _CHUNK, _CONNECTION = b"\x02", b"\x03", b"\x05", b"\x07"
_FAULTS = (EOFError, KeyError, OSError, RuntimeError, struct.error)


@dataclass(frozen=True)
class Ros1Bag:
    """A message's cursor is the offset of its record, and within it if that is compressed.

    `connections` fills with topics and types as the first pass meets them.
    """

    path: Path
    connections: dict[bytes, tuple[str, str]] = field(default_factory=dict)

    def messages(self, topics: Container[str] | None, cursor: Cursor | None) -> Iterator[Message]:
        offset, inner = cursor or (len(MAGIC), 0)
        end, index_offset = self.path.stat().st_size, 1
        with self.path.open("rb") as file:
            try:
                for offset, fields, length in _records(file, offset, end):  # noqa: B020
                    if fields[b"op"] == _BAG_HEADER:
                        index_offset = int.from_bytes(fields[b"index_pos"], "little")
                    if fields[b"op"] != _CHUNK:
                        yield from self._take(file, fields, length, topics, (offset, 0))
                        continue
                    chunk = _decompress(file.read(length), fields)
                    held = io.BytesIO(chunk)
                    for place, fields, length in _records(held, inner, len(chunk)):
                        yield from self._take(held, fields, length, topics, (offset, place))
                    inner = 0
            except _FAULTS as error:
                raise Damaged(f"there is no whole record after byte {offset:,}") from error
        if not 0 < index_offset <= end:
            raise Damaged("its recording was not closed")

    def _take(
        self,
        file: BinaryIO,
        fields: dict[bytes, bytes],
        length: int,
        topics: Container[str] | None,
        cursor: Cursor,
    ) -> Iterator[Message]:
        if fields[b"op"] == _CONNECTION:
            names = fields[b"topic"], _fields(file.read(length))[b"type"]
            topic, kind = (name.decode(errors="replace") for name in names)
            self.connections.setdefault(fields[b"conn"], (topic, kind))
        elif fields[b"op"] == _MESSAGE:
            topic, kind = self.connections[fields[b"conn"]]
            if topics is None or topic in topics:
                seconds, nanoseconds = struct.unpack("<II", fields[b"time"])
                arrival_us = seconds * 10**6 + nanoseconds // 1000
                yield Message(cursor, topic, kind, arrival_us, file.read(length), cdr=False)


def _records(
    file: BinaryIO, offset: int, end: int
) -> Iterator[tuple[int, dict[bytes, bytes], int]]:
    """Each record's offset, header and length of data, with the file at that data.

    An uncompressed chunk is only a header in front of more records, and is stepped into.
    """
    while offset < end:
        file.seek(offset)
        header = file.read(min(struct.unpack("<I", file.read(4))[0], 2**16))
        fields, (length,) = _fields(header), struct.unpack("<I", file.read(4))
        start, offset = offset, offset + len(header) + 8
        if fields.get(b"compression") != b"none":
            if length > min(end - offset, MAX_PIECE_BYTES):
                raise EOFError
            yield start, fields, length
            offset += length


def _fields(header: bytes) -> dict[bytes, bytes]:
    fields, offset = {}, 0
    while offset < len(header):
        end = offset + 4 + struct.unpack_from("<I", header, offset)[0]
        name, _, fields[name] = header[offset + 4 : end].partition(b"=")
        offset = end
    return fields


def _decompress(data: bytes, fields: dict[bytes, bytes]) -> bytes:
    size = int.from_bytes(fields[b"size"], "little")
    if size > MAX_PIECE_BYTES:
        raise EOFError
    is_lz4 = fields[b"compression"] == b"lz4"
    unpacker = lz4.frame.LZ4FrameDecompressor() if is_lz4 else bz2.BZ2Decompressor()
    return unpacker.decompress(data, size + 1)  # One more, so that the checksum is reached.
