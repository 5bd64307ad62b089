"""From a source and the user's options to one recording: its frames, their times, its events."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from evslomo.core import ALL_TIME, EventStream, FrameStream, InputError, Recording, Span, warn
from evslomo.io import formats
from evslomo.io.bayer import demosaiced
from evslomo.io.formats import folders
from evslomo.io.hints import Hints
from evslomo.io.tables.lists import read_table
from evslomo.io.tables.times import FrameTimes, check_times, read_frame_times
from evslomo.io.tables.units import MICROSECONDS, UNIT_NAMES, is_usual_interval, unit_question

_MOST_EVENTS_HZ = 300  # For each pixel, over a whole sensor: more than any sustains.


def open_recording(path: Path, hints: Hints) -> Recording:
    if formats.reader_of(path):
        recording, listed, events_path = formats.read(path, hints), None, None
    else:
        recording, listed, events_path = folders.read(path, hints)
    frames = recording.frames

    if hints.timestamps:
        if not frames:
            raise InputError(
                f"{path} holds no frames for --timestamps to time.",
                "Give the frames as the source, and this file with --events.",
            )
        listed = read_frame_times(read_table(hints.timestamps), hints.use("timestamps_unit"))
    if frames and listed:
        check_times(listed.path, listed.times_us, path, len(frames))
        frames = _timed(frames, listed)

    # Neither stream's guessed unit may lean on the other's, so both are read by convention first.
    in_doubt = listed is not None and len(listed.units) > 1
    if events_path := hints.events or events_path:
        for_events = replace(hints, frames=frames, frames_timed=not in_doubt)
        recording = _with_events(recording, events_path, for_events)
    if frames and listed and in_doubt:
        frames = _timed(frames, replace(listed, units=[_confirmed_unit(listed, recording.events)]))

    recording = recording.with_files(path, events_path, listed and listed.path)
    if frames:
        frames = replace(_developed(frames, path, hints), files=recording.files)
    elif recording.events is None:
        raise InputError(f"{path} holds neither frames nor events.", "Record or export it again.")
    for option, value in hints.options.items():
        if value is not None and option not in hints.used:
            warn(f"--{option.replace('_', '-')} had no effect on reading {path}.")
    return replace(recording, frames=frames, camera=hints.options.get("camera"))


def _timed(frames: FrameStream, listed: FrameTimes) -> FrameStream:
    exposures_us = frames.exposures_us if listed.exposures_us is None else listed.exposures_us
    return replace(frames, times_us=listed.times_us, exposures_us=exposures_us)


def _developed(frames: FrameStream, path: Path, hints: Hints) -> FrameStream:
    """From a sensor's raw values to pictures: over the full range, and without a mosaic."""
    first, bit_depth = next(frames.read([0])), hints.options.get("bit_depth")
    if frames.bits is None and (first.dtype == np.uint16 or bit_depth not in (None, 8)):
        frames = frames.at_full_range(path, hints.use("bit_depth"))
    return demosaiced(frames, first, path, hints.use("bayer"))


def _with_events(recording: Recording, path: Path, hints: Hints) -> Recording:
    hints = replace(hints, timestamps=None, events=None, wants_frames=False)
    inner = path if formats.reader_of(path) else folders.events_in(path, hints)
    other = formats.read(inner, hints) if inner else None
    if other is None or other.events is None:
        raise InputError(f"{path} holds no events.", "Pass the event camera's file with --events.")
    unread = recording.unread + other.unread
    return replace(recording, events=other.events, triggers=other.triggers, unread=unread)


def _confirmed_unit(listed: FrameTimes, events: EventStream | None) -> str:
    """The unit of whole-number frame times that fit several, by how long the events last.

    Units are a thousand times apart, so lengths within a factor of ten point to one of them.
    """
    times = listed.times_us
    step, length = float(np.median(np.diff(times))), int(times[-1] - times[0])
    question = unit_question(listed.path, step, listed.units)
    first = next(iter(events), None) if events else None
    if events is None or first is None:
        if is_usual_interval(step) or folders.is_our_output(listed.path):
            return "us"
        raise question

    def after(delay_us: float) -> Span:
        return Span(int(first.t[0] + min(delay_us, 2**60)), ALL_TIME.end_us)

    def last_as_long(unit: str, factor: float) -> bool:
        length_us = length * MICROSECONDS[unit]
        outlast = (any(events.read(after(length_us * f))) for f in (1 / factor, factor))
        return next(outlast) and not next(outlast)

    others = listed.units[1:]
    if is_usual_interval(step):
        if any(last_as_long(unit, 10) for unit in others):
            raise question
        return "us"
    if unit := next((unit for unit in others if last_as_long(unit, 2)), None):
        name = UNIT_NAMES[unit]
        warn(f"{listed.path}: times were read as {name}; --timestamps-unit overrules that.")
        return unit
    # A high-speed clip, unless the events are so dense that they too are in a coarser unit.
    if "ns" not in others and last_as_long("us", 10):
        count = sum(map(len, events.read(Span(int(first.t[0]), after(length).start_us))))
        if count <= _MOST_EVENTS_HZ * events.size.pixels * length / 1e6:
            return "us"
    raise question
