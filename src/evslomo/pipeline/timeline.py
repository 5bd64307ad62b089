"""The times of the output frames."""

import math

import numpy as np
from numpy.typing import ArrayLike

from evslomo.core import FrameStream, InputError
from evslomo.core.limits import check_output_frames

KEY_US = 2  # an output time this close to a key frame's is that frame


def output_times(
    frames: FrameStream,
    factor: float | None = None,
    fps: float | None = None,
    times_us: ArrayLike | None = None,
) -> np.ndarray:
    """Int64 microseconds from at most one of the three choices; by default a factor of 8."""
    if sum(choice is not None for choice in (factor, fps, times_us)) > 1:
        raise InputError("--factor, --fps and --times each set the output times.", "Give only one.")
    start, end = int(frames.times_us[0]), int(frames.times_us[-1])
    if times_us is not None:
        return _checked(np.asarray(times_us), start, end)

    name, amount = (
        ("--fps", fps) if fps is not None else ("--factor", 8 if factor is None else factor)
    )
    if not 0 < amount < math.inf:
        raise InputError(f"{name} cannot be {amount:g}.", "Give a positive number.")
    step_us = (1e6 if fps is not None else frames.interval_us) / amount
    check_output_frames((end - start) / step_us + 1)
    if step_us < 1:
        raise InputError(
            f"With {name} {amount:g}, frames would be under 1 µs apart.", f"Lower {name}."
        )
    if fps is not None:
        offsets = np.arange((end - start + KEY_US) // step_us + 1) * step_us
    else:
        offsets = np.linspace(0, end - start, max(_steps(frames, amount), 1) + 1)
    return np.unique(start + np.rint(offsets).astype(np.int64).clip(max=end - start))


def _steps(frames: FrameStream, factor: float) -> int:
    intervals = np.diff(frames.times_us)
    # Even frames differ by the rounding of their times, which would add up over a long clip.
    even = np.ptp(intervals) <= KEY_US
    return round(factor * (len(intervals) if even else int(intervals.sum()) / frames.interval_us))


def _checked(times: np.ndarray, start: int, end: int) -> np.ndarray:
    if times.ndim != 1 or not len(times) or not np.isfinite(times).all():
        raise InputError("The list of output times is empty or not a list of numbers.")
    check_output_frames(len(times))
    times = np.rint(times).astype(np.int64)
    if len(stalled := np.flatnonzero(np.diff(times) <= 0)):
        n = stalled[0]
        raise InputError(
            f"Output times must rise, but {times[n + 1]} follows {times[n]}.", "Sort them."
        )
    if times[0] < start - KEY_US or times[-1] > end + KEY_US:
        raise InputError(
            f"Output times span {times[0]} to {times[-1]} µs, but frames {start} to {end} µs.",
            "Give times within the recording, in microseconds on the frames' clock.",
        )
    return times
