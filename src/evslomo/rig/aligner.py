"""How a recording is aligned, step by step. Each step is a module of `estimate`.

    1. Try the events where they are    offset_sweep, fine_timing, verify    most end here
    2. Propose clocks                   triggers, propose_clocks
    3. Propose geometries               propose_geometries
    4. Choose a rig and the polarity    choose                               or `Undetermined`
    5. Refine it                        refine
    6. Time it finely                   offset_sweep, fine_timing

`aligned` starts at step 1, and `estimate_rig` at step 2. Steps 3 to 5 vary a `pose` and score it by
a `match`: the correlation of `event_totals` with `frame_changes` over a `sample` of the gaps.
"""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from evslomo.core import InputError, Recording, Span, warn
from evslomo.rig.alignment import Alignment, Quality, Rig, Undetermined
from evslomo.rig.clock import Clock, Pulses
from evslomo.rig.estimate.choose import SAME_FRAME, Choice, Prior, choose, resolve_steady_motion
from evslomo.rig.estimate.fine_timing import explains_more, fine_timed, pins_offset
from evslomo.rig.estimate.frame_changes import evenly_spaced, most_active
from evslomo.rig.estimate.match import Match
from evslomo.rig.estimate.offset_sweep import OffsetSweep
from evslomo.rig.estimate.pose import DRIFT, OFFSET, READOUT, SHIFT, SPATIAL, Pose
from evslomo.rig.estimate.propose_clocks import EventRate, likely_offsets
from evslomo.rig.estimate.propose_geometries import from_lights, mountings
from evslomo.rig.estimate.refine import follow_drift, refine, residuals, shows_shape
from evslomo.rig.estimate.sample import CameraPair, Sample
from evslomo.rig.estimate.triggers import likeliest, pairings
from evslomo.rig.estimate.verify import LEAST_AGREEMENT, Verification
from evslomo.rig.files import given_geometry
from evslomo.rig.geometry import Geometry

_TIMED_GAPS, _GLANCE_GAPS = 8, 4
"""Gaps that step 1 times, and that it first verifies. It runs before every job, so they are few."""
_CLOCKS = 32
"""Clocks that are tried with every geometry. Each costs as much time as the first."""
_LEAST_CONFIDENCE = 0.2
"""Wrong rigs stayed below this in benchmarks/rigs.py, and nearly all right ones above."""
_DRIFT_US = 2_000_000
"""Shorter recordings get no drift: 100 ppm comes to 0.2 ms over this time."""
_NEAR_INTERVALS = 0.25
"""A found clock this close to a known one is replaced by it, and step 6 measures what is left."""
_STEADY_US = 200
"""Two clocks run alike if their difference varies by less: about the precision of step 6."""
_QUIET_US = 1_000_000
"""A still scene may simply have had no events for so long."""


def aligned(recording: Recording, rig: str | Path | Rig = "auto") -> Recording:
    """The recording with its events on the frames' clock and over the frames' field of view.

    `rig` is "none", to take the events as they are; "auto", to correct what is shown to be off; or
    a rig or calibration file or a `Rig`, whose geometry is used. A recording that is already
    aligned stays as it is. A window of a recording gets the alignment of the whole.
    """
    if recording.aligned or recording.events is None:
        return recording
    if rig == "none":
        return replace(recording, aligned=True)

    cameras = CameraPair(recording.whole)
    if rig == "auto":
        alignment = _align_if_needed(cameras)
    else:
        geometry = given_geometry(rig, cameras.stream.size, cameras.frames.size, recording.camera)
        clock = rig.clock if isinstance(rig, Rig) else None
        alignment = Alignment(geometry, clock) if clock else _align_known_rig(cameras, geometry)

    events = alignment.apply(recording.events)
    if events is not recording.events:
        logging.getLogger("evslomo").info(f"Aligned the events of {recording.name}: {alignment}.")
    return replace(recording, events=events, aligned=True, retimed=not alignment.clock.is_shared)


def _align_if_needed(cameras: CameraPair) -> Alignment:
    """Step 1 on a few gaps, then on those where the frames change most. Search if both fail."""
    timed, holds = _try_in_place(_glance(cameras), verified=_GLANCE_GAPS)
    if holds or cameras.rate is None:
        return timed
    if not cameras.moves:
        _refuse_if_at_odds(cameras, timed, _still(cameras))
        return timed

    timed, holds = _try_in_place(_in_place(cameras, _active_gaps(cameras)), verified=_TIMED_GAPS)
    if holds or (cameras.stream.size == cameras.frames.size and cameras.vibrates):
        return timed
    try:
        found = _search(cameras, Prior(cameras.same_view, search=True))
    except Undetermined as doubt:
        _refuse_if_at_odds(cameras, timed, doubt)
        return timed
    return found if Verification(cameras.sample, timed).is_beaten_by(found) else timed


