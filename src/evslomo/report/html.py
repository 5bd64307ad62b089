"""Reports as single HTML files that need no network, and the report of an inspection."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np

from evslomo.checks.facts import EventFacts, Inspection
from evslomo.core import Recording, Size, Span
from evslomo.imaging.images import as_rgb8, resize, to_8bit
from evslomo.io.staging import staged
from evslomo.report.gallery import Gallery
from evslomo.report.pictures import count_picture, event_frame
from evslomo.report.plots import Plot, plot

SECONDS = "seconds from the start"
_MOMENTS = 24
_LONGEST_WINDOW_US = 40_000


@dataclass
class View:
    """What the viewer shows at once. `timelines` are the plots over the shots' time."""

    title: str
    shots: list[dict[str, Any]]
    timelines: list[Plot]
    plots: list[Plot] = field(default_factory=list)


def write_page(template: str, path: Path, **values: Any) -> None:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("evslomo.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    path.write_text(templates.get_template(template).render(values), "utf-8", "replace")


def rate_plot(facts: EventFacts, start_us: int, over: Plot | None = None) -> list[Plot]:
    """Nothing without events. With `over`, the time axis is that plot's."""
    if facts.first_us is None:
        return []
    times_us = facts.first_us + facts.rate_step_us * (np.arange(len(facts.rates_hz)) + 0.5)
    scale, unit = (1e6, "millions") if max(facts.rates_hz) >= 1e6 else (1e3, "thousands")
    rates = {f"{unit} a second": np.divide(facts.rates_hz, scale)}
    seconds = (times_us - start_us) / 1e6
    return [plot("Event rate", SECONDS, seconds, rates, over.x_range if over else None)]


def inspection_report(
    found: Inspection, recording: Recording, path: str | Path, overwrite: bool = False
) -> None:
    """Write the facts and advice, the event rate, and frames beside their events as recorded."""
    frames, events = found.frames, found.events
    start_us = (frames.first_us if frames.count else events.first_us) or 0
    gallery = Gallery()
    for number, time_us, count, images in _moments(found, recording):
        gallery.offer(number, (time_us - start_us) / 1e6, -count, images)
    first_us, last_us = events.first_us or 0, events.last_us or 0
    one_clock = first_us <= (frames.last_us or first_us) and start_us <= last_us
    view = View(
        found.name, gallery.records(), rate_plot(events, start_us if one_clock else first_us)
    )
    with staged(path, overwrite) as draft:
        write_page("inspection.html", draft, title=found.name, found=found, views=[view])


def _moments(
    found: Inspection, recording: Recording
) -> Iterator[tuple[int, int, int, dict[str, tuple[np.ndarray, str]]]]:
    """The number, time, event count and pictures of evenly spread moments."""
    frames, stream = recording.frames, recording.events if found.events.count else None
    if frames:
        numbers = np.unique(np.linspace(0, len(frames) - 1, _MOMENTS).round()).astype(int).tolist()
        times_us, window_us = frames.times_us[numbers].tolist(), 1e6 / (found.frames.fps or 1)
    else:
        first_us, last_us = found.events.first_us or 0, found.events.last_us or 0
        numbers, window_us = list(range(_MOMENTS if stream else 0)), (last_us - first_us) / _MOMENTS
        times_us = [first_us + round((n + 0.5) * window_us) for n in numbers]
    half_us = max(round(min(window_us, _LONGEST_WINDOW_US) / 2), 1)
    spans = [Span(time_us - half_us, time_us + half_us) for time_us in times_us]
    images = frames.read(numbers) if frames else repeat(None)
    windows = stream.windows(spans) if stream else repeat(None)

    for number, time_us, image, events in zip(numbers, times_us, images, windows, strict=False):
        layers = {} if image is None else {"frame": (to_8bit(image), "")}
        if stream and events is not None:
            size = stream.size if image is None else Size.of(image)
            note = f"{len(events):,} in {half_us / 500:g} ms"
            polarities = resize(event_frame(events, stream.size), size)
            layers["event counts"] = (resize(count_picture(events, stream.size), size), note)
            layers["events"] = (polarities, note)
            if image is not None:
                pale = as_rgb8(image) // 2 + 128
                layers["events on the frame"] = (
                    cv2.multiply(pale, polarities, scale=1 / 255),
                    note,
                )
        yield number, time_us, len(events or ()), layers
