"""The unit of whole-number frame times that fit several, by how long the events last.

Units are a thousand times apart, so lengths within a factor of ten point to one of them. The events
must have been read without the frames' times, or one guess would lean on the other.
"""

from pathlib import Path

import numpy as np

from evslomo.core import ALL_TIME, EventStream, Span, warn
from evslomo.io.tables.times import FrameTimes
from evslomo.io.tables.units import (
    MICROSECONDS,
    TICK_US,
    UNIT_NAMES,
    is_usual_interval,
    ticks_error,
    unit_question,
)

_MOST_EVENTS_HZ = 300  # For each pixel, over a whole sensor: more than any sustains.
# By what factor the streams' lengths may differ: to raise a doubt, to settle one, and for ticks,
# which are only ten times from microseconds.
_SIMILAR, _ALIKE, _EQUAL = 10, 2, 1.25


def confirmed_unit(listed: FrameTimes, events: EventStream | None) -> str:
    """One of `listed.units`, or else a question to the user."""
    times, others = listed.times_us, listed.units[1:]
    step, length = float(np.median(np.diff(times))), int(times[-1] - times[0])
    question = unit_question(listed.path, step, listed.units)
    first = next(iter(events), None) if events else None
    if events is None or first is None:
        if is_usual_interval(step) or _is_our_output(listed.path):
            return "us"
        raise question
    start_us = int(first.t[0])

    def outlast(length_us: float) -> bool:
        return any(events.read(Span(int(start_us + min(length_us, 2**60)), ALL_TIME.end_us)))

    def last_as_long(unit_us: float, factor: float) -> bool:
        return outlast(length * unit_us / factor) and not outlast(length * unit_us * factor)

    if is_usual_interval(step):
        if "ns" in others and last_as_long(TICK_US, _EQUAL):
            raise ticks_error(listed.path, "us")
        if any(last_as_long(MICROSECONDS[unit], _SIMILAR) for unit in ("ms", "ns")):
            raise question
        return "us"
    if unit := next((unit for unit in others if last_as_long(MICROSECONDS[unit], _ALIKE)), None):
        name = UNIT_NAMES[unit]
        warn(f"{listed.path}: times were read as {name}; --timestamps-unit overrules that.")
        return unit
    # A high-speed clip, unless the events are so dense that they too are in a coarser unit.
    if "ns" not in others and last_as_long(1, _SIMILAR):
        count = sum(map(len, events.read(Span(start_us, start_us + length))))
        if count <= _MOST_EVENTS_HZ * events.size.pixels * length / 1e6:
            return "us"
    raise question


def _is_our_output(listed: Path) -> bool:
    """Whether a list of times lies among images that are named as evslomo names them."""
    return listed.name == "timestamp.txt" and any(listed.parent.glob("000000.*"))