def _glance(cameras: CameraPair) -> OffsetSweep:
    """Evenly spaced gaps, or those with the most events if the action may lie between them."""
    times_us = cameras.frames.times_us
    sweep = _in_place(cameras, evenly_spaced(len(times_us) - 1, _TIMED_GAPS))
    if len(times_us) - 1 <= _TIMED_GAPS or pins_offset(sweep) or cameras.rate is None:
        return sweep
    busiest = np.argsort(cameras.rate.between(times_us), kind="stable")[-_TIMED_GAPS:]
    return _in_place(cameras, sorted(busiest.tolist()))


def _in_place(cameras: CameraPair, gaps: list[int]) -> OffsetSweep:
    as_recorded = Alignment(cameras.same_view, cameras.shared_clock)
    return OffsetSweep.of(as_recorded, cameras.frames, cameras.stream, gaps)


def _try_in_place(sweep: OffsetSweep, verified: int) -> tuple[Alignment, bool]:
    """Step 1: the events finely timed, and whether that holds in so many `verified` gaps."""
    timed = fine_timed(sweep)
    verification = Verification(Sample(sweep.changes.few(verified), sweep.stream), timed)
    if not verification.agrees():
        return timed, False
    nearby = verification.better_nearby()
    return timed, not (nearby and explains_more(fine_timed(sweep.under(nearby)), timed))


def _align_known_rig(cameras: CameraPair, geometry: Geometry) -> Alignment:
    """Find the clock. The geometry may shift, as it does with distance, but keeps its shape."""
    try:
        return _search(cameras, Prior(geometry, free=SHIFT))
    except Undetermined as doubt:
        timed = _timed(cameras, Alignment(geometry, cameras.shared_clock))
        _refuse_if_at_odds(cameras, timed, doubt)
        if cameras.rate and cameras.moves and not Verification(cameras.sample, timed).agrees():
            warn(
                f"The cameras of {cameras.name} are taken to share a clock: {doubt.reason}. "
                f"{doubt.remedy}"
            )
        return timed


def estimate_rig(cameras: CameraPair, geometry: Geometry | None, reshape: bool) -> Alignment:
    """For a rig file. Nothing is taken on trust but a `geometry`, whose shape is fitted again if
    `reshape` allows and the footage shows it. Raises `Undetermined`."""
    if geometry is None:
        return _search(cameras, Prior(cameras.same_view, search=True, trusted=False))
    shaped = reshape and cameras.moves and shows_shape(cameras.sample)
    return _search(cameras, Prior(geometry, free=SPATIAL if shaped else SHIFT))


def _search(cameras: CameraPair, prior: Prior) -> Alignment:
    """Steps 2 to 6. Raises `Undetermined`."""
    frames, rate = cameras.frames, cameras.rate
    if rate is None:
        raise Undetermined(cameras.name, "it has no events", "Check the file given with --events.")
    pulses = pairings(cameras.triggers, frames, cameras.activity, rate)
    if not cameras.moves:
        if not prior.search and _one_pairing(pulses, frames.interval_us):
            return Alignment(prior.geometry, pulses[0].clock, pulses[0])
        raise _still(cameras)

    found = _by_triggers(cameras, rate, pulses, prior) if pulses else None
    return _timed(cameras, found or _by_content(cameras, rate, prior))


def _by_triggers(
    cameras: CameraPair, rate: EventRate, pulses: list[Pulses], prior: Prior
) -> Alignment | None:
    """None if no pairing of the pulses with the frames fits the content."""
    frames = cameras.frames
    tried = likeliest(pulses, frames.times_us, cameras.activity, rate, _CLOCKS)
    best = _choose(cameras, prior, [each.clock for each in tried])
    confidence = best.uniqueness if _one_pairing(pulses, frames.interval_us) else best.confidence
    if best.agreement < LEAST_AGREEMENT or confidence < _LEAST_CONFIDENCE:
        return None

    pose, timing = _place_drops(cameras, best, tried), OFFSET + READOUT
    if best.sharpness < _LEAST_CONFIDENCE:
        # Motion is so steady that only the pulses tell the time.
        pose, timing = pose.without(OFFSET), ()
    pose, match = refine(best.sample, pose, prior.free + timing, best.expected)

    exact = (each for each in pulses if each.exact and _near(cameras, pose.clock, each.clock))
    if paired := next(exact, None):
        clock = replace(paired.clock, readout_us=pose.clock.readout_us)
    else:
        paired, clock = next(each for each in pulses if each.clock is pose.first_clock), pose.clock
    return Alignment(pose.geometry, clock, paired, _quality(match, pose, confidence), best.inverted)


def _by_content(cameras: CameraPair, rate: EventRate, prior: Prior) -> Alignment:
    times_us, gaps = cameras.frames.times_us, cameras.searched_gaps
    searched_us = times_us[gaps.start : gaps.stop + 1]
    offsets_us = likely_offsets(rate, searched_us, cameras.activity[gaps], _CLOCKS)
    best = _choose(cameras, prior, [Clock.linear(times_us, us) for us in offsets_us])
    if best.agreement >= LEAST_AGREEMENT and best.sharpness < _LEAST_CONFIDENCE <= best.uniqueness:
        best = resolve_steady_motion(best, prior.free)
    _refuse_if_in_doubt(cameras.name, best)

    sample, pose = follow_drift(cameras, best)
    timing = OFFSET + READOUT + (DRIFT if np.ptp(times_us) > _DRIFT_US else ())
    pose, match = refine(sample, pose, prior.free + timing, best.expected)

    if not match.covered.any():  # It slid off the events, as over flickering lamps.
        _refuse_if_in_doubt(cameras.name, replace(best, agreement=0))

    clock = pose.clock
    if _near(cameras, clock, cameras.shared_clock) and np.ptp(clock.offsets_us) < _STEADY_US:
        clock = replace(cameras.shared_clock, readout_us=clock.readout_us)
    return Alignment(
        pose.geometry, clock, None, _quality(match, pose, best.confidence), best.inverted
    )


