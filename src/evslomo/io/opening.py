"""From a source and the user's options to one recording: its frames, their times, its events."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from evslomo.core import FrameStream, InputError, Recording, warn
from evslomo.io import formats
from evslomo.io.bayer import demosaiced
from evslomo.io.formats import folders
from evslomo.io.formats.folders import places
from evslomo.io.frame_unit import confirmed_unit
from evslomo.io.hints import Hints
from evslomo.io.tables.lists import read_table
from evslomo.io.tables.times import FrameTimes, check_times, read_frame_times

_LONGEST_EXPOSURE = 2  # In frame intervals. None exceeds one, but frames come unevenly.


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
        frames = _timed(frames, replace(listed, units=[confirmed_unit(listed, recording.events)]))
    if frames and listed:
        _check_exposures(frames, path)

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


def _check_exposures(frames: FrameStream, path: Path) -> None:
    exposure_us = np.median(frames.exposures_us)
    if len(frames) > 1 and exposure_us > _LONGEST_EXPOSURE * frames.interval_us:
        raise InputError(
            f"The frames of {path} are {frames.interval_us / 1e3:g} ms apart, so their exposures "
            f"cannot last {exposure_us / 1e3:g} ms.",
            "Name the exposures' unit in the first line of their list, such as exposure_ns.",
        )


def _developed(frames: FrameStream, path: Path, hints: Hints) -> FrameStream:
    """From a sensor's raw values to pictures: over the full range, and without a mosaic."""
    first, bit_depth = next(frames.read([0])), hints.options.get("bit_depth")
    if frames.bits is None and (first.dtype == np.uint16 or bit_depth not in (None, 8)):
        frames = frames.at_full_range(path, hints.use("bit_depth"))
    return demosaiced(frames, first, path, hints.use("bayer"))


def _with_events(recording: Recording, path: Path, hints: Hints) -> Recording:
    hints = replace(hints, timestamps=None, events=None, wants_frames=False)
    inner = path if formats.reader_of(path) else places.events_in(path, hints)
    other = formats.read(inner, hints) if inner else None
    if other is None or other.events is None:
        raise InputError(f"{path} holds no events.", "Pass the event camera's file with --events.")
    unread = recording.unread + other.unread
    return replace(recording, events=other.events, triggers=other.triggers, unread=unread)
