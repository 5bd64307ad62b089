"""The container of AEDAT4: a header that describes the streams, then their compressed packets.

The table at the end is not used, so a file that was cut off reads up to the cut.
"""

import struct
from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from xml.etree import ElementTree

import lz4.frame
import numpy as np

from evslomo.core import InputError, Size
from evslomo.core.limits import MAX_PIECE_BYTES
from evslomo.io.formats.aedat4.flatbuffer import Table
from evslomo.io.formats.blocks import Damaged

Content = TypeVar("Content")

_MAGIC_BYTES = 14
_LONGEST_HEADER_BYTES = 2**22
_COMPRESSION, _TABLE_OFFSET, _DESCRIPTION = range(3)  # The header's fields.
_LZ4, _ZSTD = (1, 2), (3, 4)


@dataclass(frozen=True, eq=False)
class Stream:
    """One stream of a file. `places` has the offset and length of each of its packets.

    `kind` is EVTS, FRME, TRIG, IMUS or another. `writer` is the program or module that wrote it.
    """

    path: Path
    compression: int
    places: np.ndarray
    kind: str
    source: str
    name: str
    writer: str
    size: Size | None

    def __len__(self) -> int:
        return len(self.places)

    def packets(
        self, indices: Iterable[int], parse: Callable[[Table], Content]
    ) -> Iterator[Content]:
        with self.path.open("rb", buffering=0) as file:
            for offset, length in (self.places[index].tolist() for index in indices):
                file.seek(offset)
                try:
                    content = parse(Table.root(_decompress(file.read(length), self.compression)))
                except (MemoryError, RuntimeError, ValueError, struct.error) as error:
                    raise Damaged(f"the packet at byte {offset:,} does not decode") from error
                yield content


def read_streams(path: Path) -> tuple[list[Stream], Damaged | None]:
    """The streams that have packets, and why the packets end early, if they do."""
    try:
        with path.open("rb") as file:
            start = file.read(_LONGEST_HEADER_BYTES)[_MAGIC_BYTES:]
        first_offset = _MAGIC_BYTES + 4 + struct.unpack_from("<I", start)[0]
        header = Table.root(start)
        compression = header.number(_COMPRESSION, "i")
        table_offset = header.number(_TABLE_OFFSET, "q", -1)
        description = ElementTree.fromstring(header.vector(_DESCRIPTION, "u1").tobytes())
        nodes = description.findall("node[@name='outInfo']/node")
        # jAER adds nodes that are no streams, and so have no number.
        facts = {int(n.attrib["name"]): _facts(n) for n in nodes if n.attrib["name"].isdecimal()}
    except (struct.error, ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{path} has a damaged AEDAT4 header.", "Copy it again.") from error
    found, damage = _find_packets(path, first_offset, table_offset, set(facts))
    streams = [Stream(path, compression, found[found[:, 0] == n, 1:], *facts[n]) for n in facts]
    return list(filter(len, streams)), damage


def _facts(node: ElementTree.Element) -> tuple[str, str, str, str, Size | None]:
    """A stream's kind, source, name, writer and size."""
    facts = {attr.get("key"): attr.text or "" for attr in node.iter("attr")}
    size = Size(int(facts["sizeX"]), int(facts["sizeY"])) if "sizeX" in facts else None
    source = facts.get("source", "")
    name = f"{source}/{facts.get('originalOutputName', node.get('name'))}"
    return facts["typeIdentifier"], source, name, facts.get("originalModuleName", ""), size


def _find_packets(
    path: Path, offset: int, table_offset: int, streams: set[int]
) -> tuple[np.ndarray, Damaged | None]:
    """A row of stream, offset and length for each whole packet."""
    rows, end, damage = array("q"), path.stat().st_size, None
    with path.open("rb", buffering=0) as file:
        while offset != (end if table_offset < 0 else table_offset):
            file.seek(offset)
            stream, length = struct.unpack("<iI", file.read(8).ljust(8, b"\xff"))
            if stream not in streams or length > min(end - offset - 8, MAX_PIECE_BYTES):
                damage = Damaged(f"there is no whole packet at byte {offset:,}")
                break
            rows.extend((stream, offset + 8, length))
            offset += length + 8
    return np.array(rows, np.int64).reshape(-1, 3), damage


def _decompress(data: bytes, compression: int) -> bytes:
    if compression in _LZ4:
        return lz4.frame.decompress(data)
    if compression not in _ZSTD:
        return data
    import zstandard

    try:
        reader = zstandard.ZstdDecompressor().stream_reader(data)
        prefix = reader.read(4)
        return prefix + reader.read(min(int.from_bytes(prefix, "little"), MAX_PIECE_BYTES))
    except zstandard.ZstdError as error:
        raise ValueError(error) from error