def _choose(cameras: CameraPair, prior: Prior, clocks: list[Clock]) -> Choice:
    """Steps 3 and 4."""
    sample, size = cameras.sample, cameras.frames.size
    if not prior.search:
        return choose(sample, prior, [prior.geometry], clocks)
    lights = from_lights(sample.changes, size, cameras.stream, clocks[-1])
    return choose(sample, prior, [*lights, *mountings(cameras.stream.size, size)], clocks)


def _place_drops(cameras: CameraPair, best: Choice, pulses: list[Pulses]) -> Pose:
    """Pairings that differ in where a frame was lost are told apart in those very gaps."""
    if len({each.dropped for each in pulses}) == 1:
        return best.pose
    drops = sorted({gap for each in pulses for gap in each.dropped})
    sample = replace(best.sample, changes=cameras.active_changes(cameras.searched_gaps, also=drops))
    poses = [replace(best.pose, first_clock=each.clock) for each in pulses]
    totals = sample.totals([pose.clock for pose in poses], sample.medium_px, ticks=4, reach=0)
    return max(poses, key=lambda pose: Match(sample.changes, totals, pose).agreement(pose, share=1))


def _timed(cameras: CameraPair, alignment: Alignment) -> Alignment:
    """Step 6."""
    gaps = _active_gaps(cameras)
    return fine_timed(OffsetSweep.of(alignment, cameras.frames, cameras.stream, gaps))


def _active_gaps(cameras: CameraPair) -> list[int]:
    return most_active(cameras.activity, range(len(cameras.activity)), _TIMED_GAPS)


def _one_pairing(pulses: list[Pulses], interval_us: float) -> bool:
    """Whether all pairings give each frame the same pulse, and differ at most in its edge."""
    offsets_us = [each.clock.offset_us for each in pulses]
    return bool(pulses) and np.ptp(offsets_us) < SAME_FRAME * interval_us


def _near(cameras: CameraPair, one: Clock, other: Clock) -> bool:
    times_us = cameras.frames.times_us
    apart_us = np.abs(one.to_events(times_us) - other.to_events(times_us)).max()
    return bool(apart_us < _NEAR_INTERVALS * cameras.frames.interval_us)


def _quality(match: Match, pose: Pose, confidence: float) -> Quality:
    return Quality(match.agreement(pose), confidence, *residuals(match, pose))


def _still(cameras: CameraPair) -> Undetermined:
    return Undetermined(cameras.name, "the scene is still", "Record something that moves.")


def _refuse_if_in_doubt(name: str, best: Choice) -> None:
    if best.agreement < LEAST_AGREEMENT:
        reason = "no mounting and no clock offset make the events match the frames"
        remedy = "Check that both files are of the same take and that the views overlap."
    elif best.uniqueness < _LEAST_CONFIDENCE:
        reason = "several rigs fit about equally well, as in a periodic or bare scene"
        remedy = "Record some irregular motion across the view, or connect a trigger cable."
    elif best.sharpness < _LEAST_CONFIDENCE:
        reason = "the motion is so steady that a shift in time passes for a shift in space"
        remedy = "Record motion that changes speed or direction, or connect a trigger cable."
    else:
        return
    raise Undetermined(name, reason, remedy)


def _refuse_if_at_odds(cameras: CameraPair, fallback: Alignment, doubt: Undetermined) -> None:
    """With no alignment found, stop if the `fallback` cannot be right."""
    frames = Span(*cameras.frames.times_us[[0, -1]].tolist())
    events = cameras.rate.span if cameras.rate else frames
    apart_us = max(events.start_us - frames.end_us, frames.start_us - events.end_us)
    if apart_us > (0 if cameras.moves else _QUIET_US):
        fault = (
            f"The frames of {cameras.name} run from {_seconds(frames)} and its events from "
            f"{_seconds(events)}. These do not overlap"
        )
    elif cameras.moves and Verification(cameras.sample, fallback).is_contradicted(cameras.frames):
        fault = f"The events of {cameras.name} contradict its frames"
    else:
        return
    raise InputError(
        f"{fault}, and no alignment was found: {doubt.reason}.",
        f"{doubt.remedy} Or pass --rig FILE with an earlier alignment, or --rig none to use the "
        "events as they are.",
    ) from doubt


def _seconds(span: Span) -> str:
    return f"{span.start_us / 1e6:.6f} to {span.end_us / 1e6:.6f} s"
