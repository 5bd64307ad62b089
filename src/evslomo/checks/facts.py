"""Plain facts about a recording, as `evslomo inspect` reports them. Times are the file's own."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from evslomo.core import Contrast, EventStream, FrameStream, Span

_RATE_BINS = 256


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


@dataclass(frozen=True)
class FrameFacts:
    """`fps` and `exposure_us` are medians. `dropped` frames are missing after `dropped_after`."""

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

    @classmethod
    def of(cls, frames: FrameStream | None) -> "FrameFacts":
        if not frames:
            return cls()
        [image], times = frames.read([0]), frames.times_us
        interval_us = frames.interval_us if len(frames) > 1 else None
        missing = np.maximum(np.ceil(np.diff(times) / (interval_us or 1) - 1.5), 0)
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
        )


@dataclass(frozen=True)
class TriggerFacts:
    count: int = 0
    rising: int = 0


@dataclass(frozen=True)
class Inspection:
    """What a recording holds and what is wrong with it. A missing stream has a count of 0.

    `overlap` is the share of the frames' time that lies between the first and last event.
    `hot_pixels` are (x, y). `agreement` is the correlation of events with frames, from -1 to 1, or
    None if the frames barely change. `overlap`, `agreement` and `contrast` are taken after
    alignment, and are None without both streams.
    """

    name: str
    events: EventFacts
    frames: FrameFacts
    triggers: TriggerFacts
    hot_pixels: list[tuple[int, int]] = field(default_factory=list)
    mosaic: bool = False
    flicker_hz: float | None = None
    overlap: float | None = None
    agreement: float | None = None
    contrast: Contrast | None = None
    advice: list[str] = field(default_factory=list)

    def as_dict(self) -> dict[str, Any]:
        """Ready for JSON. Keys may be added within a version, but none changes its meaning."""
        return {"version": 1, **asdict(self), "contrast": self.contrast and self.contrast._asdict()}

    def rows(self) -> list[tuple[str, str]]:
        """Labelled lines for people to read."""
        events, frames = self.events, self.frames
        rows = dict.fromkeys(["Frames", "Events", "Triggers"], "none")
        if frames.count:
            kind = f"{frames.bits}-bit {'RGB' if frames.channels == 3 else 'grey'}"
            rows["Frames"] = (
                f"{frames.count:,}, {frames.width}x{frames.height}, {kind}"
                + (f", {frames.fps:.5g} fps, {frames.dropped:,} dropped" if frames.fps else "")
                + (f", exposure {frames.exposure_us / 1e3:g} ms" if frames.exposure_us else "")
            )
            rows["Frame times"] = _stretch(frames)
        if self.triggers.count:
            rows["Triggers"] = f"{self.triggers.count:,} edges, {self.triggers.rising:,} rising"
        if events.count:
            rows["Events"] = (
                f"{events.count:,}, {events.width}x{events.height}, "
                f"{events.on / events.count:.0%} ON, "
                f"{events.mean_rate_hz:,.0f} a second (peak {max(events.rates_hz):,.0f})"
            )
            rows["Event times"] = _stretch(events)
            rows["Hot pixels"] = f"{len(self.hot_pixels):,}"
        if self.overlap is not None:
            rows["Overlap"] = f"events cover {self.overlap:.0%} of the frames' time"
        if self.agreement is not None:
            rows["Agreement"] = f"{self.agreement:.2f} (1 is perfect, 0 is unrelated)"
        if self.contrast:
            rows["Thresholds"] = f"ON {self.contrast.on:.2f}, OFF {self.contrast.off:.2f}"
        return list(rows.items())


def _stretch(facts: EventFacts | FrameFacts) -> str:
    seconds = ((facts.last_us or 0) - (facts.first_us or 0)) / 1e6
    return f"{facts.first_us} to {facts.last_us} µs ({seconds:.3f} s)"
