"""Events as text, one a line.

The first lines are studied in Python, to settle the separator, the columns and the unit. A compiled
loop then parses the file with those.
"""

import codecs
import math
import re
from collections import Counter
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evslomo.core import InputError, Recording, Size
from evslomo.io.formats.binary import pieces
from evslomo.io.formats.blocks import BLOCK_BYTES, Block, Blocks, Damaged, index_events
from evslomo.io.formats.text.parser import parse_events
from evslomo.io.hints import Hints
from evslomo.io.tables import text
from evslomo.io.tables.columns import as_events, column_order, named_columns
from evslomo.io.tables.units import MICROSECONDS, event_unit

_SAMPLE_BYTES = 2**14
_LONGEST_LINE = 4096
_WORDS = {"true": 1.0, "on": 1.0, "false": 0.0, "off": 0.0}
# "1,234" between commas and 1.234 between semicolons, as spreadsheets write thousands.
_GROUPED = r'(^|,)"[1-9]\d{0,2},\d{3}"|(^|;)[1-9]\d{0,2}\.\d{3}(;|\s*$)'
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
    return index_events(path, partial(_decode, path, layout), layout.offset, layout.size, hints)


def _decode(path: Path, layout: _Layout, offset: int) -> Blocks:
    """A cursor is the offset of a line."""
    last_us = None
    with path.open("rb") as file:
        while True:
            file.seek(offset)
            data = file.read(BLOCK_BYTES) + file.readline(_LONGEST_LINE)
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


def _study(path: Path, hints: Hints) -> _Layout:
    offset, head, tail = _sample(path)
    lines = [line.decode(errors="replace") for line in (*head, *tail)]
    rows = {n: row for n, row in enumerate(map(_values, lines)) if _numbers(row) >= 4}
    first = min(rows, default=len(head))
    while 0 < first < len(head) and _numbers(_values(lines[first - 1])) == 3:
        first -= 1  # A faulty first event is no title.
    offset += sum(map(len, head[:first]))
    above = [line.strip() for line in lines[:first] if line.strip()]
    headers = [named_columns(text.header_cells(line)) for line in reversed(above)]
    stated = (re.search(pattern, "\n".join(above)) for pattern in _SIZE_LINES)
    size = next((Size(int(m["width"]), int(m["height"])) for m in stated if m), None)
    if first >= len(head):
        if any(headers[:1]) and not tail:  # A header and no events.
            return _Layout(offset, ord(" "), np.arange(4), "us", size)
        raise InputError(
            f"{path} is text, but no table of events.",
            "Give UTF-8 text with one event a line, such as: t x y p.",
        )

    width = Counter(map(len, rows.values())).most_common(1)[0][0]
    table = np.array([row for row in rows.values() if len(row) == width])
    places, unit = next(filter(None, headers), ([], None))
    roles = np.full(max(map(len, rows.values())) if places else width, -1)
    given = hints.use("columns")
    if given or not places or max(places) >= width:
        filled = np.flatnonzero(np.isfinite(table).any(axis=0) | bool(given))
        places = filled[column_order(path, table[:, filled], given)].tolist()
    roles[places] = range(4)
    unit = (
        hints.use("time_unit")
        or unit
        or _unit(path, table[:, places[2]], [lines[n] for n in rows], hints)
    )
    return _Layout(offset, ord(text.separator(lines[min(rows)])), roles, unit, size)


def _sample(path: Path) -> tuple[int, list[bytes], list[bytes]]:
    """The offset of the first line, and some whole lines from the start and from the end."""
    with path.open("rb") as file:
        start = file.read(_SAMPLE_BYTES)
        file.seek(max(path.stat().st_size - _SAMPLE_BYTES, len(start)))
        tail = file.read().splitlines()[1:]
    offset = len(codecs.BOM_UTF8) if start.startswith(codecs.BOM_UTF8) else 0
    head = start[offset:].splitlines(keepends=True)
    return offset, head[:-1] if len(start) == _SAMPLE_BYTES else head, tail


def _unit(path: Path, times: np.ndarray, lines: list[str], hints: Hints) -> str:
    grouped = all(re.search(_GROUPED, line) for line in lines[-100:]) and np.any(times % 1)
    if grouped and hints.frame_times_us is None:
        raise InputError(
            f"The times in {path} could have decimals or thousands separators.",
            "Save them without separators, or pass --time-unit s if they are decimal seconds.",
        )
    return event_unit(path, times, hints)


def _numbers(row: list[float]) -> int:
    return sum(map(math.isfinite, row))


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
    if b"#" in lines and (bad := re.search(rf"(?m)^{text.SPREADSHEET_ERROR}".encode(), lines)):
        lines = lines[: bad.start()]
    room = len(lines) // 8 + 1
    xy, t, p = np.empty((2, room), np.float32), np.empty(room, np.int64), np.empty(room, np.int8)
    power = round(math.log10(MICROSECONDS[layout.unit]))
    data = np.frombuffer(lines, np.uint8)
    count, used = parse_events(data, layout.separator, layout.roles, power, xy, t, p)
    return Block(offset, as_events((*xy[:, :count], t[:count], p[:count]), "us")), used
