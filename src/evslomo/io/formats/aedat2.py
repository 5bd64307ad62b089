"""AEDAT 2.0 from jAER: big-endian pairs of address and time, from a DVS or a DAVIS.

jAER counts rows from the bottom, and the columns of events, but not of frames, from the right.
Both are turned to start at the top left.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evslomo.core import InputError, Recording, Size, Triggers, warn
from evslomo.core.limits import check_frame_size
from evslomo.io.formats.binary import bits, timed_words
from evslomo.io.formats.blocks import Block, Blocks, Damaged, index_events
from evslomo.io.formats.grid import FILLED_SHARE
from evslomo.io.formats.stamps import Stamp, stamped_frames
from evslomo.io.hints import Hints
from evslomo.io.tables.columns import as_events

Cursor = tuple[int, int]
_WORD = np.dtype([("address", ">u4"), ("ticks", ">u4")])
_LINE = re.compile(rb"#[^\x00-\x08\x0a-\x1f]*\r?\n?")
_CHIPS = [Size(128, 128), Size(208, 192), Size(240, 180), Size(346, 260), Size(640, 480)]
# In a DAVIS address. Bit 10 marks an external edge among events, and the signal read in a frame.
_NO_EVENT, _IMU, _BIT_10 = 1 << 31, 1 << 11, 1 << 10
_FALLING = 2
_WRONG_SHARE = 0.1  # In another layout, most words have some bit that it leaves unused.


class _Layout(NamedTuple):
    """An address's fields, each as its first bit and its width. `on` is the value that means ON.

    A word with none of the `flags` is an event, and with just `edge` of them a trigger edge. No
    event has any of the `unused` bits.
    """

    x: tuple[int, int]
    y: tuple[int, int]
    polarity_bit: int
    on: int
    flags: int
    edge: int
    unused: int


_DVS128 = _Layout((1, 7), (8, 7), 0, 0, flags=0x8000, edge=0x8000, unused=0xFFFF0000)
_DVS640 = _Layout((1, 10), (11, 9), 0, 1, flags=0, edge=1, unused=0xFFF00000)
_DAVIS = _Layout((12, 10), (22, 9), 11, 1, _NO_EVENT | _BIT_10, edge=_BIT_10, unused=0x3FF)


def read(path: Path, hints: Hints) -> Recording:
    header = _read_header(path)
    start = (len(header), 0)
    layout, size = _named_chip(header) or _likely_chip(path, start, hints)
    size = check_frame_size(hints.use("event_size") or size, path)
    recording = index_events(path, partial(_decode, path, layout, size), start, size, hints)
    if layout != _DAVIS or not hints.wants_frames:
        return recording

    cursors, stamps, incomplete = [], [], 0
    for readout in _readouts(path, start, size):
        if stamp := _stamp(readout, size):
            cursors.append(readout.cursor)
            stamps.append(stamp)
        else:
            incomplete += 1
    if incomplete:
        warn(f"{path}: {incomplete} frames were left out, as they do not cover the {size} sensor.")
    frames = stamped_frames(path, stamps, partial(_read_images, path, cursors, size))
    early = next(_words(path, start), np.empty(0, np.uint32))
    unread = ("IMU samples",) if np.any(early & (_NO_EVENT | _IMU) == _NO_EVENT | _IMU) else ()
    return replace(recording, frames=frames and replace(frames, bits=16), unread=unread)


def _decode(path: Path, layout: _Layout, size: Size, start: Cursor) -> Blocks:
    for cursor, words, t in timed_words(path, start, _WORD):
        triggers = Triggers()
        if (flags := words & layout.flags).any():
            edge = flags == layout.edge
            rising = words[edge] & 7 != _FALLING
            triggers = Triggers(t[edge], rising, np.zeros(len(rising), np.uint8))
            words, t = words[flags == 0], t[flags == 0]
        x, y = size.width - 1 - bits(words, *layout.x), size.height - 1 - bits(words, *layout.y)
        on = bits(words, layout.polarity_bit, 1) == layout.on
        yield Block(cursor, as_events((x, y, t, on), "us"), triggers)


def _read_header(path: Path) -> bytes:
    lines = []
    with path.open("rb") as file:
        while _LINE.fullmatch(line := file.readline(2**20)):
            lines.append(line)
            if re.search(rb"(?i)^# ?end of ascii header", line):
                break
    if not lines or not lines[0].startswith(b"#!AER-DAT2"):
        raise InputError(
            f"{path} is neither AEDAT 2.0 nor AEDAT 4.",
            "Convert it to AEDAT 4 with iniVation's DV.",
        )
    return b"".join(lines)


def _named_chip(header: bytes) -> tuple[_Layout, Size] | None:
    name = re.search(rb"(?i)AEChip:.*(davis?|dvs|tmpdiff)(\d{3})", header)
    size = name and next((size for size in _CHIPS if size.width == int(name[2])), None)
    if not name or not size:
        return None
    is_davis = name[1].lower().startswith(b"davi")
    return _DAVIS if is_davis else {128: _DVS128, 640: _DVS640}.get(size.width, _DAVIS), size


def _likely_chip(path: Path, start: Cursor, hints: Hints) -> tuple[_Layout, Size]:
    """The layout whose unused bits no event has, and the size that the events or frames confirm.

    Coordinates count from the far corner, so a wrong size would shift them all.
    """
    early = next(_words(path, start), np.empty(0, np.uint32))
    layouts = (_DAVIS, _DVS128, _DVS640)
    layout = next((la for la in layouts if np.mean(_is_wrong(early, la)) < _WRONG_SHARE), None)
    if not layout:
        raise InputError(
            f"{path} names no known chip, and its addresses are not those of a DAVIS, DVS128 or "
            "DVS640.",
            "Open it in jAER with its chip, and export it as CSV or AEDAT4.",
        )
    if size := hints.use("event_size") or {_DVS128: _CHIPS[0], _DVS640: _CHIPS[-1]}.get(layout):
        return layout, size

    reach = np.zeros(2, int)
    for words in _words(path, start):
        pixels = words[(words & layout.flags == 0) | (words & (_NO_EVENT | _IMU) == _NO_EVENT)]
        reach = np.maximum(reach, [bits(pixels, *field).max(initial=0) + 1 for field in layout[:2]])
    fitting = [size for size in _CHIPS if np.all(reach <= size)]
    confirmed = [size for size in fitting if np.all(reach >= FILLED_SHARE * np.array(size))]
    confirmed += [size for size in fitting if size == hints.frame_size]
    if not confirmed:
        raise InputError(
            f"{path} names no known chip, and its events do not fill any one's sensor.",
            f"Pass --event-size, such as {' or '.join(map(str, fitting or _CHIPS))}.",
        )
    return layout, confirmed[0]


def _is_wrong(words: np.ndarray, layout: _Layout) -> np.ndarray:
    """Which words cannot be in this layout. Edges are few, so those count against it too."""
    flags = words & layout.flags
    return np.append(False, np.where(flags, flags == layout.edge, words & layout.unused != 0))


def _words(path: Path, start: Cursor) -> Iterator[np.ndarray]:
    with suppress(Damaged):  # Reading the events reports it.
        yield from (words for _, words, _ in timed_words(path, start, _WORD))


class _Readout(NamedTuple):
    """The samples of one frame: a reset read and a signal read of each pixel."""

    cursor: Cursor
    words: np.ndarray
    t: np.ndarray


def _readouts(path: Path, start: Cursor, size: Size) -> Iterator[_Readout]:
    """A frame starts where the reset read of a corner follows the signal read of a corner."""
    held, after_last = _Readout(start, np.empty(0, np.uint32), np.empty(0, np.int64)), False
    with suppress(Damaged):  # Reading the events reports it.
        for (offset, _), words, t in timed_words(path, start, _WORD):
            places = np.flatnonzero(words & (_NO_EVENT | _IMU) == _NO_EVENT)
            if not len(places):
                continue
            words, t = words[places], t[places]
            x, y, signal = bits(words, 12, 10), bits(words, 22, 9), words & _BIT_10 > 0
            corner = ((x == 0) | (x == size.width - 1)) & ((y == 0) | (y == size.height - 1))
            last = np.append(after_last, corner & signal)
            starts = np.flatnonzero(corner & ~signal & last[:-1]).tolist()
            after_last = last[-1]
            for n, (low, high) in enumerate(pairwise([0, *starts, len(words)])):
                if n:
                    yield held
                    cursor = (offset + 8 * int(places[low]), int(t[low]))
                    held = _Readout(cursor, words[low:high], t[low:high])
                elif len(held.words) <= 2 * size.pixels:
                    more = (np.append(held.words, words[:high]), np.append(held.t, t[:high]))
                    held = _Readout(held.cursor, *more)
    if len(held.words):
        yield held


def _stamp(readout: _Readout, size: Size) -> Stamp | None:
    """None unless the frame is whole. Exposure lasts from reset read to signal read."""
    words, signal = readout.words, readout.words & _BIT_10 > 0
    resets, signals = readout.t[~signal], readout.t[signal]
    if not len(resets) == len(signals) == size.pixels:
        return None
    if bits(words, 12, 10).max() >= size.width or bits(words, 22, 9).max() >= size.height:
        return None
    global_shutter = not signal[: size.pixels].any()
    begin, end = (resets[-1], signals[0]) if global_shutter else (resets.mean(), signals.mean())
    return Stamp(int(begin + end) // 2, max(int(end - begin), 0), str(size))


def _read_images(
    path: Path, cursors: Sequence[Cursor], size: Size, indices: Sequence[int]
) -> Iterator[np.ndarray]:
    return (_image(next(_readouts(path, cursors[n], size)), size) for n in indices)


def _image(readout: _Readout, size: Size) -> np.ndarray:
    """The drop from reset to signal, with its 10 bits spread over 16."""
    words, reads = readout.words, np.zeros((2, *size.shape), np.int16)
    reads[bits(words, 10, 1), bits(words, 22, 9), bits(words, 12, 10)] = bits(words, 0, 10)
    levels = (reads[0] - reads[1])[::-1].clip(0).astype(np.uint16)
    return levels << 6 | levels >> 4
