"""The HTML report of an inspection."""

from collections.abc import Iterator
from itertools import repeat
from pathlib import Path

import numpy as np

from evslomo.checks.inspection import Inspection
from evslomo.core import Events, Recording, Size, Span
from evslomo.imaging.images import resize, to_8bit
from evslomo.report.gallery import Gallery, Picture
from evslomo.report.html import Mark, View, rate_plot, write_page
from evslomo.report.pictures import count_picture, event_frame, events_over

_MOMENTS = 24
_LONGEST_WINDOW_US = 40_000  # Over longer, the events of moving things merge into a smear.
_WINDOW_EVENTS = 2_000_000  # fills the largest sensors


def write_report(found: Inspection, recording: Recording, path: Path) -> None:
    """Write the facts and advice, the event rate, and frames beside their events as recorded."""
    gallery = Gallery(lossless_if_small=True)
    for number, time_us, count, pictures in _moments(found, recording):
        gallery.offer(number, (time_us - found.origin_us) / 1e6, -count, pictures)
    view = View(
        found.name,
        recording.frames.size if recording.frames else found.events.size,
        gallery.records(),
        rate_plot(found.events, found.event_origin_us),
        marks=_marks(found),
        has_frames=found.frames.count > 0,
    )
    write_page("inspection.html", path, title=found.name, found=found, views=[view])


def _marks(found: Inspection) -> list[Mark]:
    """Each hot pixel; then what flickers, as runs of cells along each row."""
    width, height = found.events.size
    marks = [Mark("hot", x / width, y / height, 1 / width, 1 / height) for x, y in found.hot_pixels]
    if found.flicker:
        rows, columns = found.flicker.lamps.shape
        ends = np.argwhere(np.diff(found.flicker.lamps, prepend=False, append=False))
        for y, x, _, end in ends.reshape(-1, 4).tolist():
            marks.append(Mark("lamp", x / columns, y / rows, (end - x) / columns, 1 / rows))
    return marks


def _moments(
    found: Inspection, recording: Recording
) -> Iterator[tuple[int, int, int, dict[str, Picture]]]:
    """The number, time, event count and pictures of evenly spread moments."""
    frames, stream = recording.frames, recording.events if found.events.count else None
    if frames:
        numbers = np.unique(np.linspace(0, len(frames) - 1, _MOMENTS).round()).astype(int).tolist()
        times_us, window_us = frames.times_us[numbers].tolist(), 1e6 / (found.frames.fps or 1)
    else:
        first_us, last_us = found.events.first_us or 0, found.events.last_us or 0
        numbers, window_us = list(range(_MOMENTS if stream else 0)), (last_us - first_us) / _MOMENTS
        times_us = [first_us + round((n + 0.5) * window_us) for n in numbers]
    full_us = 1e6 * _WINDOW_EVENTS / max([1, *found.events.rates_hz])
    half_us = max(round(min(window_us, _LONGEST_WINDOW_US, full_us) / 2), 1)
    spans = [Span(time_us - half_us, time_us + half_us) for time_us in times_us]
    images = map(to_8bit, frames.read(numbers)) if frames else repeat(None)
    windows = stream.windows(spans) if stream else repeat(None)

    for number, time_us, image, events in zip(numbers, times_us, images, windows, strict=False):
        pictures = {} if image is None else {"frame": Picture(image)}
        if stream and events is not None:
            note = f"{len(events):,} in {half_us / 500:g} ms"
            pictures |= _event_pictures(events, stream.size, image, note)
        yield number, time_us, len(events or ()), pictures


def _event_pictures(
    events: Events, grid: Size, image: np.ndarray | None, note: str
) -> dict[str, Picture]:
    size = grid if image is None else Size.of(image)
    pictures = {
        "event counts": Picture(resize(count_picture(events, grid), size), note, brightens=False),
        "events": Picture(resize(event_frame(events, grid), size), note, brightens=False),
    }
    if image is not None:
        pictures["events on the frame"] = Picture(events_over(image, events, grid), note)
    return pictures
