"""Events as text, one a line.

The first lines are studied in Python, to settle the separator, the columns and the unit. A compiled
loop then parses the file with those.
"""

import codecs
import math
import re
from collections import Counter
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evslomo.core import InputError, Recording, Size
from evslomo.core.compiled import compiled
from evslomo.io import text
from evslomo.io.blocks import Block, Blocks, Damaged, index_events
from evslomo.io.columns import as_events, column_order, named_columns
from evslomo.io.formats.binary import PIECE_BYTES, pieces
from evslomo.io.hints import Hints
from evslomo.io.units import MICROSECONDS, event_unit

_SAMPLE_BYTES = 2**15
_LONGEST_LINE = 4096
_WORDS = {"true": 1.0, "on": 1.0, "false": 0.0, "off": 0.0}
_SIZE_LINES = (
    r"(?i)width\D{1,3}(?P<width>\d{1,9})\W+height\D{1,3}(?P<height>\d{1,9})",
    r"(?i)height\D{1,3}(?P<height>\d{1,9})\W+width\D{1,3}(?P<width>\d{1,9})",
    r"(?i)(geometry|resolution|size)\W+(?P<width>\d{1,9}) ?[x,] ?(?P<height>\d{1,9})",
    r"(?m)^\W*(?P<width>[1-9]\d{0,4})[\s,;x\"]+(?P<height>[1-9]\d{0,4})\W*$",
)


class _Layout(NamedTuple):
    """`roles` has 0 to 3 at the columns x, y, t and p, and -1 at the others."""

    offset: int
    separator: int
    roles: np.ndarray
    unit: str
    size: Size | None


def read(path: Path, hints: Hints) -> Recording:
    layout = _study(path, hints)

    def decode(offset: int) -> Blocks:
        last_us = None
        with path.open("rb") as file:
            while True:
                file.seek(offset)
                data = file.read(PIECE_BYTES) + file.readline(_LONGEST_LINE)
                end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
                block, used = _parse_block(data[:end], offset, layout)
                if not used:
                    break
                yield block
                last_us = block.events.t[-1] if len(block.events) else last_us
                offset += used
        if len(data) > _LONGEST_LINE or len(data.strip().splitlines()) > 1:
            raise _bad_line(path, offset, data)
        block, used = _parse_block(data + b"\n", offset, layout)
        # Where the time comes last, a line that was cut inside it still parses.
        cut = layout.roles[-1] == 2 and last_us is not None and np.any(block.events.t < last_us)
        if cut or used < len(data):
            raise Damaged(f"its last line is {_shown(data)}")
        yield block

    return index_events(path, decode, layout.offset, layout.size, hints)


def _study(path: Path, hints: Hints) -> _Layout:
    with path.open("rb") as file:
        head = file.read(_SAMPLE_BYTES)
        file.seek(max(path.stat().st_size - _SAMPLE_BYTES, len(head)))
        tail = file.read().splitlines()[1:]
    offset = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    raw = head[offset:].splitlines(keepends=True)
    raw = raw[:-1] if len(head) == _SAMPLE_BYTES else raw
    lines = [line.decode(errors="replace") for line in (*raw, *tail)]
    rows = {n: _values(line) for n, line in enumerate(lines)}
    rows = {n: row for n, row in rows.items() if sum(map(math.isfinite, row)) >= 4}
    first = min(rows, default=len(raw))
    above = [line.strip() for line in lines[:first]]
    named = next(filter(None, (named_columns(text.header_cells(a)) for a in reversed(above))), None)
    found = (re.search(pattern, "\n".join(above)) for pattern in _SIZE_LINES)
    size = next((Size(int(m["width"]), int(m["height"])) for m in found if m), None)
    if first >= len(raw):
        last = next(filter(None, reversed(above)), "")
        if not tail and named_columns(text.header_cells(last)):  # A header and no events.
            return _Layout(len(head), ord(" "), np.arange(4), "us", size)
        raise InputError(
            f"{path} is text, but no table of events.",
            "Give UTF-8 text with one event a line, such as: t x y p.",
        )
    while first and sum(map(math.isfinite, _values(lines[first - 1]))) == 3:
        first -= 1  # A faulty first event is no title.

    width = Counter(map(len, rows.values())).most_common(1)[0][0]
    table = np.array([row for row in rows.values() if len(row) == width])
    places, unit = named or ([], None)
    if hints.columns or not places or max(places) >= width:
        filled = np.flatnonzero(np.isfinite(table).any(axis=0) | bool(hints.columns))
        places = filled[column_order(path, table[:, filled], hints.columns)].tolist()
    roles = np.full(max(map(len, rows.values())) if named else width, -1)
    roles[places] = range(4)
    unit = hints.time_unit or unit or event_unit(path, table[:, places[2]], hints.frame_times_us)
    offset += sum(map(len, raw[:first]))
    return _Layout(offset, ord(text.separator(lines[min(rows)])), roles, unit, size)


