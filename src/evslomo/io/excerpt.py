"""Part of a recording."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from evslomo.core import Events, EventStream, Recording, Span, Triggers


def events_during(recording: Recording, span: Span) -> Recording:
    """The recording with only the events and triggers of a span; the others are never read."""
    if not (stream := recording.events):
        return recording

    edges = recording.triggers
    kept = slice(*np.searchsorted(edges.t, span))
    triggers = Triggers(edges.t[kept], edges.rising[kept], edges.channel[kept])
    return replace(
        recording,
        events=replace(stream, read=partial(_read_during, stream, span)),
        triggers=triggers,
    )


def _read_during(stream: EventStream, span: Span, wanted: Span) -> Iterator[Events]:
    start_us = max(wanted.start_us, span.start_us)
    return stream.read(Span(start_us, max(start_us, min(wanted.end_us, span.end_us))))
