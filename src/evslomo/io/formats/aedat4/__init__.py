"""AEDAT4 from iniVation's DV software or from jAER: events, frames with exposures, and triggers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from evslomo.core import (
    DamagedInput,
    Events,
    EventStream,
    FrameStream,
    Recording,
    Size,
    Triggers,
    warn,
)
from evslomo.io.formats.aedat4.container import Content, Stream, read_streams
from evslomo.io.formats.aedat4.flatbuffer import Table
from evslomo.io.formats.blocks import (
    Block,
    Blocks,
    Damaged,
    batched,
    index_events,
    join_triggers,
    report_damage,
)
from evslomo.io.formats.stamps import Stamp, stamped_frames
from evslomo.io.hints import Hints
from evslomo.io.images import describe, rgb_from_opencv

_EVENT = np.dtype([("t", "<i8"), ("x", "<u2"), ("y", "<u2"), ("p", "i1")], align=True)
# A frame's fields. Its format is OpenCV's: 8 * (channels - 1), plus 2 for 16 bits.
_TIME, _EXPOSURE_START, _EXPOSURE_END, _FORMAT, _WIDTH, _HEIGHT, _X, _Y, _PIXELS = 0, *range(3, 11)
_DEPTHS = {0: "u1", 2: "<u2"}
_EXPOSURE_SLACK_US = 100_000  # Exposure times further than this from the frame's are unset.
# By DV's trigger type: clock reset; external rise, fall and pulse; generator rise and fall;
# start and end of a frame's readout; start and end of its exposure.
_CHANNEL = np.array([4, 0, 0, 0, 1, 1, 2, 2, 3, 3], np.uint8)
_RISING = np.array([1, 1, 0, 1, 1, 0, 1, 0, 1, 0], bool)
_JAER_BITS = 10


def read(path: Path, hints: Hints) -> Recording:
    streams, damage = read_streams(path)
    by_kind = [{s.name: s for s in streams if s.kind == kind} for kind in ("EVTS", "FRME")]
    names = hints.choose_streams(path, *by_kind)
    of_events, of_frames = (kind.get(n or "") for kind, n in zip(by_kind, names, strict=True))
    of_triggers = [s for s in streams if s.kind == "TRIG"]
    of_triggers.sort(key=lambda stream: not of_events or stream.source != of_events.source)
    unread = [s.name for s in streams if s not in (of_events, of_frames, *of_triggers[:1])]

    frames, corner = _frames(of_frames, hints) if of_frames else (None, (0, 0))
    events = None
    if of_events and hints.wants_events:
        decode = partial(_decode_events, of_events, damage)
        events = index_events(path, decode, 0, of_events.size, hints).events
    elif damage:
        report_damage(path, damage, frames.times_us[-1] if frames else None)
    if events and frames and of_frames and frames.size != of_frames.size == events.size:
        events = _within_region(events, corner, frames.size)
        unread.append("the events outside the frames")
    edges = [part for s in of_triggers[:1] for part in _good_packets(s, "triggers", _triggers)]
    return Recording(path.name, frames, events, join_triggers(edges), unread=tuple(unread))


def _is_upside_down(stream: Stream) -> bool:
    """jAER counts rows from the bottom."""
    return stream.writer.lower() == "jaer"


def _good_packets(
    stream: Stream, what: str, parse: Callable[[Table], Content]
) -> Iterator[Content]:
    """All packets, or with a warning those before the first bad one."""
    try:
        yield from stream.packets(range(len(stream)), parse)
    except Damaged as damage:
        warn(f"{stream.path} is damaged: {damage}. Its {what} from there on were left out.")


def _decode_events(stream: Stream, damage: Damaged | None, start: int) -> Blocks:
    """A cursor is a packet's number."""
    packets = stream.packets(range(start, len(stream)), lambda packet: packet.vector(0, _EVENT))
    for batch in batched(packets, lambda rows: rows.nbytes):
        x, y, t, p = (np.concatenate([rows[name] for rows in batch]) for name in "xytp")
        if _is_upside_down(stream) and stream.size:
            y = np.uint16(stream.size.height - 1) - y
        yield Block(start, Events(x, y, t, p))
        start += len(batch)
    if damage:
        raise damage


def _within_region(events: EventStream, corner: tuple[int, int], size: Size) -> EventStream:
    """Where frames are a region of the sensor, the events of that region, on its pixels."""
    return replace(events.map(partial(_cropped, corner, size)), size=size)


def _cropped(corner: tuple[int, int], size: Size, events: Events) -> Events:
    x, y = np.uint16(corner[0]), np.uint16(corner[1])
    return replace(events, x=events.x - x, y=events.y - y).inside(size)  # Negatives wrap around.


def _frames(stream: Stream, hints: Hints) -> tuple[FrameStream | None, tuple[int, int]]:
    """The frames, and the place of their top left corner on the sensor."""
    found = list(_good_packets(stream, "frames", lambda frame: (_stamp(frame), _corner(frame))))
    stamps = [stamp for stamp, _ in found]
    frames = stamped_frames(stream.path, stamps, partial(_read_images, stream))
    if not frames:
        return None, (0, 0)
    if _is_upside_down(stream) and next(frames.read([0])).dtype == np.uint16:
        frames = frames.at_full_range(stream.path, hints.use("bit_depth") or _JAER_BITS)
    return frames, {stamp.time_us: corner for stamp, corner in found}[frames.times_us[0]]


def _read_images(stream: Stream, indices: Sequence[int]) -> Iterator[np.ndarray]:
    try:
        for image in stream.packets(indices, _stored_image):
            yield rgb_from_opencv(image[::-1] if _is_upside_down(stream) else image).copy()
    except Damaged as damage:
        raise DamagedInput(f"{stream.path} has changed: {damage}.", "Copy it again.") from damage


def _stored_image(frame: Table) -> np.ndarray:
    extra_channels, depth = divmod(frame.number(_FORMAT, "b"), 8)
    if depth not in _DEPTHS or extra_channels not in (0, 2, 3):
        raise ValueError("the pixels are not grey or colour, of 8 or 16 bits")
    shape = frame.number(_HEIGHT, "H"), frame.number(_WIDTH, "H"), extra_channels + 1
    image = frame.vector(_PIXELS, "u1").view(_DEPTHS[depth]).reshape(shape)
    return image if extra_channels else image[..., 0]


def _corner(frame: Table) -> tuple[int, int]:
    return frame.number(_X, "H"), frame.number(_Y, "H")


def _stamp(frame: Table) -> Stamp:
    """A frame's own time is the start of its exposure in some files and the middle in others."""
    time_us, start, end = (frame.number(f, "q") for f in (_TIME, _EXPOSURE_START, _EXPOSURE_END))
    kind = f"{describe(_stored_image(frame))} at {_corner(frame)}"
    if 0 < end >= start and abs(start - time_us) <= 2 * (end - start) + _EXPOSURE_SLACK_US:
        return Stamp((start + end) // 2, end - start, kind)
    return Stamp(time_us, 0, kind)


def _triggers(packet: Table) -> Triggers:
    rows = [(edge.number(0, "q"), edge.number(1, "b")) for edge in packet.tables(0)]
    t, kinds = np.array(rows, np.int64).reshape(-1, 2).T
    return Triggers(t, _RISING.take(kinds, mode="clip"), _CHANNEL.take(kinds, mode="clip"))
