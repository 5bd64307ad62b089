"""Times and rates as users give them, and as an output's metadata and labels tell them."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from evslomo.core import InputError
from evslomo.core.recording import KEY_US


@dataclass(frozen=True)
class SceneTime:
    """An output's first frame and the recording's first (`origin_us`), on the frames' clock.

    `capture_fps` is the output's rate in scene time; None if its frames are unevenly spaced.
    """

    origin_us: int
    first_us: int
    capture_fps: float | None

    @classmethod
    def of(cls, times_us: np.ndarray, origin_us: int) -> "SceneTime":
        return cls(int(origin_us), int(times_us[0]), _rate(times_us))

    def tags(self) -> dict[str, str]:
        """Players show only the comment; programs can read the other tags."""
        return {
            "comment": f"Scene time {self}",
            "capture_fps": f"{self.capture_fps:.10g}" if self.capture_fps else "variable",
            "first_time_s": seconds(self.first_us - self.origin_us),
            "first_time_us": str(self.first_us),
        }

    def __str__(self) -> str:
        rate = f" at {self.capture_fps:.10g} fps" if self.capture_fps else ""
        return f"from {seconds(self.first_us - self.origin_us)} s{rate}"


def seconds(duration_us: int) -> str:
    return f"{duration_us / 1e6:.6f}"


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


def _rate(times_us: np.ndarray) -> float | None:
    """The rate with the fewest digits that these rounded times can have come from."""
    if len(times_us) < 2 or np.ptp(np.diff(times_us)) > KEY_US:
        return None
    steps, length_us = len(times_us) - 1, int(times_us[-1] - times_us[0])
    rates = (float(f"{1e6 * steps / max(length_us, 1):.{digits}g}") for digits in range(1, 18))
    slack_us = max(1, length_us * 1e-6)  # No camera's clock is better than a part in a million.
    return next((rate for rate in rates if abs(1e6 * steps / rate - length_us) < slack_us), None)
