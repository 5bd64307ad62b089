"""Lists of times in text files."""

from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

import numpy as np

from evslomo.core import InputError
from evslomo.core.limits import MAX_PIECE_BYTES, check_declared
from evslomo.io.tables.columns import parse_name
from evslomo.io.tables.text import cells, header_cells, is_comment, number, separator
from evslomo.io.tables.units import LATEST_US, MICROSECONDS, list_unit


def read_times(path: str | Path, unit: str | None = None) -> np.ndarray:
    """A list of times, one a line, as int64 microseconds in the order of the file.

    The unit is `unit`, or that in a header, or else inferred; see `list_unit`.
    """
    return read_timed_rows(Path(path), unit)[0]


def read_timed_rows(path: Path, unit: str | None) -> tuple[np.ndarray, list[list[str]]]:
    """The times of a table that may have other columns, such as file names, and its rows."""
    if not path.is_file():
        raise InputError(f"{path} is not a file.", "Give a text file with one time a line.")
    check_declared(path.stat().st_size, MAX_PIECE_BYTES, "bytes", path)
    lines = path.read_text("utf-8-sig", errors="replace").splitlines()
    rows = _data_rows(path, lines)
    first, row = next(iter(rows.items()))
    numeric = {c: np.array([number(row[c]) for row in rows.values()]) for c in _places(row)}
    column, header_unit = _time_column(path, numeric, lines[:first], len(row))
    values = numeric[column]
    counts = len(values) > 2 and values[0] in (0, 1) and all(np.diff(values) == 1)
    lacks_a_cell = lines[first].rstrip(" ")[-1] in ",;\t"  # The unit may be that cell's.
    if first and counts and (lacks_a_cell or not (unit or header_unit)):
        raise InputError(f"{path} holds frame numbers but no times.", "Add a column of times.")
    unit = unit or header_unit or list_unit(path, values.astype(np.float64).clip(-1e30, 1e30))
    scale = Decimal(str(MICROSECONDS[unit]))
    times = [round(value * scale) for value in values]
    if max(map(abs, times)) > LATEST_US:
        raise InputError(f"{path} holds a time too large to be in {unit}.", "Check its unit.")
    return np.array(times, np.int64), list(rows.values())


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


def _time_column(
    path: Path, numeric: dict[int, np.ndarray], above: Sequence[str], width: int
) -> tuple[int, str | None]:
    """The column of times and its unit, by the header or as the only one that is no counter."""
    for line in reversed(above):
        names = header_cells(line) if width > 1 else [line]
        units = {c: u for c, (role, u) in enumerate(map(parse_name, names)) if role == "t"}
        named = [c for c in units if c in numeric]
        if len(names) == width and len(named) == 1:
            return named[0], units[named[0]]
    counters = [c for c, values in numeric.items() if all(np.diff(values) == 1)]
    others = [c for c in numeric if c not in counters] or counters
    if len(others) != 1:
        raise InputError(
            f"{path} has {len(others)} columns of numbers that could be the times.",
            "Keep only the times, with a decimal point if any, or call them time in a header.",
        )
    return others[0], None


def check_times(listed: Path, times_us: np.ndarray, source: Path, count: int) -> None:
    """Refuse a list that does not give each of a source's frames a later time than the last."""
    if len(times_us) != count:
        raise InputError(
            f"{listed} has {len(times_us)} times but {source} has {count} images.",
            "Give one time for each image, or pass another file with --timestamps.",
        )
    if len(stalled := np.flatnonzero(np.diff(times_us) <= 0)):
        raise InputError(
            f"Time {stalled[0] + 2} in {listed} is not later than the one before it.",
            "Give rising times, in the order of the images.",
        )
