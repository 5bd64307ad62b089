"""How the event camera's clock relates to the frames'."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from evslomo.core import Size

_LISTED_DROPS = 8  # As many as fit on a line.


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

    @property
    def is_shared(self) -> bool:
        """Whether events and frames are on one clock, so that there is nothing to convert."""
        return not (self.offsets_us.any() or any(self.readout_us))

    @property
    def longest_delay_us(self) -> float:
        """How far the exposure of a frame's corner is from that of its centre."""
        return sum(map(abs, self.readout_us)) / 2

    def later(self, offset_us: float) -> "Clock":
        """The clock of events that are so much later still."""
        return replace(self, offsets_us=self.offsets_us + offset_us)

    def to_events(self, times_us: ArrayLike) -> np.ndarray:
        """Frame times on the event clock, as int64."""
        times = np.asarray(times_us, np.int64)
        return times + np.rint(np.interp(times, self.knots_us, self.offsets_us)).astype(np.int64)

    def to_frames(self, times_us: ArrayLike) -> np.ndarray:
        """Event times on the frames' clock, as int64."""
        times = np.asarray(times_us, np.int64)
        if not np.ptp(self.offsets_us):  # The usual case, and many times quicker.
            return times - round(self.offset_us)
        offsets = np.interp(times, self.knots_us + self.offsets_us, self.offsets_us)
        return times - np.rint(offsets).astype(np.int64)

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


@dataclass(frozen=True, eq=False)
class Pulses:
    """One way to pair trigger pulses with frames, and the clock that it gives.

    `exposures` says that pulses span the exposures, and do not just mark their starts. `exact`
    says that the middles of the exposures are known, from the pulses or from the frames. `dropped`
    lists the frames, counted from 0, that are followed by a pulse with no frame of its own.
    """

    clock: Clock
    paired: int
    exposures: bool
    exact: bool
    dropped: tuple[int, ...]

    def __str__(self) -> str:
        text = f"{self.paired} frames on {'exposure' if self.exposures else 'start'} pulses"
        if not self.dropped:
            return text
        gaps = ", ".join(f"{n} and {n + 1}" for n in self.dropped[:_LISTED_DROPS])
        unlisted = len(self.dropped[_LISTED_DROPS:])
        more = f" and in {unlisted} more gaps" if unlisted else ""
        return f"{text}, frame dropped between {gaps}{more}"
