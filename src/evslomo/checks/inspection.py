"""What `evslomo inspect` finds, and how it is put for people."""

from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

import cv2
import numpy as np

from evslomo.checks.blur import Blur
from evslomo.checks.facts import EventFacts, FrameFacts, TriggerFacts
from evslomo.checks.flicker import Flicker
from evslomo.checks.repairs import Box
from evslomo.checks.sampling import window_us
from evslomo.checks.survey import survey, survey_events
from evslomo.core import Contrast, EventStream, Recording, Span

_WINDOWS = 8
_WINDOW_US = 40_000  # Flicker is sought in twice this, which gives 100 Hz within 0.3.
_USABLE_FIT = 0.3  # Thresholds that explain less of the frames' change are not shown.
_LISTED = 4
_UNIX_US = range(10**15, 4 * 10**15)  # Such times are dates, from 2001 to 2096.


@dataclass(frozen=True)
class Inspection:
    """What a recording holds and what is wrong with it. A missing stream has a count of 0.

    `origin_us` is the time of the first frame, or else of the first event. `hot_pixels` are (x, y)
    on the event sensor, whose view `flicker` covers too. The rest is taken after alignment,
    and is None without both streams. `overlap` is the share of the frames' time that lies between
    the first and last event. `agreement` is the correlation of events with frames, from -1 to 1,
    or None if the frames barely change. `blur` is how far things move in an exposure.
    """

    name: str
    events: EventFacts
    frames: FrameFacts
    triggers: TriggerFacts
    origin_us: int = 0
    hot_pixels: list[tuple[int, int]] = field(default_factory=list)
    mosaic: bool = False
    flicker: Flicker | None = None
    overlap: float | None = None
    agreement: float | None = None
    contrast: Contrast | None = None
    blur: Blur | None = None
    advice: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, recording: Recording) -> "Inspection":
        """The facts of each stream alone, so that defects have the sensor's own coordinates."""
        events, frames, stream = (
            EventFacts.of(recording.events),
            recording.whole.frames,
            recording.events,
        )
        found = cls(
            recording.name,
            events,
            FrameFacts.of(recording.frames),
            TriggerFacts(len(recording.triggers), int(recording.triggers.rising.sum())),
            int(frames.times_us[0]) if frames else events.first_us or 0,
        )
        if not (stream and events.count):
            return found
        defects = survey_events(stream, _windows(events))
        hot = [] if defects.hot is None else [(x, y) for y, x in np.argwhere(defects.hot).tolist()]
        return replace(found, hot_pixels=hot, mosaic=defects.mosaic, flicker=defects.flicker)

    def compared(self, aligned: Recording) -> "Inspection":
        """With what shows when the frames are set against the events of the `aligned` recording."""
        start_us, end_us = aligned.key_frames.times_us[[0, -1]].tolist()
        first_us = _first_us(aligned.events)
        lasting_us = (self.events.last_us or 0) - (self.events.first_us or 0)
        shared_us = (
            0 if first_us is None else min(end_us, first_us + lasting_us) - max(start_us, first_us)
        )
        estimates = survey(aligned)
        return replace(
            self,
            overlap=max(shared_us, 0) / (end_us - start_us),
            agreement=estimates.agreement,
            contrast=estimates.contrast if estimates.contrast.fit > _USABLE_FIT else None,
            blur=estimates.blur,
        )

    @property
    def flicker_hz(self) -> float | None:
        return self.flicker.hz if self.flicker else None

    @property
    def lamps(self) -> list[Box]:
        """A box on the sensor around each region that flickers, largest first."""
        if not self.flicker:
            return []
        count, labels = cv2.connectedComponents(self.flicker.lamps.astype(np.uint8))
        boxes = (Box.around(labels == label, self.events.size) for label in range(1, count))
        return sorted(boxes, key=lambda box: -box.width * box.height)

    @property
    def blur_px(self) -> float | None:
        return self.blur.px if self.blur and self.blur.known_exposure else None

    @property
    def event_origin_us(self) -> int:
        """What event times count from: the first frame, unless they are on another clock."""
        first_us, last_us = self.events.first_us or 0, self.events.last_us or 0
        one_clock = first_us <= (self.frames.last_us or first_us) and self.origin_us <= last_us
        return self.origin_us if one_clock else first_us

    def as_dict(self) -> dict[str, Any]:
        """Ready for JSON. Keys may be added within a version, but none changes its meaning."""
        facts = asdict(replace(self, flicker=None))
        del facts["flicker"], facts["blur"]
        return {
            "version": 1,
            **facts,
            "contrast": self.contrast and self.contrast._asdict(),
            "flicker_hz": self.flicker_hz,
            "lamps": self.lamps,
            "blur_px": self.blur_px,
        }

    def rows(self) -> list[tuple[str, str]]:
        """Labelled lines for people to read."""
        events, frames = self.events, self.frames
        rows = {"Frames": str(frames), "Events": str(events), "Triggers": str(self.triggers)}
        if frames.count:
            rows["Frame times"] = _times(frames, self.origin_us) + _clock(self.origin_us)
        if events.count:
            own_clock = not frames.count or self.event_origin_us != self.origin_us
            rows["Event times"] = _times(events, self.event_origin_us)
            rows["Event times"] += _clock(self.event_origin_us) if own_clock else ""
            places = [f"({x}, {y})" for x, y in self.hot_pixels]
            rows["Hot pixels"] = f"{len(places):,}: {_listed(places)}" if places else "0"
        if self.flicker:
            lamps = self.flicker.lamps
            where = f"over {lamps.mean():.0%} of the view, within {Box.around(lamps, events.size)}"
            rows["Flicker"] = f"{self.flicker.hz:.0f} Hz" + (f", {where}" if lamps.any() else "")
        if self.overlap is not None:
            rows["Overlap"] = f"events cover {self.overlap:.0%} of the frames' time"
        if self.agreement is not None:
            rows["Agreement"] = f"{self.agreement:.2f} (1 is perfect, 0 is unrelated)"
        if self.contrast:
            rows["Thresholds"] = f"ON {self.contrast.on:.2f}, OFF {self.contrast.off:.2f}"
        return list(rows.items())


def _windows(events: EventFacts) -> list[Span]:
    """Short spans, evenly spread over the events."""
    first_us, end_us = events.first_us or 0, (events.last_us or 0) + 1
    length_us = window_us(max(events.rates_hz), min(_WINDOW_US, end_us - first_us))
    step_us = max((end_us - first_us) // _WINDOWS, length_us)
    starts = range(first_us, end_us - length_us + 1, step_us)[:_WINDOWS]
    return [Span(start_us, start_us + length_us) for start_us in starts]


def _first_us(stream: EventStream | None) -> int | None:
    return next((int(chunk.t[0]) for chunk in stream or () if len(chunk)), None)


def _times(facts: EventFacts | FrameFacts, origin_us: int) -> str:
    first_s, last_s = (
        ((time_us or 0) - origin_us) / 1e6 for time_us in (facts.first_us, facts.last_us)
    )
    return f"{first_s:.3f} to {last_s:.3f} s"


def _clock(origin_us: int) -> str:
    """What time zero is in the file."""
    if origin_us in _UNIX_US:
        return f", from {datetime.fromtimestamp(origin_us / 1e6, UTC):%Y-%m-%d %H:%M:%S} UTC"
    return f", from {origin_us / 1e6:,.3f} s on the file's clock" if origin_us else ""


def _listed(items: list[str]) -> str:
    more = f" and {len(items) - _LISTED:,} more" if len(items) > _LISTED else ""
    return ", ".join(items[:_LISTED]) + more
