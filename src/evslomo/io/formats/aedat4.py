"""AEDAT4 from iniVation's DV software: events, frames with exposures, and triggers.

The `aedat` package decodes packets but cannot seek. So packets are found here, by their 8-byte
headers, and it is handed excerpts: the file's header followed by just the packets wanted.
"""

import struct
import tempfile
from array import array
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import aedat
import numpy as np

from evslomo.core import InputError, Recording, Size, Triggers, warn
from evslomo.core.limits import MAX_PIECE_BYTES
from evslomo.io.formats.blocks import (
    Block,
    Blocks,
    Damaged,
    index_events,
    join_triggers,
    report_damage,
)
from evslomo.io.formats.stamps import Stamp, stamped_frames
from evslomo.io.hints import Hints
from evslomo.io.images import describe
from evslomo.io.tables.columns import as_events

_MAGIC_BYTES = 14
_KINDS = {"EVTS", "FRME", "TRIG"}
_BATCH_BYTES = 2**19
# By DV's trigger type: clock reset; external rise, fall and pulse; generator rise and fall;
# start and end of a frame's readout; start and end of its exposure.
_CHANNEL = np.array([4, 0, 0, 0, 1, 1, 2, 2, 3, 3], np.uint8)
_RISING = np.array([1, 1, 0, 1, 1, 0, 1, 0, 1, 0], bool)


@dataclass(frozen=True, eq=False)
class _Packets:
    """The packets of one stream: `places` has a row of offset and length for each."""

    path: Path
    header: bytes
    places: np.ndarray

    def batches(self, indices: Sequence[int]) -> Iterator[list[dict[str, Any]]]:
        """The decoded packets at these indices, a few at a time."""
        with self.path.open("rb") as file, tempfile.TemporaryDirectory() as scratch:
            excerpt, left = Path(scratch, "excerpt.aedat4"), iter(indices)
            while True:
                offsets = []
                with excerpt.open("wb") as out:
                    out.write(self.header)
                    for offset, length in (self.places[index] for index in left):
                        file.seek(offset)
                        out.write(file.read(length))
                        offsets.append(offset)
                        if out.tell() >= _BATCH_BYTES:
                            break
                if not offsets:
                    return
                if batch := _decode(excerpt):
                    yield batch
                if len(batch) < len(offsets):
                    raise Damaged(f"the packet at byte {offsets[len(batch)]:,} does not decode")

    def good(self, what: str) -> Iterator[dict[str, Any]]:
        """All packets, or with a warning those before the first bad one."""
        try:
            for batch in self.batches(range(len(self.places))):
                yield from batch
        except Damaged as damage:
            warn(f"{self.path} is damaged: {damage}. Its {what} from there on were left out.")


def _decode(excerpt: Path) -> list[dict[str, Any]]:
    """The packets up to the first bad one."""
    packets = []
    try:
        for packet in aedat.Decoder(excerpt):
            packets.append(packet)
    except BaseException as error:  # A panic in the package's Rust code is no `Exception`.
        if isinstance(error, KeyboardInterrupt | SystemExit):
            raise
    return packets


def read(path: Path, hints: Hints) -> Recording:
    header, table_offset, streams = _read_header(path)
    found, damage = _find_packets(path, len(header), table_offset, streams)
    cameras = {s.name: s for s in streams.values() if s.kind == "EVTS"}
    camera = cameras.get(hints.choose_camera(cameras, path) or "")

    def packets(kind: str) -> _Packets:
        """Of the chosen camera's stream of this kind, or else of the first."""
        ids = [n for n, stream in streams.items() if stream.kind == kind and n in found[:, 0]]
        ids.sort(
            key=lambda n: (streams[n] != camera, not camera or streams[n].source != camera.source)
        )
        if kind == "FRME" and len(ids) > 1:
            warn(f"{path} has {len(ids)} streams of frames; reading {streams[ids[0]].name}.")
        return _Packets(path, header, found[np.isin(found[:, 0], ids[:1]), 1:])

    frames, events = packets("FRME"), packets("EVTS")
    stamps = [_stamp(packet["frame"]) for packet in frames.good("frames")]
    triggers = packets("TRIG").good("triggers")
    edges = [_triggers(packet["triggers"]) for packet in triggers]

    def images(indices: Sequence[int]) -> Iterator[np.ndarray]:
        return (_image(packet["frame"]) for batch in frames.batches(indices) for packet in batch)

    def decode(start: int) -> Blocks:
        for batch in events.batches(range(start, len(events.places))):
            columns = [np.concatenate([p["events"][name] for p in batch]) for name in "xytp"]
            yield Block(start, as_events(columns, "us"))
            start += len(batch)
        if damage:
            raise damage

    recording = Recording(path.name)
    if camera and hints.wants_events and len(events.places):
        recording = index_events(path, decode, 0, camera.size, hints)
    elif damage:
        report_damage(path, damage, stamps[-1].time_us if stamps else None)
    present = [streams[n] for n in np.unique(found[:, 0]).tolist()]
    return replace(
        recording,
        frames=stamped_frames(path, stamps, images),
        triggers=join_triggers(edges),
        unread=tuple(stream.name for stream in present if stream.kind not in _KINDS),
    )


