"""AEDAT 2.0 from jAER: big-endian pairs of address and time, from a DVS128 or a DAVIS.

jAER counts rows from the bottom, and the columns of events, but not of frames, from the right.
Both are turned to start at the top left.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evslomo.core import InputError, Recording, Size, Triggers, warn
from evslomo.core.limits import check_frame_size
from evslomo.io.formats.binary import bits, timed_words
from evslomo.io.formats.blocks import Block, Blocks, Damaged, index_events
from evslomo.io.formats.stamps import Stamp, stamped_frames
from evslomo.io.hints import Hints
from evslomo.io.tables.columns import as_events

Cursor = tuple[int, int]
_WORD = np.dtype([("address", ">u4"), ("ticks", ">u4")])
_LINE = re.compile(rb"#[^\x00-\x08\x0a-\x1f]*\r?\n?")
_CHIPS = {
    size.width: size
    for size in map(Size._make, [(128, 128), (208, 192), (240, 180), (346, 260), (640, 480)])
}
# In a DAVIS address. Bit 10 marks an external edge among events, and the signal read in a frame.
_NO_EVENT, _IMU, _BIT_10 = 1 << 31, 1 << 11, 1 << 10
_FALLING = 2


def read(path: Path, hints: Hints) -> Recording:
    header = _read_header(path)
    start = (len(header), 0)
    davis, size = _chip(path, header, start, hints)

    def decode(first: Cursor) -> Blocks:
        for cursor, words, t in timed_words(path, first, _WORD):
            triggers = Triggers()
            if (others := words & (_NO_EVENT | _BIT_10 if davis else 0xFFFF8000)).any():
                edge = others == (_BIT_10 if davis else 0x8000)
                rising = words[edge] & 7 != _FALLING
                triggers = Triggers(t[edge], rising, np.zeros(len(rising), np.uint8))
                words, t = words[others == 0], t[others == 0]
            if davis:
                x, y, on = bits(words, 12, 10), bits(words, 22, 9), bits(words, 11, 1)
            else:
                x, y, on = bits(words, 1, 7), bits(words, 8, 7), bits(~words, 0, 1)
            columns = (size.width - 1 - x, size.height - 1 - y, t, on)
            yield Block(cursor, as_events(columns, "us"), triggers)

    recording = index_events(path, decode, start, size, hints)
    if not davis:
        return recording
    cursors, stamps, partial = [], [], 0
    for readout in _readouts(path, start, size):
        if stamp := _stamp(readout, size):
            cursors.append(readout.cursor)
            stamps.append(stamp)
        else:
            partial += 1
    if partial:
        warn(f"{path}: {partial} frames were left out, as they do not cover the {size} sensor.")

    def images(indices: Sequence[int]) -> Iterator[np.ndarray]:
        return (_image(next(_readouts(path, cursors[n], size)), size) for n in indices)

    return replace(recording, frames=stamped_frames(path, stamps, images))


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


def _chip(path: Path, header: bytes, start: Cursor, hints: Hints) -> tuple[bool, Size]:
    """Whether addresses are a DAVIS's, and the size: from the chip's name or the first words."""
    name = re.search(rb"(?i)AEChip:.*(davis?|dvs|tmpdiff)(\d{3})", header)
    if name and (size := _CHIPS.get(int(name[2]))):
        davis = size.width != 128 or name[1].lower().startswith(b"davi")
    else:
        words = np.empty(0, np.uint32)
        with suppress(Damaged, StopIteration):
            words = next(timed_words(path, start, _WORD))[1]
        davis, words = bool(np.any(words >> 16)), words[words < _NO_EVENT]
        x, y = (bits(words, *field).max(initial=0) * davis for field in ((12, 10), (22, 9)))
        usual = [_CHIPS[width] for width in ((240, 346, 640) if davis else (128,))]
        size = next((s for s in usual if x < s.width and y < s.height), usual[-1])
        if not hints.event_size:
            warn(f"{path} names no known chip; taking it as {size}. --event-size overrules that.")
    return davis, check_frame_size(hints.event_size or size, path)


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


def _image(readout: _Readout, size: Size) -> np.ndarray:
    """The drop from reset to signal, with its 10 bits spread over 16."""
    words, reads = readout.words, np.zeros((2, *size.shape), np.int16)
    reads[bits(words, 10, 1), bits(words, 22, 9), bits(words, 12, 10)] = bits(words, 0, 10)
    levels = (reads[0] - reads[1])[::-1].clip(0).astype(np.uint16)
    return levels << 6 | levels >> 4
