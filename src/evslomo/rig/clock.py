"""How the event camera's clock relates to the frames'."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from evslomo.core import FrameStream, Size


def latency_us(interval_us: float) -> float:
    """How late events may seem through no fault of the clock: real pixels lag in dim light."""
    return min(10_000, interval_us / 2)


@dataclass(frozen=True, eq=False)
class Clock:
    """The event clock is `offsets_us` ahead at the frame times `knots_us`, and linear between.

    `readout_us` is how much later a rolling shutter exposes the right edge than the left, and
    the bottom than the top. A frame's time is that of its centre.
    """

    knots_us: np.ndarray
    offsets_us: np.ndarray
    readout_us: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def linear(
        cls,
        times_us: np.ndarray,
        offset_us: float = 0.0,
        drift_ppm: float = 0.0,
        readout_us: tuple[float, float] = (0.0, 0.0),
    ) -> "Clock":
        """`offset_us` holds at the first of the frame times `times_us`."""
        knots = np.asarray(times_us)[[0, -1]]
        return cls(knots, offset_us + drift_ppm * 1e-6 * (knots - knots[0]), readout_us)

    @property
    def offset_us(self) -> float:
        return float(self.offsets_us[0])

    @property
    def drift_ppm(self) -> float:
        elapsed = self.knots_us - self.knots_us[0]
        return float(np.polyfit(elapsed, self.offsets_us - self.offsets_us[0], 1)[0] * 1e6)

    def to_events(self, times_us: ArrayLike) -> np.ndarray:
        """Frame times on the event clock, as int64."""
        times = np.asarray(times_us, np.int64)
        return times + np.rint(np.interp(times, self.knots_us, self.offsets_us)).astype(np.int64)

    def to_frames(self, times_us: ArrayLike) -> np.ndarray:
        """Event times on the frames' clock, as int64."""
        times = np.asarray(times_us, np.int64)
        offsets = np.interp(times, self.knots_us + self.offsets_us, self.offsets_us)
        return times - np.rint(offsets).astype(np.int64)

    def lags(self, other: "Clock", frames: FrameStream) -> bool:
        """Whether the pixels' latency can account for the difference from the `other` clock."""
        late = self.to_events(frames.times_us) - other.to_events(frames.times_us)
        allowed_us = latency_us(frames.interval_us)
        return bool(np.all((late > -allowed_us / 2) & (late < allowed_us)))

    def delay_us(self, x: np.ndarray, y: np.ndarray, size: Size) -> np.ndarray:
        """How long after a frame's time the points x, y of a grid over the frame are exposed."""
        across, down = self.readout_us
        return across * ((x + 0.5) / size.width - 0.5) + down * ((y + 0.5) / size.height - 0.5)

    def __str__(self) -> str:
        words = [f"events {self.offset_us / 1000:+.2f} ms"]
        if abs(self.drift_ppm) >= 0.5:
            words.append(f"drift {self.drift_ppm:+.0f} ppm")
        for direction, readout in zip(("across", "down"), self.readout_us, strict=True):
            if readout:
                words.append(f"readout {readout / 1000:+.1f} ms {direction}")
        return ", ".join(words)
