"""From a recording and some marks to their tracks."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from evslomo.checks.survey import survey
from evslomo.checks.switches import Checks
from evslomo.core import InputError, Recording, Span
from evslomo.models.catalogue import load_trained
from evslomo.models.tracker import Tracker
from evslomo.pipeline.batch import Progress
from evslomo.rig import Rig, aligned
from evslomo.tracking.chain import Chain
from evslomo.tracking.footage import Footage
from evslomo.tracking.marks import Mark
from evslomo.tracking.picking import picked
from evslomo.tracking.results import Tracking

MAX_POINTS = 1000
MAX_ROWS = 100_000_000  # 2 GB in memory, and 7 GB of CSV.


def measure(
    recording: Recording,
    times_us: np.ndarray,
    marks: Sequence[Mark],
    units_per_pixel: float | None,
    rig: str | Path | Rig,
    checks: Checks,
    progress: Progress,
) -> Tracking:
    """Without `marks`, the things that move are picked."""
    _check_size(len(marks), len(times_us))
    footage = _footage(recording, rig, checks)
    tracker = load_trained("tracker", "cpu")  # A few small patches are too little for a GPU.
    assert isinstance(tracker, Tracker)
    marks = marks or picked(tracker, footage, footage.gaps_over(*times_us[[0, -1]]), progress)
    if not marks:
        raise InputError(
            f"Nothing that can be followed moves in {recording.name}.",
            "Name a pixel with --point X,Y, or another part with --start and --end.",
        )
    chain = Chain(tracker, footage, times_us, progress)
    tracks = [
        logbook.track(number, units_per_pixel or 1)
        for number, logbook in enumerate(chain.follow(marks), 1)
    ]
    origin_us = int(recording.key_frames.times_us[0])
    return Tracking(
        recording.name, times_us, origin_us, tracks, units_per_pixel, chain.fallback_counts()
    )


def _check_size(points: int, times: int) -> None:
    if points > MAX_POINTS or points * times > MAX_ROWS:
        raise InputError(
            f"{points:,} points at {times:,} times are too many; the limits are {MAX_POINTS:,} "
            f"points and {MAX_ROWS:,} rows.",
            "Name fewer points, lower --factor or --fps, or choose a part with --start and --end.",
        )


def _footage(recording: Recording, rig: str | Path | Rig, checks: Checks) -> Footage:
    span = Span(*recording.window_us)
    if recording.events and any(map(len, recording.events)):
        recording = aligned(recording, rig)
    if not (recording.events and any(map(len, recording.events.read(span)))):
        raise InputError(
            f"{recording.name} holds no events between its frames, so nothing can be followed.",
            "Name the events with --events, and see what it holds with evslomo inspect.",
        )
    estimates = survey(recording, checks)
    for note in estimates.notes():
        logging.getLogger("evslomo").info(note)
    return Footage(recording, estimates)
