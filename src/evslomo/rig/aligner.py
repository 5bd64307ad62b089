"""What `--rig` does at the start of every job."""

import logging
from dataclasses import replace
from pathlib import Path

from evslomo.core import InputError, Recording, Span, warn
from evslomo.rig.clock import Clock
from evslomo.rig.estimate.frame_changes import FrameChanges, spread
from evslomo.rig.estimate.sample import Sample
from evslomo.rig.estimate.verify import Check
from evslomo.rig.files import read_geometry
from evslomo.rig.find import Alignment, Finder, Undetermined
from evslomo.rig.geometry import Geometry
from evslomo.rig.mapping import Rig, mapped

_SAMPLED_GAPS = 4
_QUIET_US = 1_000_000  # A still scene may simply have had no events for a while.


def aligned(recording: Recording, rig: str | Path | Rig = "auto") -> Recording:
    """The recording with its events on the frames' clock and over the frames' field of view.

    `rig` is "none", to take the events as they are; "auto", to align them only if they plainly
    need it; or a rig or calibration file or a `Rig`, whose geometry is used.
    """
    stream = recording.events
    if rig == "none" or stream is None or (rig == "auto" and stream.mask is not None):
        return recording
    finder = Finder(recording)
    if rig == "auto":
        found = _if_needed(finder)
    else:
        geometry = given_geometry(recording, rig)
        clock = rig.clock if isinstance(rig, Rig) else None
        found = Alignment(geometry, clock) if clock else _clock_for(finder, geometry)
    if found is None:
        return recording
    logging.getLogger("evslomo").info("Aligned the events of %s: %s.", recording.name, found)
    return replace(recording, events=mapped(stream, found.geometry, found.clock))


def given_geometry(recording: Recording, rig: str | Path | Rig) -> Geometry:
    """The geometry of a file or a `Rig`, once it is known to be for these two cameras."""
    finder = Finder(recording)
    sizes = finder.stream.size, finder.frames.size
    geometry = rig.geometry if isinstance(rig, Rig) else read_geometry(Path(rig), *sizes)
    if (geometry.event_size, geometry.frame_size) != sizes:
        raise InputError(
            f"{'The rig' if isinstance(rig, Rig) else rig} is for {geometry.event_size} events and "
            f"{geometry.frame_size} frames, but {recording.name} has {sizes[0]} and {sizes[1]}.",
            "Record at the rig's sizes, or run evslomo align on this recording.",
        )
    return geometry


def _if_needed(finder: Finder) -> Alignment | None:
    frames, stream = finder.frames, finder.stream
    same_view = Geometry.same_view(stream.size, frames.size)
    gaps = spread(len(frames) - 1, _SAMPLED_GAPS)
    changes = FrameChanges.of(frames, gaps, max(stream.size.pixels // 2, 20_000))
    if Check(Sample(changes, stream), same_view).agrees() or finder.rate is None:
        return None
    check = Check(finder.sample, same_view) if finder.sample else None
    if check and check.agrees():
        return None
    try:
        found = finder.find()
    except Undetermined as doubt:
        _refuse_if_at_odds(finder, same_view, doubt)
        return None
    worthwhile = check and check.improved_by(found.geometry, found.clock)
    return _shared_clock(finder, found) if worthwhile else None


def _clock_for(finder: Finder, geometry: Geometry) -> Alignment:
    try:
        return _shared_clock(finder, finder.find(geometry))
    except Undetermined as doubt:
        _refuse_if_at_odds(finder, geometry, doubt)
        if finder.rate and finder.sample:
            warn(f"The clocks of {finder.recording.name} are taken as they are: {doubt.reason}.")
        return Alignment(geometry, Clock.linear(finder.frames.times_us))


def _shared_clock(finder: Finder, found: Alignment) -> Alignment:
    """Cameras that share a clock keep it: models expect pixels to be a little late."""
    same = Clock.linear(finder.frames.times_us, readout_us=found.clock.readout_us)
    shared = not found.pulses and found.clock.lags(same, finder.frames)
    return replace(found, clock=same) if shared else found


def _refuse_if_at_odds(finder: Finder, geometry: Geometry, doubt: Undetermined) -> None:
    """With no alignment found, stop if the events cannot be right as they are."""
    name, times = finder.recording.name, finder.frames.times_us
    frames = Span(int(times[0]), int(times[-1]))
    events = finder.rate.span if finder.rate else frames
    apart_us = max(events.start_us - frames.end_us, frames.start_us - events.end_us)
    if apart_us > (0 if finder.sample else _QUIET_US):
        fault = (
            f"The frames of {name} run from {_seconds(frames)} and its events from "
            f"{_seconds(events)}. These do not overlap"
        )
    elif finder.sample and Check(finder.sample, geometry).contradicts(finder.frames):
        fault = f"The events of {name} contradict its frames"
    else:
        return
    raise InputError(
        f"{fault}, and no alignment was found: {doubt.reason}.",
        f"{doubt.remedy} Or pass --rig FILE with an earlier alignment, or --rig none to use the "
        "events as they are.",
    ) from doubt


def _seconds(span: Span) -> str:
    return f"{span.start_us / 1e6:.6f} to {span.end_us / 1e6:.6f} s"
