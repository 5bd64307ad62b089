"""Opening a recording, whatever its files."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from evslomo.core import ALL_TIME, FrameStream, InputError, Recording, Span, warn
from evslomo.io import formats
from evslomo.io.excerpt import events_during
from evslomo.io.hints import Hints, given_size
from evslomo.io.tables.times import check_times, read_times
from evslomo.io.tables.units import MICROSECONDS, named_unit


def open(
    source: str | Path,
    *,
    events: str | Path | None = None,
    timestamps: str | Path | None = None,
    start: float | None = None,
    end: float | None = None,
    time_unit: str | None = None,
    timestamps_unit: str | None = None,
    columns: str | None = None,
    event_size: tuple[int, int] | str | None = None,
    camera: str | None = None,
) -> Recording:
    """Open a camera file, a dataset folder, a folder of images, a video or a file of events.

    `events` and `timestamps` name files that replace the source's own events and frame times.
    `start` and `end` select frames, in seconds from the first; the events stay whole and unread.
    Without frames they select events, in seconds from the first event.

    The rest is for files that do not say: the unit ("s", "ms", "us" or "ns") of event times and
    of frame times, the `columns` of a table such as "x,y,p,t", the event camera's (width, height),
    and part of the name of the `camera` to read where a file has several.
    """
    path = Path(source).absolute()  # Streams are read later, perhaps from another directory.
    hints = Hints(
        timestamps=Path(timestamps) if timestamps else None,
        time_unit=_unit(time_unit),
        timestamps_unit=_unit(timestamps_unit),
        columns=columns,
        event_size=given_size(event_size),
        camera=camera,
    )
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
    if frames is None:
        return _events_alone(recording, path, timestamps, start, end)
    if len(frames) > 1 and not 20 <= frames.interval_us <= 3e6:
        warn(
            f"{path}: the frames are {frames.interval_us / 1e6:g} s apart. If their times are "
            "not in microseconds, pass --timestamps-unit."
        )
    return replace(recording, frames=_between(frames, start, end, path))


def companion_files(reading: Mapping[str, Any], source_count: int) -> list[str | Path]:
    """The files that these options of `open` add to a source, of which there must then be one."""
    files = [file for name in ("events", "timestamps") if (file := reading.get(name))]
    if files and source_count > 1:
        raise InputError(
            "--events and --timestamps belong to one recording, but there are several sources.",
            "Give them one by one, or make a scene of each with evslomo convert.",
        )
    return files


def _events_alone(
    recording: Recording, path: Path, timestamps: object, start: float | None, end: float | None
) -> Recording:
    if recording.events is None:
        raise InputError(f"{path} holds neither frames nor events.", "Record or export it again.")
    if timestamps:
        raise InputError(
            f"{path} holds no frames for --timestamps to time.",
            "Give the frames as the source, and this file with --events.",
        )
    if (start is None and end is None) or not (first := next(iter(recording.events), None)):
        return recording
    low, high = _bounds(start, end)
    times_us = np.clip(np.rint([low * 1e6, high * 1e6]), *ALL_TIME).astype(np.int64) + first.t[0]
    return events_during(recording, Span(*times_us.tolist()))


def _bounds(start: float | None, end: float | None) -> tuple[float, float]:
    low, high = -np.inf if start is None else start, np.inf if end is None else end
    if not low <= high:
        raise InputError(f"--start {start} does not come before --end {end}.", "Swap them.")
    return low, high


def _unit(word: str | None) -> str | None:
    if word and not named_unit(word):
        raise InputError(f"{word!r} is not a time unit.", f"Use one of: {', '.join(MICROSECONDS)}.")
    return named_unit(word) if word else None


def _between(
    frames: FrameStream, start: float | None, end: float | None, path: Path
) -> FrameStream:
    if start is None and end is None:
        return frames
    seconds = (frames.times_us - frames.times_us[0]) / 1e6
    low, high = _bounds(start, end)
    kept = np.flatnonzero((seconds >= low - 2e-6) & (seconds <= high + 2e-6))
    if not len(kept):
        raise InputError(
            f"{path} has no frame between --start and --end.",
            f"Its frames run from 0 to {seconds[-1]:g} s.",
        )
    return frames.select(kept)
