"""Short tables of numbers in text files, read whole and with every digit kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from evslomo.core import InputError
from evslomo.core.limits import MAX_PIECE_BYTES, check_declared
from evslomo.io.tables.columns import name_words, parse_name
from evslomo.io.tables.text import cells, header_cells, is_comment, number, separator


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


def read_table(path: Path) -> NumberTable:
    if not path.is_file():
        raise InputError(f"{path} is not a file.", "Give a text file with one time a line.")
    check_declared(path.stat().st_size, MAX_PIECE_BYTES, "bytes", path)
    lines = path.read_text("utf-8-sig", errors="replace").splitlines()
    rows = _data_rows(path, lines)
    first, row = next(iter(rows.items()))
    columns = {c: np.array([number(row[c]) for row in rows.values()]) for c in _places(row)}
    names = dict(enumerate(_header(lines[:first], len(row))))
    lacks_a_cell = lines[first].rstrip(" ")[-1] in ",;\t"
    title = "\n".join(lines[:first])
    return NumberTable(path, columns, names, list(rows.values()), title, lacks_a_cell)


def _header(above: Sequence[str], width: int) -> list[str]:
    """The lowest line that has a name for each column, one of them a time or a unit."""
    for line in reversed(above):
        names = header_cells(line) if width > 1 else [line]
        if len(names) == width and any(parse_name(name)[0] == "t" for name in names):
            return names
    return []


def _places(row: list[str]) -> list[int]:
    return [c for c, cell in enumerate(row) if number(cell) is not None]


def _data_rows(path: Path, lines: Sequence[str]) -> dict[int, list[str]]:
    """The rows below any title and header, by line. All have numbers in the same places."""
    rows = {n: row for n, line in enumerate(lines) if not is_comment(line) and (row := cells(line))}
    numbered = [n for n, row in rows.items() if _places(row)]
    if not numbered:
        raise InputError(f"{path} holds no times.", "Write one a line, as plain UTF-8 text.")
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
                "Write one time a line, as a plain number, with a decimal point if any.",
            )
    return rows