def _values(line: str) -> list[float]:
    """A line's cells as numbers, with NaN for those that are none."""
    cells = [] if text.is_comment(line) else text.cells(line)
    numbers = [_WORDS.get(cell.lower(), text.number(cell)) for cell in cells]
    return [math.nan if value is None else float(value) for value in numbers]


def _shown(data: bytes) -> str:
    return repr(data.strip().splitlines()[0][:60].decode(errors="replace") if data.strip() else "")


def _bad_line(path: Path, offset: int, rest: bytes) -> InputError:
    before = takewhile(lambda piece: piece[0] < offset, pieces(path, 0))
    number = 1 + sum(data[: offset - start].count(b"\n") for start, data in before)
    return InputError(
        f"Line {number:,} of {path} is not an event like the others: {_shown(rest)}.",
        "Correct it, remove it, or start it with # to have it skipped.",
    )


def _parse_block(lines: bytes, offset: int, layout: _Layout) -> tuple[Block, int]:
    """The events up to the first bad line, and the bytes used. `lines` ends with a line end."""
    room = len(lines) // 8 + 1
    xy, t, p = np.empty((2, room), np.float32), np.empty(room, np.int64), np.empty(room, np.int8)
    power = round(math.log10(MICROSECONDS[layout.unit]))
    data = np.frombuffer(lines, np.uint8)
    count, used = _parse(data, layout.separator, layout.roles, power, xy, t, p)
    return Block(offset, as_events((*xy[:, :count], t[:count], p[:count]), "us")), used


_TENS = 10 ** np.arange(19)
_NO_NUMBER = 9999
_CR, _LF, _TAB, _SPACE, _QUOTE, _HASH, _PERCENT, _SLASH = b'\r\n\t "#%/'
_ZERO, _NINE, _POINT, _COMMA, _PLUS, _MINUS, _A, _E, _Z = b"09.,+-aez"
_LOWER_CASE = 0x20
_TRUE, _FALSE, _ON, _OFF = (int.from_bytes(word) for word in (b"true", b"false", b"on", b"off"))


@compiled
def _parse(
    data: np.ndarray, separator: int, roles: np.ndarray, power: int,
    xy: np.ndarray, t: np.ndarray, p: np.ndarray,
) -> tuple[int, int]:  # fmt: skip
    """Fill the columns, with times scaled by 10 ** `power`. Returns the events and bytes done."""
    n, i = 0, 0
    while i < len(data):
        start, column, found = i, 0, 0
        i = _skip_padding(data, i, separator)
        comment = data[i] == _PERCENT or data[i] == _SLASH
        while not (comment or _ends_line(data[i])):
            role = roles[column] if column < len(roles) else 4
            if data[i] == separator:
                pass
            elif role < 0:
                i = _skip_cell(data, i, separator)
            else:
                i, digits, exponent = _number(data, i, separator)
                if role == 4 or exponent == _NO_NUMBER:
                    return n, start
                if role == 2:
                    t[n] = _whole(digits, exponent + power)
                elif role < 2:
                    xy[role, n] = digits * 10.0**exponent if exponent else digits
                elif abs(_whole(digits, exponent)) > 1:
                    return n, start
                else:
                    p[n] = digits > 0
                found += 1
            end, i = i, _skip_padding(data, i, separator)
            if data[i] == separator:
                i = _skip_padding(data, i + 1, separator)
            elif not (_ends_line(data[i]) or (separator == _SPACE and i > end)):
                return n, start
            column += 1
        if 0 < found < 4:
            return n, start
        n += found == 4
        while data[i] != _LF and data[i] != _CR:
            i += 1
        i += 1
    return n, i


