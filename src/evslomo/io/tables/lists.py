"""Short tables of numbers in text files, read whole and with every digit kept."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import numpy as np

from evslomo.core import InputError
from evslomo.core.limits import MAX_PIECE_BYTES, check_declared
from evslomo.io.tables.columns import name_words, parse_name
from evslomo.io.tables.text import cells, header_cells, is_comment, number, separator
from evslomo.io.tables.units import MICROSECONDS, named_unit

START_WORDS, END_WORDS = {"start", "begin"}, {"end", "stop"}
_PLAIN = "Write one time a line, as a plain number such as 1234.5, with its unit in a first line."
_ODD_TIME = r"\d[\d\s.,:/T+-]*\d\s?([mnuµ]?s|Z)?"  # A time of day, groups of digits, or a unit.
_GROUPED = r"[1-9]\d{0,2}[.,]\d{3}"  # 1,500 or 1.500: one and a half, or fifteen hundred.
_NO_VALUE = r"(?i)\W*(nan|inf(inity)?|n/?a|null|none|#\S+|\d[\d.,\uff0e]*)\W*"


@dataclass(frozen=True, eq=False)
class NumberTable:
    """`columns` holds `Decimal`s, and `names` the header's cells, both by their place in a row.

    `rows` has every cell, file names included. `title` is the text above them. `lacks_a_cell` says
    that rows end in an empty cell.
    """

    path: Path
    columns: dict[int, np.ndarray]
    names: dict[int, str]
    rows: list[list[str]]
    title: str
    lacks_a_cell: bool

    def named(self, words: set[str]) -> list[int]:
        """The columns whose names hold one of these words."""
        return [c for c in self.columns if words & set(name_words(self.names.get(c, "")))]

    def unit(self, column: int) -> str | None:
        return parse_name(self.names.get(column, ""))[1]

    def values(self, column: int, unit: str | None) -> np.ndarray:
        """A column that is in this unit. Small units are seldom given to three decimals."""
        marked = [row[column] for row in self.rows if not row[column].isdecimal()]
        if unit in ("us", "ns") and marked and all(re.fullmatch(_GROUPED, c) for c in marked):
            raise InputError(
                f"{marked[0]} in {self.path} could have decimals or a thousands separator.",
                "Write whole microseconds, or add a first line that names the unit, like time_ms.",
            )
        return self.columns[column]


def read_table(path: Path) -> NumberTable:
    if not path.is_file():
        raise InputError(f"{path} is not a file.", "Give a text file with one time a line.")
    check_declared(path.stat().st_size, MAX_PIECE_BYTES, "bytes", path)
    lines = path.read_text("utf-8-sig", errors="replace").splitlines()
    rows = _data_rows(path, lines)
    first, row = next(iter(rows.items()))
    columns = {c: np.array([number(row[c]) for row in rows.values()]) for c in _places(row)}
    lacks_a_cell = lines[first].rstrip(" ")[-1] in ",;\t"
    names = dict(enumerate(_header(path, lines[:first], len(row), lacks_a_cell)))
    for c in columns:
        names[c] = f"{names.get(c, '')} {_unit_in_cells(path, list(rows.values()), c)}".strip()
    title = "\n".join(lines[:first])
    return NumberTable(path, columns, names, list(rows.values()), title, lacks_a_cell)


def _header(path: Path, above: Sequence[str], width: int, lacks_a_cell: bool) -> list[str]:
    """The lowest line that has a name for each column, one of them a time, with any units below.

    A first value that is no number would pass for a title, so it is refused here.
    """
    units: list[str] = []
    lines = [line for line in reversed(above) if cells(line)]
    for depth, line in enumerate(lines):
        names = header_cells(line) if width > 1 or lacks_a_cell else [line]
        fits = len(names) == width or (lacks_a_cell and len(names) > width)
        if fits and _name_times(names):
            if depth and not is_comment(lines[0]) and re.search(r"\d", lines[0]):
                raise _no_number(path, lines[0])
            if units or not all(named_unit(w) for name in names for w in name_words(name)):
                return [" ".join(pair) for pair in zip_longest(names, units, fillvalue="")]
            units = names
        elif not depth and not is_comment(line) and re.fullmatch(_NO_VALUE, line):
            raise _no_number(path, line)
    return units


def _name_times(names: list[str]) -> bool:
    words = set(name_words(" ".join(names)))
    bounded = len(names) > 1 and words & START_WORDS and words & END_WORDS
    return bool(bounded) or any(parse_name(name)[0] == "t" for name in names)


def odd_time(path: Path, rows: list[list[str]]) -> InputError | None:
    """The error for rows whose times are no plain numbers, if the last has such a cell."""
    cells = (cell for row in rows[-1:] for cell in row if number(cell) is None)
    odd = next((cell for cell in cells if re.fullmatch(_ODD_TIME, cell)), None)
    fault = f"The times in {path}, such as {odd!r}, are no plain numbers."
    return InputError(fault, _PLAIN) if odd else None


def _no_number(path: Path, line: str) -> InputError:
    return InputError(f"The first value in {path} is no plain number: {line[:60]!r}.", _PLAIN)


def _unit_in_cells(path: Path, rows: list[list[str]], column: int) -> str:
    """The unit that follows each number of a column, as in "40 ms", if any does."""
    words = {" ".join(row[column + 1 : column + 2]) for row in rows}
    units = set(map(named_unit, words)) if len(words) <= len(MICROSECONDS) else {None}
    if len(units) > 1:
        raise InputError(f"The times in {path} are not all in one unit.", _PLAIN)
    return units.pop() or ""


def _places(row: list[str]) -> list[int]:
    return [c for c, cell in enumerate(row) if number(cell) is not None]


def _data_rows(path: Path, lines: Sequence[str]) -> dict[int, list[str]]:
    """The rows below any title and header, by line. All have numbers in the same places."""
    rows = {n: row for n, line in enumerate(lines) if not is_comment(line) and (row := cells(line))}
    numbered = [n for n, row in rows.items() if _places(row)]
    if not numbered:
        empty = InputError(f"{path} holds no times.", f"{_PLAIN} Save it as UTF-8.")
        raise odd_time(path, list(rows.values())) or empty
    typical = numbered[len(numbered) // 2]

    def is_data(n: int) -> bool:
        """A title such as "Take 2" has a number too, but is not laid out like the typical row."""
        places = set(_places(rows[n]))
        alike = separator(lines[n]) == separator(lines[typical])
        return len(places) == len(rows[n]) or (alike and places <= set(_places(rows[typical])))

    first = next(filter(is_data, numbered))
    rows = {n: row for n, row in rows.items() if n >= first}
    header = next((line for line in reversed(lines[:first]) if line.strip()), "")
    if len(header_cells(header)) == 1 and all(number(lines[n].strip()) is not None for n in rows):
        return {n: [lines[n].strip()] for n in rows}  # Under a single name, commas are decimal.
    places = _places(rows[typical])
    for n, row in rows.items():
        if _places(row) != places:
            raise InputError(
                f"Line {n + 1} of {path} is not like line {typical + 1}: {lines[n][:60]!r}.",
                _PLAIN,
            )
    return rows
