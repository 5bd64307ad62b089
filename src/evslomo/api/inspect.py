"""What a recording holds, and whether it will make good slow motion."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from evslomo.api.open import open as open_recording
from evslomo.checks.advice import advise
from evslomo.checks.facts import EventFacts, FrameFacts, Inspection, TriggerFacts
from evslomo.checks.survey import survey, survey_events
from evslomo.core import EventStream, InputError, Recording, Span
from evslomo.rig import Rig, aligned

_WINDOW_US = 40_000
_WINDOWS = 8
_USABLE_FIT = 0.3


def inspect(
    source: Recording | str | Path, *, rig: str | Path | Rig = "auto", **reading: Any
) -> Inspection:
    """Count every event, and look for defects in a sample. `reading` is passed to `open`."""
    recording = source if isinstance(source, Recording) else open_recording(source, **reading)
    found = Inspection(
        recording.name,
        EventFacts.of(recording.events),
        FrameFacts.of(recording.frames),
        TriggerFacts(len(recording.triggers), int(recording.triggers.rising.sum())),
    )
    if recording.events and found.events.count:
        found = _with_defects(found, recording.events)
        if found.frames.count > 1:
            found = _with_agreement(found, recording, rig)
    return replace(found, advice=[*found.advice, *advise(found)])


def _with_defects(found: Inspection, stream: EventStream) -> Inspection:
    """Sought before alignment, so that hot pixels have the sensor's own coordinates."""
    first_us, last_us = found.events.first_us or 0, found.events.last_us or 0
    step_us = max((last_us + 1 - first_us) // _WINDOWS, min(_WINDOW_US, last_us + 1 - first_us))
    starts = range(first_us, last_us + 2 - step_us, step_us)[:_WINDOWS]
    defects = survey_events(stream, [Span(t, t + min(step_us, _WINDOW_US)) for t in starts])
    hot = [] if defects.hot is None else [(x, y) for y, x in np.argwhere(defects.hot).tolist()]
    return replace(found, hot_pixels=hot, mosaic=defects.mosaic, flicker_hz=defects.flicker_hz)


def _with_agreement(found: Inspection, recording: Recording, rig: str | Path | Rig) -> Inspection:
    try:
        matched = aligned(recording, rig)
    except InputError as error:
        if rig != "auto":
            raise
        matched, found = recording, replace(found, advice=[" ".join(str(error).splitlines())])
    events = found.events if matched.events is recording.events else EventFacts.of(matched.events)
    start_us, end_us = matched.key_frames.times_us[[0, -1]].tolist()
    shared_us = min(end_us, events.last_us or 0) - max(start_us, events.first_us or 0)
    estimates = survey(matched)
    return replace(
        found,
        overlap=max(shared_us, 0) / (end_us - start_us),
        agreement=estimates.agreement,
        contrast=estimates.contrast if estimates.contrast.fit > _USABLE_FIT else None,
    )
