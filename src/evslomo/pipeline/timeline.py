"""The times of the output frames."""

import math
from fractions import Fraction
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from evslomo.core import FrameStream, InputError, Recording
from evslomo.core.limits import check_output_frames
from evslomo.core.recording import KEY_US
from evslomo.io.tables.times import read_times

DEFAULT_FACTOR = 8


def output_times(
    recording: Recording,
    factor: float | None = None,
    fps: float | str | None = None,
    times: ArrayLike | str | Path | None = None,
) -> np.ndarray:
    """Int64 microseconds in the recording's window, from at most one of the three choices."""
    if sum(choice is not None for choice in (factor, fps, times)) > 1:
        raise InputError("--factor, --fps and --times each set the output times.", "Give only one.")
    if times is not None:
        return _listed(recording, times)
    if fps is not None:
        return _evenly(recording, 1e6 / positive(fps, "--fps"), "--fps")
    factor = positive(DEFAULT_FACTOR if factor is None else factor, "--factor")
    return _evenly(recording, _step_us(recording.whole.key_frames, factor), "--factor")


def positive(amount: float | str, option: str) -> float:
    """The value of an option that is a positive number, or a fraction such as "24000/1001"."""
    try:
        value = float(Fraction(amount) if "/" in str(amount) else amount)
    except (TypeError, ValueError, ArithmeticError):
        value = math.nan
    if not 0 < value < math.inf:
        raise InputError(
            f"{option} cannot be {amount}.", "Give a positive number, such as 30 or 24000/1001."
        )
    return value


def _step_us(frames: FrameStream, factor: float) -> float:
    """The step nearest to the median interval over `factor` that ends on the last frame."""
    intervals = np.diff(frames.times_us)
    length_us = int(intervals.sum())
    # Even frames differ by the rounding of their times, which would add up over a long clip.
    count = len(intervals) if np.ptp(intervals) <= KEY_US else length_us / frames.interval_us
    return length_us / max(float(np.rint(factor * count)), 1)


def _evenly(recording: Recording, step_us: float, option: str) -> np.ndarray:
    origin_us = int(recording.whole.key_frames.times_us[0])
    first_us, last_us = (time_us - origin_us for time_us in recording.window_us)
    check_output_frames((last_us - first_us) / step_us + 1 if step_us else math.inf)
    if step_us < 1:
        raise InputError(f"With this {option}, frames would be under 1 µs apart.", "Lower it.")
    # A window that starts on a time of the full run has that run's very times.
    start = first_us / step_us
    if abs(round(start) * step_us - first_us) < 1:
        start = round(start)
    steps = start + np.arange((last_us - first_us + KEY_US) // step_us + 1)
    return np.unique(origin_us + np.rint(steps * step_us).astype(np.int64).clip(max=last_us))


def _listed(recording: Recording, listed: ArrayLike | str | Path) -> np.ndarray:
    start_us, end_us = recording.whole.window_us
    times = read_times(listed) if isinstance(listed, str | Path) else np.asarray(listed)
    numbers = times.ndim == 1 and len(times) and times.dtype.kind in "iuf"
    if not numbers or not np.isfinite(times).all():
        raise InputError("The list of output times is empty or not a list of numbers.")
    check_output_frames(len(times))
    times = np.rint(times).astype(np.int64)
    if len(stalled := np.flatnonzero(np.diff(times) <= 0)):
        n = stalled[0]
        raise InputError(
            f"Output times must rise, but {times[n + 1]} follows {times[n]}.", "Sort them."
        )
    if times[0] < start_us - KEY_US or times[-1] > end_us + KEY_US:
        raise InputError(
            f"Output times span {times[0]} to {times[-1]} µs, frames {start_us} to {end_us} µs.",
            "Give times within the recording, in microseconds on the frames' clock.",
        )
    first_us, last_us = recording.window_us
    times = times[(times >= first_us - KEY_US) & (times <= last_us + KEY_US)]
    if not len(times):
        raise InputError("No output time lies between --start and --end.", "Widen them.")
    return times
