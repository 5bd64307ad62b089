"""Times in whatever unit a file uses, as int64 microseconds."""

import re
from pathlib import Path

import numpy as np

from evslomo.core import InputError, warn
from evslomo.io.hints import Hints

MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
UNIT_NAMES = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_SPELLINGS = {
    "s": r"s|secs?|seconds?",
    "ms": r"ms|msecs?|millis|milliseconds?",
    "us": r"[uμ]s|[uμ]secs?|micros|microseconds?",
    "ns": r"ns|nsecs?|nanos|nanoseconds?",
}
LATEST_US = 2**52  # The year 2112 on the Unix clock.
_LONGEST_US = 12 * 3600e6  # No recording of events lasts longer.
_CHANCE_TIMES = 20  # More different times do not all end in 000 by chance.
_USUAL_INTERVALS_US = (200, 2e6)  # From 5,000 frames a second down to one in two seconds.
TICK_US = 0.1  # What the clocks of Windows and .NET count.
_WINDOWS_TICKS = (1e17, 1e18)  # Today on those clocks.


def named_unit(word: str) -> str | None:
    """The unit that a word such as "µs" or "Seconds" names."""
    return next(
        (u for u, words in _SPELLINGS.items() if re.fullmatch(words, word.casefold())), None
    )


def to_microseconds(times: np.ndarray, unit: str) -> np.ndarray:
    """Integers never pass through floats, which would round Unix nanoseconds."""
    if times.dtype.kind == "f":
        with np.errstate(invalid="ignore", over="ignore"):
            scaled = np.rint(times.astype(np.float64, copy=False) * MICROSECONDS[unit])
        return np.nan_to_num(scaled, nan=2**62).clip(-(2**62), 2**62).astype(np.int64)
    whole = times.astype(np.int64, copy=False)
    if unit == "us":
        return whole
    return (whole + 500) // 1000 if unit == "ns" else whole * int(MICROSECONDS[unit])


def event_unit(path: Path, sample: np.ndarray, hints: Hints) -> str:
    """The unit of event times that do not state one. `sample` includes the first and the last.

    By convention whole numbers are microseconds and fractions are seconds. The frames, or the
    sheer size of the numbers, overrule that where they leave a single other reading.
    """
    sample, frames_us = sample[np.isfinite(sample)], hints.frame_times_us
    if not len(sample):
        return "us"
    first, last = float(sample.min()), float(sample.max())
    readings = ("us", "ns", "ms") if np.all(sample % 1 == 0) else ("s", "us", "ms")
    usual = readings[0]
    ranges = {unit: (first * MICROSECONDS[unit], last * MICROSECONDS[unit]) for unit in readings}
    ranges = {u: (a, b) for u, (a, b) in ranges.items() if b < LATEST_US and b - a < _LONGEST_US}
    fitting, shown = [], ""
    if frames_us is not None and len(frames_us) > 1:
        fitting = _fitting(ranges, usual, frames_us)
        shown = f", and the frames from {frames_us[0]} to {frames_us[-1]} µs"
    if not fitting:
        fitting = list(ranges)[:1]
        in_thousands = not np.any(sample % 1000) and len(set(sample)) > _CHANCE_TIMES
        # Beside frames whose own unit is in doubt, the two are compared later.
        if fitting == [usual] == ["us"] and in_thousands and hints.frames_timed:
            warn(f"{path}: all times end in 000. If they are nanoseconds, pass --time-unit ns.")
    if len(fitting) != 1:
        raise InputError(
            f"The event times in {path} run from {sample.min()} to {sample.max()}{shown}, "
            "which does not settle their unit.",
            f"Pass --time-unit with one of: {', '.join(fitting or MICROSECONDS)}.",
        )
    if fitting[0] != usual:
        name = UNIT_NAMES[fitting[0]]
        warn(f"{path}: event times were read as {name}; --time-unit overrules that.")
    return fitting[0]


def _fitting(
    ranges: dict[str, tuple[float, float]], usual: str, frames_us: np.ndarray
) -> list[str]:
    """The units under which the events suit the frames, whether or not they share a clock."""
    start, end = float(frames_us[0]), float(frames_us[-1])
    length = max(end - start, 1)
    alike, nested = [], []
    for unit, (first, last) in ranges.items():
        shared = min(last, end) - max(first, start)
        if shared >= (max(last, end) - min(first, start)) / 2:
            return [unit]
        tolerance = 2 if unit == "ms" else 10  # Events are seldom kept in milliseconds.
        if length / tolerance <= last - first <= length * tolerance:
            alike.append(unit)
        elif shared >= min(length, last - first) / 2 and (unit == usual or shared >= length / 2):
            nested.append(unit)
    return [unit for unit in nested if unit == usual] + alike or nested


def frame_units(path: Path, times: np.ndarray) -> list[str]:
    """The units that frame times could be in if they state none, the conventional one first.

    Those are the units that give a usual frame rate. Whole numbers are microseconds by convention,
    at any rate; fractions have no convention, so their rate must settle it.
    """
    latest = float(np.abs(times).max())
    if _WINDOWS_TICKS[0] <= latest < _WINDOWS_TICKS[1]:
        raise ticks_error(path, "ns")
    step = abs(float(np.median(np.diff(times)))) if len(times) > 1 else 0.0
    usual = [unit for unit, scale in MICROSECONDS.items() if is_usual_interval(step * scale)]
    if np.all(times % 1 == 0):
        if latest >= LATEST_US:
            return ["ns"]
        return list(dict.fromkeys(["us", *(usual or ["ns"])])) if step else ["us"]
    if len(usual) != 1:
        raise unit_question(path, step, usual)
    return usual


def is_usual_interval(interval_us: float) -> bool:
    return _USUAL_INTERVALS_US[0] <= interval_us <= _USUAL_INTERVALS_US[1]


def ticks_error(path: Path, other_unit: str) -> InputError:
    return InputError(
        f"The times in {path} look like ticks of 100 ns.",
        f"Subtract the first and divide them by 10, or pass --timestamps-unit {other_unit}.",
    )


def unit_question(path: Path, step: float, units: list[str]) -> InputError:
    """Ask which unit frame times are in that are `step` apart."""
    units = units if len(units) > 1 else list(MICROSECONDS)
    rates = (f"{unit} ({1e6 / (step * MICROSECONDS[unit] or np.inf):,g} fps)" for unit in units)
    return InputError(
        f"The times in {path} are {step:g} apart, which does not settle their unit.",
        f"Pass --timestamps-unit with {' or '.join(rates)}, or add a first line that names the "
        f"unit: {' or '.join(f'time_{unit}' for unit in units)}.",
    )