class _Stream(NamedTuple):
    kind: str
    source: str
    name: str
    size: Size | None


def _read_header(path: Path) -> tuple[bytes, int, dict[int, _Stream]]:
    """The header for excerpts, the offset of the closing table (-1 if none) and the streams."""
    try:
        with path.open("rb") as file:
            header = bytearray(file.read(_MAGIC_BYTES + 4))
            header += file.read(min(struct.unpack_from("<I", header, _MAGIC_BYTES)[0], 2**22))
        # A FlatBuffers table of compression, table offset and XML description.
        root = _MAGIC_BYTES + 4 + struct.unpack_from("<I", header, _MAGIC_BYTES + 4)[0]
        fields = root - struct.unpack_from("<i", header, root)[0]
        offset_at, text_at = struct.unpack_from("<HH", header, fields + 6)
        table_offset = -1
        if offset_at:
            table_offset = struct.unpack_from("<q", header, root + offset_at)[0]
            struct.pack_into("<q", header, root + offset_at, -1)
        text = root + text_at + struct.unpack_from("<I", header, root + text_at)[0]
        length = struct.unpack_from("<I", header, text)[0]
        description = ElementTree.fromstring(bytes(header[text + 4 : text + 4 + length]))
        nodes = description.findall("node[@name='outInfo']/node")
        streams = {int(node.attrib["name"]): _describe(node) for node in nodes}
    except (struct.error, ElementTree.ParseError, KeyError, ValueError) as error:
        raise InputError(f"{path} has a damaged AEDAT4 header.", "Copy it again.") from error
    # The package refuses a file with a kind of stream that it does not know, such as poses.
    for kind in {stream.kind for stream in streams.values()} - _KINDS:
        header = header.replace(f">{kind}<".encode(), b">IMUS<")
    return bytes(header), table_offset, streams


def _describe(node: ElementTree.Element) -> _Stream:
    facts = {attr.get("key"): attr.text or "" for attr in node.iter("attr")}
    size = Size(int(facts["sizeX"]), int(facts["sizeY"])) if "sizeX" in facts else None
    source = facts.get("source", "")
    name = f"{source}/{facts.get('originalOutputName', node.get('name'))}"
    return _Stream(facts["typeIdentifier"], source, name, size)


def _find_packets(
    path: Path, offset: int, table_offset: int, streams: Container[int]
) -> tuple[np.ndarray, Damaged | None]:
    """A row of stream, offset and length for each whole packet, and why they end early, if so."""
    rows, end, damage = array("q"), path.stat().st_size, None
    with path.open("rb", buffering=0) as file:
        while offset != (end if table_offset < 0 else table_offset):
            file.seek(offset)
            stream, length = struct.unpack("<iI", file.read(8).ljust(8, b"\xff"))
            if stream not in streams or length > min(end - offset - 8, MAX_PIECE_BYTES):
                damage = Damaged(f"there is no whole packet at byte {offset:,}")
                break
            rows.extend((stream, offset, length + 8))
            offset += length + 8
    return np.array(rows, np.int64).reshape(-1, 3), damage


def _image(frame: dict[str, Any]) -> np.ndarray:
    pixels = frame["pixels"]
    return np.ascontiguousarray(pixels[..., :3]) if pixels.ndim == 3 else pixels


def _stamp(frame: dict[str, Any]) -> Stamp:
    """A frame's `t` is the start of its exposure in some files and the middle in others."""
    begin, end = frame["exposure_begin_t"], frame["exposure_end_t"]
    if 0 < end >= begin and abs(begin - frame["t"]) <= 2 * (end - begin) + 100_000:
        return Stamp((begin + end) // 2, end - begin, describe(_image(frame)))
    return Stamp(frame["t"], 0, describe(_image(frame)))


def _triggers(rows: np.ndarray) -> Triggers:
    kinds = rows["source"]
    return Triggers(
        rows["t"].astype(np.int64),
        _RISING.take(kinds, mode="clip"),
        _CHANNEL.take(kinds, mode="clip"),
    )
