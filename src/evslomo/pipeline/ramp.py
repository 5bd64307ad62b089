"""Speed ramps: output times that are dense where the video is to play slowly."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from evslomo.core import InputError, Recording, Span, warn
from evslomo.core.limits import check_output_frames
from evslomo.io.tables.lists import read_table
from evslomo.io.tables.units import MICROSECONDS

_EASING = 0.15  # the most by which the step grows or shrinks from one output frame to the next
_QUIET_QUANTILE = 0.2  # of the gaps' event rates: the rate of noise and of steady motion
_ACTION_RATIO = 1.5  # the busiest gap stands out if its rate is this many times the quiet one
_FULL_ACTION = 0.5  # of the way from the quiet rate to the highest; there the ramp is slowest
_SAMPLES = 32  # of the speed, between two of the times at which it is given


def auto_ramp(recording: Recording, normal_us: float, slowest_us: float) -> np.ndarray:
    """Times in an aligned recording's window: `slowest_us` apart in action, else `normal_us`."""
    if recording.events is None:
        raise InputError(f"{recording.name} has no events for --ramp auto.", "Give a table.")
    first_us, last_us = recording.window_us
    bins = max(round((last_us - first_us) / recording.whole.key_frames.interval_us), 1)
    edges_us = np.linspace(0, last_us - first_us, bins + 1).astype(np.int64) + first_us
    counts = np.zeros(bins)
    for chunk in recording.events.read(Span(first_us, last_us)):
        counts += np.diff(np.searchsorted(chunk.t, edges_us))
    quiet, peak = np.quantile(counts, _QUIET_QUANTILE), counts.max()
    action = np.ones(bins)
    if peak > _ACTION_RATIO * quiet:
        action = ((counts - quiet) / (peak - quiet) / _FULL_ACTION).clip(0, 1)
    else:
        warn(f"No part of {recording.name} is busier than the rest, so all of it is slowed.")

    at_us = _subdivided(edges_us - first_us)
    wanted_us = normal_us * (slowest_us / normal_us) ** action
    wanted_us = np.append(wanted_us.repeat(_SAMPLES), wanted_us[-1])
    # A step that changes by a fixed share each frame changes at a fixed slope in scene time.
    slope_us = _EASING * at_us
    rising_us = np.minimum.accumulate(wanted_us - slope_us) + slope_us
    falling_us = np.minimum.accumulate((wanted_us + slope_us)[::-1])[::-1] - slope_us
    return first_us + _stepped(at_us, np.minimum(rising_us, falling_us))


def table_ramp(recording: Recording, table: str | Path | ArrayLike, normal_us: float) -> np.ndarray:
    """Times in the window, from rows of seconds since the first frame and speeds, 1 being normal.

    The speed eases from each row's to the next one's, and is steady before and after the table.
    """
    rows_s, speeds = _rows(table)
    first_us, last_us = recording.window_us
    rows_us = rows_s * 1e6 + (recording.whole.key_frames.times_us[0] - first_us)
    length_us = last_us - first_us
    at_us = _subdivided(np.unique([0, *rows_us.clip(0, length_us), length_us]))
    row, between = np.divmod(np.interp(at_us, rows_us, range(len(rows_us))), 1)
    eased = row + between**2 * (3 - 2 * between)
    speeds = np.exp(np.interp(eased, range(len(speeds)), np.log(speeds)))
    return first_us + _stepped(at_us, normal_us * speeds)


def _rows(table: str | Path | ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    name, unit = "The ramp", "s"
    if isinstance(table, str | Path):
        read = read_table(Path(table))
        columns = sorted(read.columns, key=lambda column: column in read.named({"speed"}))
        name, unit = str(table), read.unit(columns[0]) or unit
        table = np.array([read.columns[column] for column in columns], float).T
    try:
        times, speeds = np.asarray(table, float).T
        fits = np.isfinite(times + speeds).all() and (np.diff(times) > 0).all() and min(speeds) > 0
    except (TypeError, ValueError):
        fits = False
    if not fits:
        raise InputError(
            f"{name} is not a table of rising times and positive speeds.",
            "Write seconds from the first frame and a speed on each line: 0.5, 0.1 is ten times "
            "slower at 0.5 s.",
        )
    return times * MICROSECONDS[unit] / 1e6, speeds


def _subdivided(times_us: np.ndarray) -> np.ndarray:
    places = np.arange((len(times_us) - 1) * _SAMPLES + 1) / _SAMPLES
    return np.interp(places, range(len(times_us)), times_us)


def _stepped(at_us: np.ndarray, steps_us: np.ndarray) -> np.ndarray:
    """Times from 0 whose spacing is `steps_us` at the times `at_us`."""
    if steps_us.min() < 1:
        raise InputError("This ramp's frames would be under 1 µs apart.", "Raise its lowest speed.")
    frames = np.append(0, np.cumsum(np.diff(at_us) * 2 / (steps_us[1:] + steps_us[:-1])))
    check_output_frames(frames[-1] + 1)
    wanted = np.arange(int(frames[-1] + 1e-6) + 1)
    return np.unique(np.rint(np.interp(wanted, frames, at_us)).astype(np.int64))
