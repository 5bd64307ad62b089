"""Opening a recording, whatever its files."""

from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from evslomo.api.read_options import ReadOptions
from evslomo.core import ALL_TIME, InputError, Recording, Span, warn
from evslomo.core.recording import KEY_US
from evslomo.io import formats
from evslomo.io.excerpt import events_during
from evslomo.io.hints import Hints, given_size
from evslomo.io.tables.times import check_times, read_times
from evslomo.io.tables.units import MICROSECONDS, named_unit
from evslomo.options import keywords


@keywords(ReadOptions)
def open(source: str | Path, options: ReadOptions) -> Recording:
    """Open a camera file, a dataset folder, a folder of images, a video or a file of events.

    `events` and `timestamps` name files that replace the source's own events and frame times.
    `start` and `end` set a window, in seconds from the first frame; the events stay whole and
    unread. Without frames they select events, in seconds from the first event.

    The rest is for files that do not say: the unit ("s", "ms", "us" or "ns") of event times and
    of frame times, the `columns` of a table such as "x,y,p,t", the event camera's (width, height),
    and part of the name of the `camera` to read where a file has several.
    """
    return as_recording(source, options)


def as_recording(source: str | Path | Recording, options: ReadOptions) -> Recording:
    """What every verb does first with its source, which may be open already."""
    if isinstance(source, str | Path):
        recording = _read(Path(source).absolute(), options)
        recording = recording.with_files(source, options.events, options.timestamps)
    elif not isinstance(source, Recording):
        raise InputError(
            f"The source is a {type(source).__name__}, not a path or a Recording.",
            "For arrays, use evslomo.Recording.from_arrays(images, times_us, events).",
        )
    else:
        recording = source
        for field in fields(ReadOptions):
            if field.name not in ("start", "end") and getattr(options, field.name) != field.default:
                raise InputError(
                    f"{field.name}= says how to read files, but {source.name} is open already.",
                    "Pass it to evslomo.open.",
                )
    return _windowed(recording, options.start, options.end)


def _read(path: Path, options: ReadOptions) -> Recording:
    """`path` is absolute, since streams are read later, perhaps from another directory."""
    hints = Hints(
        timestamps=Path(options.timestamps) if options.timestamps else None,
        time_unit=_unit(options.time_unit),
        timestamps_unit=_unit(options.timestamps_unit),
        columns=options.columns,
        event_size=given_size(options.event_size),
        camera=options.camera,
    )
    events = options.events
    recording = formats.read(path, replace(hints, wants_events=events is None))
    frames = recording.frames
    if frames and hints.timestamps:
        times = read_times(hints.timestamps, hints.timestamps_unit)
        check_times(hints.timestamps, times, path, len(frames))
        frames = replace(frames, times_us=times)
    if events is not None:
        other = formats.read(
            Path(events).absolute(), replace(hints, timestamps=None, frames=frames)
        )
        if other.events is None:
            raise InputError(f"{events} holds no events.", "Pass the event camera's file.")
        recording = replace(recording, events=other.events, triggers=other.triggers)
    if frames is None and recording.events is None:
        raise InputError(f"{path} holds neither frames nor events.", "Record or export it again.")
    if frames is None and hints.timestamps:
        raise InputError(
            f"{path} holds no frames for --timestamps to time.",
            "Give the frames as the source, and this file with --events.",
        )
    if frames and len(frames) > 1 and not 20 <= frames.interval_us <= 3e6:
        warn(
            f"{path}: the frames are {frames.interval_us / 1e6:g} s apart. If their times are "
            "not in microseconds, pass --timestamps-unit."
        )
    return replace(recording, frames=frames)


def companion_files(reading: Mapping[str, Any], source_count: int) -> list[str | Path]:
    """The files that these options of `open` add to a source, of which there must then be one."""
    files = [file for name in ("events", "timestamps") if (file := reading.get(name))]
    if files and source_count > 1:
        raise InputError(
            "--events and --timestamps belong to one recording, but there are several sources.",
            "Give them one by one, or make a scene of each with evslomo convert.",
        )
    return files


def _unit(word: str | None) -> str | None:
    if word and not named_unit(word):
        raise InputError(f"{word!r} is not a time unit.", f"Use one of: {', '.join(MICROSECONDS)}.")
    return named_unit(word) if word else None


def _windowed(recording: Recording, start: float | None, end: float | None) -> Recording:
    """Comes last, since a recording whose frames are replaced loses its window."""
    if start is None and end is None:
        return recording
    seconds = np.array([-np.inf if start is None else start, np.inf if end is None else end])
    if not seconds[0] <= seconds[1]:
        raise InputError(f"--start {start} does not come before --end {end}.", "Swap them.")
    offsets_us = np.rint(seconds * 1e6).clip(*ALL_TIME).astype(np.int64)
    frames = recording.whole.frames
    if frames is None:
        if not (chunk := next(iter(recording.events or ()), None)):
            return recording
        return events_during(recording, Span(*(chunk.t[0] + offsets_us).tolist()))
    length_us = frames.times_us[-1] - frames.times_us[0]
    if offsets_us[0] > length_us + KEY_US or offsets_us[1] < 0:
        raise InputError(
            f"{recording.name} has no frame between --start and --end.",
            f"Its frames run from 0 to {length_us / 1e6:g} s.",
        )
    return recording.between(*(frames.times_us[0] + offsets_us.clip(0, length_us)).tolist())
