"""Plain facts about each stream of a recording. Times are the file's own."""

from dataclasses import dataclass, field

import numpy as np

from evslomo.checks.pauses import is_pause, usual_interval_us
from evslomo.core import EventStream, FrameStream, Size, Span

_RATE_BINS = 256
_DROPPED = 1.5  # usual intervals between two frames, beyond which one is missing


@dataclass(frozen=True)
class EventFacts:
    """`rates_hz[i]` is the event rate in the `rate_step_us` from `first_us + i * rate_step_us`."""

    count: int = 0
    on: int = 0
    first_us: int | None = None
    last_us: int | None = None
    width: int | None = None
    height: int | None = None
    mean_rate_hz: float = 0.0
    rate_step_us: int = 0
    rates_hz: list[float] = field(default_factory=list)
    longest_silence: Span | None = None

    @property
    def size(self) -> Size:
        return Size(self.width or 1, self.height or 1)

    @classmethod
    def of(cls, stream: EventStream | None) -> "EventFacts":
        """One pass in constant memory: the rate's bins merge in pairs as the stream goes on."""
        if stream is None:
            return cls()
        bins, step_us, on, silence = np.zeros(_RATE_BINS, np.int64), 1, 0, None
        first_us = last_us = 0
        for chunk in filter(len, stream):
            if silence is None:
                first_us = last_us = int(chunk.t[0])
                silence = Span(first_us, first_us)
            waits = np.diff(chunk.t, prepend=last_us)
            if waits[n := waits.argmax()] > silence.duration_us:
                silence = Span(int(chunk.t[n] - waits[n]), int(chunk.t[n]))
            last_us = int(chunk.t[-1])
            while last_us - first_us >= step_us * _RATE_BINS:
                bins, step_us = np.pad(bins[::2] + bins[1::2], (0, _RATE_BINS // 2)), 2 * step_us
            bins += np.diff(
                np.searchsorted(chunk.t, first_us + step_us * np.arange(_RATE_BINS + 1))
            )
            on += int(np.count_nonzero(chunk.p > 0))
        if silence is None:
            return cls(width=stream.size.width, height=stream.size.height)
        count, duration_us = int(bins.sum()), last_us - first_us + 1
        whole_bins = bins[: duration_us // step_us]
        return cls(
            count,
            on,
            first_us,
            last_us,
            *stream.size,
            mean_rate_hz=count / duration_us * 1e6,
            rate_step_us=step_us,
            rates_hz=(whole_bins / step_us * 1e6).tolist(),
            longest_silence=silence,
        )

    def __str__(self) -> str:
        if not self.count:
            return "none"
        return (
            f"{self.count:,}, {self.width}x{self.height}, {self.on / self.count:.0%} ON, "
            f"{self.mean_rate_hz:,.0f} a second (peak {max(self.rates_hz):,.0f})"
        )


@dataclass(frozen=True)
class FrameFacts:
    """`fps` and `exposure_us` are medians.

    `dropped` frames are missing after `dropped_after`; those of the `pauses` do not count.
    """

    count: int = 0
    first_us: int | None = None
    last_us: int | None = None
    width: int | None = None
    height: int | None = None
    channels: int | None = None
    bits: int | None = None
    fps: float | None = None
    exposure_us: int | None = None
    dropped: int = 0
    dropped_after: list[int] = field(default_factory=list)
    pauses: list[Span] = field(default_factory=list)

    @classmethod
    def of(cls, frames: FrameStream | None) -> "FrameFacts":
        if not frames:
            return cls()
        [image], times = frames.read([0]), frames.times_us
        interval_us = usual_interval_us(times) if len(frames) > 1 else None
        paused = np.flatnonzero(is_pause(times)).tolist() if interval_us else []
        missing = np.maximum(np.ceil(np.diff(times) / (interval_us or 1) - _DROPPED), 0)
        missing[paused] = 0
        return cls(
            len(frames),
            int(times[0]),
            int(times[-1]),
            *frames.size,
            channels=3 if image.ndim == 3 else 1,
            bits=8 * image.itemsize,
            fps=interval_us and 1e6 / interval_us,
            exposure_us=int(np.median(frames.exposures_us)) or None,
            dropped=int(missing.sum()),
            dropped_after=np.flatnonzero(missing).tolist(),
            pauses=[Span(*times[n : n + 2].tolist()) for n in paused],
        )

    def __str__(self) -> str:
        if not self.count:
            return "none"
        kind = f"{self.bits}-bit {'RGB' if self.channels == 3 else 'grey'}"
        return (
            f"{self.count:,}, {self.width}x{self.height}, {kind}"
            + (f", {self.fps:.5g} fps, {self.dropped:,} dropped" if self.fps else "")
            + (f", exposure {self.exposure_us / 1e3:g} ms" if self.exposure_us else "")
        )


@dataclass(frozen=True)
class TriggerFacts:
    count: int = 0
    rising: int = 0

    def __str__(self) -> str:
        return f"{self.count:,} edges, {self.rising:,} rising" if self.count else "none"
