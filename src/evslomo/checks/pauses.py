"""Gaps in which the camera was not recording, as opposed to dropping a few frames."""

import numpy as np

# A gap is a pause if it is both this long and this many usual intervals.
_PAUSE_US, _PAUSE_INTERVALS = 2_000_000, 100


def is_pause(frames_us: np.ndarray) -> np.ndarray:
    """A bool for each gap between two or more frame times."""
    intervals_us = np.diff(frames_us)
    usual_us = np.quantile(intervals_us, 0.5, method="lower")
    return intervals_us > max(_PAUSE_US, _PAUSE_INTERVALS * usual_us)


def usual_interval_us(frames_us: np.ndarray) -> float:
    """The median interval, pauses aside."""
    return float(np.median(np.diff(frames_us)[~is_pause(frames_us)]))
