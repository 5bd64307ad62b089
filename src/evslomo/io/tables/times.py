"""Lists of frame times, exposures and output times in text files."""

import re
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path

import numpy as np

from evslomo.core import InputError, warn
from evslomo.io.tables.columns import name_words, parse_name
from evslomo.io.tables.lists import END_WORDS, START_WORDS, NumberTable, odd_time, read_table
from evslomo.io.tables.units import LATEST_US, MICROSECONDS, frame_units

_MKV_TIMECODES = r"(?im)^#\s*time(code|stamp) format v[24]"  # These are in milliseconds.
_LONGEST_GAP_S = 2  # A layout's seconds are not believed if all frames are further apart.
_EXPOSURE_WORDS = {"exposure", "exposures", "exp", "shutter"}


@dataclass(frozen=True, eq=False)
class FrameTimes:
    """The middle and the length of each frame's exposure, as a file lists them.

    `values` are in the file's own unit, which is the first of `units`. Where there are several,
    the file leaves that open. `exposures` are in `exposure_unit`, or else in that of the values.
    `shift` is how many half exposures lie between a value and the middle.
    """

    path: Path
    values: np.ndarray
    units: list[str]
    exposures: np.ndarray | None = None
    exposure_unit: str | None = None
    shift: int = 0

    @classmethod
    def of(cls, path: Path, values: np.ndarray, unit: str | None) -> "FrameTimes":
        """`values` are integers, floats or `Decimal`s, in `unit` if that is known."""
        exact = np.array([Decimal(value) for value in values.tolist()], object)
        if not all(value.is_finite() for value in exact):
            raise InputError(f"{path} holds a frame time that is no number.", "Export it again.")
        rough = exact.astype(np.float64).clip(-1e30, 1e30)
        return cls(path, exact, [unit] if unit else frame_units(path, rough))

    @property
    def times_us(self) -> np.ndarray:
        times_us = _microseconds(self.path, self.values, self.units[0])
        exposures_us = self.exposures_us
        return times_us if exposures_us is None else times_us + self.shift * (exposures_us // 2)

    @property
    def exposures_us(self) -> np.ndarray | None:
        if self.exposures is None:
            return None
        return _microseconds(self.path, self.exposures, self.exposure_unit or self.units[0])

    def __getitem__(self, part: slice) -> "FrameTimes":
        exposures = None if self.exposures is None else self.exposures[part]
        return replace(self, values=self.values[part], exposures=exposures)


def read_times(path: str | Path, unit: str | None = None) -> np.ndarray:
    """A list of frame times as int64 microseconds, in the order of the file."""
    return read_frame_times(read_table(Path(path)), unit).times_us


def read_frame_times(
    table: NumberTable, unit: str | None, default_unit: str | None = None
) -> FrameTimes:
    """The unit is `unit`, or that in a header, or `default_unit`, or else inferred.

    Beside a column of times, a table may have one of exposures; or it has their starts and ends.
    """
    starts, ends = table.named(START_WORDS), table.named(END_WORDS)
    if len(starts) > 1:  # Those of the exposure, rather than of the readout.
        starts, ends = ([c for c in s if c in table.named(_EXPOSURE_WORDS)] for s in (starts, ends))
    lengths = [c for c in table.named(_EXPOSURE_WORDS) if c not in starts + ends]
    lengths = [c for c in lengths if not _looks_like_times(table, c)]
    bounded = len(starts) == len(ends) == 1
    if bounded and table.unit(ends[0]) not in (None, table.unit(starts[0])):
        raise InputError(f"The starts and ends in {table.path} differ in unit.", "Make them alike.")
    column = starts[0] if bounded else _time_column(table, lengths, unit)

    if re.search(_MKV_TIMECODES, table.title):
        default_unit = "ms"
    if default_unit == "s" and min(np.diff(table.columns[column]), default=0) > _LONGEST_GAP_S:
        default_unit = None
    stated = unit or table.unit(column) or default_unit
    listed = FrameTimes.of(table.path, table.values(column, stated), stated)
    if not (bounded or lengths):
        if column in starts + ends:
            warn(
                f"{table.path} lacks the exposures' lengths, so {table.names[column]} was taken "
                "as their middle."
            )
        return listed

    if bounded:
        exposure_unit = None
        exposures = table.values(ends[0], stated) - listed.values
    elif exposure_unit := table.unit(lengths[0]):
        exposures = table.values(lengths[0], exposure_unit)
    else:
        name = table.names[lengths[0]]
        warn(f"{table.path}: the column {name} was left out, as it names no unit like {name}_us.")
        return listed
    if min(exposures) < 0:
        raise InputError(f"An exposure in {table.path} ends before it starts.", "Correct it.")
    shift = (column in starts) - (column in ends)
    return replace(listed, exposures=exposures, exposure_unit=exposure_unit, shift=shift)


def read_exposures(path: Path, count: int) -> np.ndarray:
    """One exposure for each frame, or one for all: microseconds unless a header says otherwise."""
    table = read_table(path)
    named = table.named(_EXPOSURE_WORDS)
    column = named[0] if len(named) == 1 else _time_column(table, [], "us")
    values = table.columns[column]
    if not table.unit(column) and any(value % 1 for value in values) and max(values) < 100:
        raise InputError(
            f"The exposures in {path}, such as {values[0]}, do not look like microseconds.",
            "Add a first line that names their unit, such as exposure_ms.",
        )
    exposures_us = _column_us(table, column, "us")
    if len(exposures_us) not in (1, count) or exposures_us.min() < 0:
        raise InputError(
            f"{path} does not give an exposure for each of the {count} images.",
            "Correct it or remove it.",
        )
    return np.broadcast_to(exposures_us, count)


def read_output_times(path: str | Path, frame_times_us: np.ndarray) -> np.ndarray:
    """The times to make frames at, as microseconds on the clock of a recording's frames.

    The file has just that, unless its header names another unit. Seconds count from the first
    frame, unless they are past the recording's end that way and inside it on its clock.
    """
    table = read_table(Path(path))
    in_us = [c for c in table.columns if parse_name(table.names.get(c, "")) == ("t", "us")]
    column = in_us[0] if in_us else _time_column(table, [], None)
    values, unit = table.columns[column], table.unit(column)
    if not unit and len({round(value) for value in values}) < len(set(values)):
        raise InputError(
            f"The times in {path} are less than a microsecond apart.",
            "If they are seconds from the first frame, add a first line: time_s.",
        )
    times_us = _column_us(table, column, "us")
    first_us, last_us = int(frame_times_us[0]), int(frame_times_us[-1])
    on_clock = times_us.min() >= first_us and last_us - first_us < times_us.max() <= last_us
    return times_us + first_us if unit == "s" and not on_clock else times_us


def check_times(listed: Path, times_us: np.ndarray, source: Path, count: int) -> None:
    """Refuse a list that does not give each of a source's frames a later time than the last."""
    if len(times_us) != count:
        raise InputError(
            f"{listed} has {len(times_us)} times but {source} has {count} images.",
            "Give one time for each image, or pass another file with --timestamps.",
        )
    steps = np.diff(times_us)
    if steps.min(initial=1) == 0 and np.mean(steps == 0) >= 0.25:
        raise InputError(
            f"{listed} has only {len(np.unique(times_us))} different times for {count} images; "
            "they have lost digits, as when a spreadsheet saves 1.7E+15.",
            "Export them again with all their digits.",
        )
    if len(stalled := np.flatnonzero(steps <= 0)):
        raise InputError(
            f"Time {stalled[0] + 2} in {listed} is not later than the one before it.",
            "Give rising times, in the order of the images.",
        )


def _scale(unit: str) -> Decimal:
    return Decimal(str(MICROSECONDS[unit]))


def _column_us(table: NumberTable, column: int, default_unit: str) -> np.ndarray:
    unit = table.unit(column) or default_unit
    return _microseconds(table.path, table.values(column, unit), unit)


def _microseconds(path: Path, values: np.ndarray, unit: str) -> np.ndarray:
    """`Decimal`s keep every digit of Unix nanoseconds, which floats would round."""
    times = [round(value) for value in values * _scale(unit)]
    if max(map(abs, times), default=0) > LATEST_US:
        raise InputError(f"{path} holds a time too large to be in {unit}.", "Check its unit.")
    return np.array(times, np.int64)


def _looks_like_times(table: NumberTable, column: int) -> bool:
    """Whether a column named after the exposure says when it was, not how long."""
    return bool({"timestamp", "stamp", "mid", "middle"} & set(name_words(table.names[column])))


def _time_column(table: NumberTable, lengths: list[int], unit: str | None) -> int:
    """The column that the header calls time, or else the only one that is no counter."""
    candidates = [c for c in table.columns if c not in lengths]
    named = [c for c in candidates if parse_name(table.names.get(c, ""))[0] == "t"]
    counters = [c for c in candidates if all(np.diff(table.columns[c]) == 1)]
    fitting = named if len(named) == 1 else [c for c in candidates if c not in counters] or counters
    if len(fitting) != 1:
        raise InputError(
            f"{table.path} has {len(fitting)} columns of numbers that could be the times.",
            "Keep only the times, with a decimal point if any, or name the columns in a header: "
            "time_us, or exposure_start_us and exposure_end_us.",
        )
    (column,) = fitting
    values = table.columns[column]
    numbers_frames = column in counters and len(values) > 2 and values[0] in (0, 1)
    if numbers_frames and (error := odd_time(table.path, table.rows)):
        raise error
    # Beside an empty cell, a unit may be that cell's.
    if numbers_frames and table.title and (table.lacks_a_cell or not (unit or table.unit(column))):
        raise InputError(
            f"{table.path} holds frame numbers but no times.",
            "Add a column of times, as plain numbers without thousands separators.",
        )
    return column
