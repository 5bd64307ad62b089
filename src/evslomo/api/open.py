"""Opening a recording, whatever its files."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from evslomo.api.read_options import ReadOptions
from evslomo.core import ALL_TIME, InputError, Recording, Span
from evslomo.core.recording import KEY_US
from evslomo.io.excerpt import events_during
from evslomo.io.hints import Hints, given_size
from evslomo.io.opening import open_recording
from evslomo.io.tables.units import MICROSECONDS, named_unit
from evslomo.options import keywords

_FROM_ARRAYS = "For arrays, use evslomo.Recording.from_arrays(images, times_us, events)."


@keywords(ReadOptions)
def open(source: str | Path, options: ReadOptions) -> Recording:
    """Open a camera file, a dataset folder, a folder of images, a video or a file of events.

    `events` and `timestamps` name files that replace the source's own events and frame times.
    `start` and `end` set a window, in seconds from the first frame; the events stay whole and
    unread. Without frames they select events, in seconds from the first event.

    The rest is for files that do not say: the unit ("s", "ms", "us" or "ns") of event times and
    of frame times, the `columns` of a table such as "x,y,p,t", the event camera's (width, height),
    part of the name of the `camera` to read where a file has several, the `bit_depth` of frames
    that are stored in 16 bits, and the `bayer` mosaic of raw frames, such as "rggb".
    """
    return as_recording(source, options)


def as_recording(source: str | Path | Recording, options: ReadOptions) -> Recording:
    """What every verb does first with its source, which may be open already."""
    if isinstance(source, str | Path):
        # Paths are made absolute, since streams are read later, perhaps from another directory.
        recording = open_recording(Path(source).absolute(), _hints(options))
    elif not isinstance(source, Recording):
        raise InputError(
            f"The source is a {type(source).__name__}, not a path or a Recording.",
            _FROM_ARRAYS,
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


def _hints(options: ReadOptions) -> Hints:
    if options.bit_depth is not None and options.bit_depth not in range(8, 17):
        raise InputError(f"--bit-depth {options.bit_depth} is not possible.", "Give 8 to 16.")
    choices = {
        "time_unit": _unit(options.time_unit),
        "timestamps_unit": _unit(options.timestamps_unit),
        "columns": options.columns,
        "event_size": given_size(options.event_size),
        "camera": options.camera,
        "bit_depth": options.bit_depth,
        "bayer": options.bayer,
    }
    return Hints(choices, _file(options.timestamps, "timestamps"), _file(options.events, "events"))


def _file(given: object, option: str) -> Path | None:
    if given is not None and not isinstance(given, str | Path):
        raise InputError(f"{option}= takes a path, not a {type(given).__name__}.", _FROM_ARRAYS)
    return Path(given).absolute() if given else None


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
