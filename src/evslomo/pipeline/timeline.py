"""The times of the output frames."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from evslomo.checks.pauses import is_pause, usual_interval_us
from evslomo.core import InputError, Recording, warn
from evslomo.core.limits import check_output_frames
from evslomo.core.recording import KEY_US
from evslomo.io.scene_time import positive, seconds
from evslomo.io.tables.times import read_output_times
from evslomo.pipeline.ramp import auto_ramp, table_ramp

DEFAULT_FACTOR = 8


@dataclass(frozen=True, eq=False)
class Timeline:
    """The user's choice of output times: one of the first three, or a `ramp`.

    With the ramp "auto", `factor` or `fps` is how slow it gets.
    """

    factor: float | None = None
    fps: float | str | None = None
    times: ArrayLike | str | Path | None = None
    ramp: ArrayLike | str | Path | None = None

    def __post_init__(self) -> None:
        rates = (self.factor is not None) + (self.fps is not None)
        if self.needs_events:
            rates = max(rates - 1, 0)
        if rates + (self.times is not None) + (self.ramp is not None) > 1:
            raise InputError(
                "--factor, --fps, --times and --ramp each set the output times.", "Give only one."
            )

    @property
    def needs_events(self) -> bool:
        """Whether the times follow the events, which must then be aligned."""
        return isinstance(self.ramp, str) and self.ramp == "auto"

    def times_us(self, recording: Recording, playback_fps: float | str | None = None) -> np.ndarray:
        """Int64 microseconds in the recording's window. A ramp's speeds are at `playback_fps`."""
        if self.times is not None:
            return _listed(recording, self.times)
        normal_us = 1e6 / playback_rate(recording, playback_fps)
        interval_us, parts = usual_interval_us(recording.whole.key_frames.times_us), []
        for keys_us, part in _stretches(recording):
            step_us = self._step_us(keys_us, interval_us)
            if self.ramp is None:
                parts.append(_evenly(int(keys_us[0]), *part.window_us, step_us))
            elif self.needs_events:
                parts.append(auto_ramp(part, normal_us, step_us))
            else:
                parts.append(table_ramp(part, self.ramp, normal_us))
            check_output_frames(sum(map(len, parts)))
        return np.concatenate(parts)

    def _step_us(self, keys_us: np.ndarray, interval_us: float) -> float:
        """For a factor, the step nearest to its share of the interval that ends on a frame."""
        if self.fps is not None:
            return 1e6 / positive(self.fps, "--fps")
        factor = positive(DEFAULT_FACTOR if self.factor is None else self.factor, "--factor")
        intervals_us, length_us = np.diff(keys_us), int(keys_us[-1] - keys_us[0])
        if not length_us:
            return interval_us / factor
        # Even frames differ by the rounding of their times, which would add up over a long clip.
        count = len(intervals_us) if np.ptp(intervals_us) <= KEY_US else length_us / interval_us
        return length_us / max(float(np.rint(factor * count)), 1)


def output_times(
    recording: Recording,
    factor: float | None = None,
    fps: float | str | None = None,
    times: ArrayLike | str | Path | None = None,
) -> np.ndarray:
    """Int64 microseconds in the recording's window, from at most one of the three choices."""
    return Timeline(factor, fps, times).times_us(recording)


def playback_rate(recording: Recording, given: float | str | None) -> float:
    """Frames a second of the video: as given, or else the input's."""
    if given is None:
        return 1e6 / usual_interval_us(recording.whole.key_frames.times_us)
    return positive(given, "--playback-fps")


def _stretches(recording: Recording) -> list[tuple[np.ndarray, Recording]]:
    """The window cut at pauses: each part with the times of all frames between those pauses."""
    keys_us, (first_us, last_us) = recording.whole.key_frames.times_us, recording.window_us
    parts = [
        (
            times_us,
            recording.between(max(int(times_us[0]), first_us), min(int(times_us[-1]), last_us)),
        )
        for times_us in np.split(keys_us, np.flatnonzero(is_pause(keys_us)) + 1)
        if times_us[0] <= last_us and times_us[-1] >= first_us
    ]
    if not parts:  # The window lies inside a pause, so that is what the user wants to see.
        return [(keys_us[:1], recording)]
    starts_us, ends_us = zip(*(part.window_us for _, part in parts), strict=True)
    breaks = zip((first_us, *ends_us), (*starts_us, last_us), strict=True)
    if left_out := [(start, end) for start, end in breaks if start < end]:
        start, end = (seconds(time_us - keys_us[0]) for time_us in left_out[0])
        more = f", as are {len(left_out) - 1} more" if left_out[1:] else ""
        warn(
            f"{recording.name} has no frames from {start} to {end} s. That pause is left out"
            f"{more}; to fill it, give --times."
        )
    return parts


def _evenly(origin_us: int, first_us: int, last_us: int, step_us: float) -> np.ndarray:
    """Times from `first_us`. If that is a step from `origin_us`, they are those steps exactly."""
    check_output_frames((last_us - first_us) / step_us + 1 if step_us else math.inf)
    if step_us < 1:
        raise InputError("The frames would be under 1 µs apart.", "Lower --factor or --fps.")
    start = (first_us - origin_us) / step_us
    if abs(round(start) - start) * step_us < 1:
        start = round(start)
    steps = start + np.arange((last_us - first_us + KEY_US) // step_us + 1)
    return np.unique((origin_us + np.rint(steps * step_us).astype(np.int64)).clip(max=last_us))


def _listed(recording: Recording, listed: ArrayLike | str | Path) -> np.ndarray:
    start_us, end_us = recording.whole.window_us
    if isinstance(listed, str | Path):
        listed = read_output_times(listed, recording.whole.key_frames.times_us)
    times = np.asarray(listed)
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
            "Give times within the recording, in microseconds on the frames' clock, or in "
            "seconds from the first frame under the header time_s.",
        )
    first_us, last_us = recording.window_us
    times = times[(times >= first_us - KEY_US) & (times <= last_us + KEY_US)]
    if not len(times):
        raise InputError("No output time lies between --start and --end.", "Widen them.")
    return times