@compiled
def _ends_line(byte: int) -> bool:
    return byte in (_LF, _CR, _HASH)


@compiled
def _skip_padding(data: np.ndarray, i: int, separator: int) -> int:
    while data[i] == _SPACE or data[i] == _QUOTE or (data[i] == _TAB and separator != _TAB):
        i += 1
    return i


@compiled
def _skip_cell(data: np.ndarray, i: int, separator: int) -> int:
    stop = _QUOTE if data[i - 1] == _QUOTE else separator
    while data[i] != stop and data[i] != _LF and data[i] != _CR:
        if stop == _SPACE and data[i] == _TAB:
            break
        i += 1
    return i


@compiled
def _number(data: np.ndarray, i: int, separator: int) -> tuple[int, int, int]:
    """The end of the number at `i`, and its value as digits * 10 ** exponent."""
    quoted = data[i - 1] == _QUOTE
    sign = -1 if data[i] == _MINUS else 1
    i += data[i] == _MINUS or data[i] == _PLUS
    first, digits, exponent = i, 0, 0
    while _ZERO <= data[i] <= _NINE:
        if digits < 9 * 10**17:
            digits = digits * 10 + (data[i] - _ZERO)
        else:
            exponent += 1
        i += 1
    if data[i] == _POINT or (data[i] == _COMMA and (separator != _COMMA or quoted)):
        i, first = i + 1, first + 1
        while _ZERO <= data[i] <= _NINE:
            if digits < 9 * 10**17:
                digits, exponent = digits * 10 + (data[i] - _ZERO), exponent - 1
            i += 1
    if i == first:
        return _truth(data, i)
    if data[i] | _LOWER_CASE == _E:
        direction, shift = -1 if data[i + 1] == _MINUS else 1, 0
        i += 1 + (data[i + 1] == _MINUS or data[i + 1] == _PLUS)
        if not _ZERO <= data[i] <= _NINE:
            return i, 0, _NO_NUMBER
        while _ZERO <= data[i] <= _NINE:
            i, shift = i + 1, min(shift * 10 + (data[i] - _ZERO), 999)
        exponent += direction * shift
    return i, sign * digits, exponent


@compiled
def _truth(data: np.ndarray, i: int) -> tuple[int, int, int]:
    """Like `_number`, for the words true, false, on and off."""
    word = 0
    while _A <= data[i] | _LOWER_CASE <= _Z and word < 2**40:
        i, word = i + 1, word << 8 | data[i] | _LOWER_CASE
    on = word in (_TRUE, _ON)
    return i, int(on), 0 if on or word in (_FALSE, _OFF) else _NO_NUMBER


@compiled
def _whole(digits: int, exponent: int) -> int:
    """digits * 10 ** exponent, rounded; 2 ** 62 if it is larger."""
    if exponent == 0 or digits == 0:
        return digits
    if exponent < 0:
        return (
            (digits + _TENS[-exponent] // 2) // _TENS[-exponent]
            if exponent > -19
            else round(digits * 10.0**exponent)
        )
    return (
        digits * _TENS[exponent]
        if exponent < 19 and abs(digits) * 1.0 * _TENS[exponent] < 2.0**62
        else 2**62
    )
