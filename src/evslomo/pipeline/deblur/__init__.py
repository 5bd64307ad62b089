"""Sharp key frames from blurred ones, so that every model gives sharp frames throughout."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from evslomo.checks.fallback import check_gap
from evslomo.checks.survey import Survey, survey
from evslomo.core import Frame, Gap, InputError, Recording, Span, Triggers, gaps, warn
from evslomo.events.contrast import sample_gaps
from evslomo.pipeline.deblur.exposure import REACH, fit_exposure
from evslomo.pipeline.deblur.sharpen import sharpen

_SHORTEST_PULSE = 0.02  # as a share of the frame interval; a shorter one only marks a moment


def deblurred(recording: Recording, exposure_us: int | None = None) -> Recording:
    """An aligned recording with its frames sharpened as they are read.

    `exposure_us` overrules the file and its triggers. Any of these is only an upper bound: how
    much blur there is, is measured once, and frames without any are left exactly as they are.
    """
    if recording.events is None:
        raise InputError(
            f"{recording.name} holds no events to deblur with.", "Name them with --events."
        )
    exposed, estimates = with_exposures(recording, exposure_us), survey(recording)
    frames = exposed.key_frames
    usual_us = float(np.median(frames.exposures_us[frames.exposures_us > 0]))

    sample = _checked(exposed, sample_gaps(recording), estimates)
    smear = fit_exposure((gap for gap in sample if len(gap.events)), estimates.contrast, usual_us)
    if smear is None:
        warn(
            f"{recording.name} shows no blur that its events explain; frames are left as they are."
        )
        return recording
    logging.getLogger("evslomo").info(
        f"Removing {smear.share * usual_us / 1000:.3g} ms of motion blur from each frame."
    )

    def sharp(key: Frame, neighbours: list[Frame | None], gap: Gap) -> np.ndarray:
        reach_us = round(REACH * key.exposure_us)
        near = gap.events.during(Span(key.time_us - reach_us, key.time_us + reach_us))
        if not len(near):
            return key.image
        return sharpen(key, list(filter(None, neighbours)), near, gap.grid, smear)

    def read(indices: Sequence[int]) -> Iterator[np.ndarray]:
        # A frame goes with the gap that follows it, and the last with the one before.
        wanted, last = set(indices), len(frames) - 1
        homes = sorted({min(index, last - 1) for index in wanted})
        for index, gap in zip(homes, _checked(exposed, homes, estimates, True), strict=True):
            if index in wanted:
                yield sharp(gap.first, [gap.before, gap.last], gap)
            if index == last - 1 and last in wanted:
                yield sharp(gap.last, [gap.first], gap)

    instants = np.zeros_like(frames.exposures_us)
    return replace(recording, frames=replace(frames, exposures_us=instants, read=read))


def with_exposures(recording: Recording, exposure_us: int | None) -> Recording:
    """The recording with its frames' exposures, from `exposure_us`, the file or its triggers."""
    frames = replace(recording.key_frames, exposures_us=_exposures(recording, exposure_us))
    return replace(recording, frames=frames)


def _checked(
    recording: Recording, indices: Sequence[int], estimates: Survey, context: bool = False
) -> Iterator[Gap]:
    """Gaps with clean events, or with none, out to well beyond their key frames' exposures."""
    frames = recording.key_frames
    around_us = np.full(len(frames), round(2 * REACH * frames.exposures_us.max()))
    widened = replace(recording, frames=replace(frames, exposures_us=around_us))
    for index, gap in zip(indices, gaps(widened, indices, context), strict=True):
        first, last = (
            replace(key, exposure_us=int(frames.exposures_us[n]))
            for n, key in enumerate((gap.first, gap.last), index)
        )
        yield check_gap(replace(gap, first=first, last=last), estimates).gap


def _exposures(recording: Recording, exposure_us: int | None) -> np.ndarray:
    frames = recording.key_frames
    longest_us = round(1.05 * frames.interval_us)
    if exposure_us is not None:
        if not 1 <= exposure_us <= longest_us:
            raise InputError(
                f"An exposure of {exposure_us} µs does not fit {recording.name}, whose frames are "
                f"{frames.interval_us:.0f} µs apart.",
                "Give --exposure in microseconds, above 0 and at most that interval.",
            )
        return np.full(len(frames), round(exposure_us))
    if frames.exposures_us.any():
        return frames.exposures_us.clip(0, longest_us)
    if pulse_us := _longest_pulse_us(recording.triggers, frames.interval_us):
        return np.full(len(frames), pulse_us)
    raise InputError(
        f"{recording.name} gives no exposure time, neither with its frames nor by trigger pulses.",
        "Give it in microseconds with --exposure. If unsure, give the longest it may have been.",
    )


def _longest_pulse_us(triggers: Triggers, interval_us: float) -> int:
    """Of the signals that go up and down once a frame, the longest usual level; 0 without any.

    Cameras differ in which level means exposing. If it is the shorter, the measured blur says so.
    """
    longest_us = 0
    for channel in np.unique(triggers.channel):
        edges = np.flatnonzero(triggers.channel == channel)
        edges = edges[np.argsort(triggers.t[edges], kind="stable")]
        lengths_us, high = np.diff(triggers.t[edges]), triggers.rising[edges[:-1]]
        if high.any() and not high.all():
            short_us, long_us = sorted(np.median(lengths_us[level]) for level in (high, ~high))
            in_step = abs(short_us + long_us - interval_us) < 0.1 * interval_us
            if in_step and short_us > _SHORTEST_PULSE * interval_us:
                longest_us = max(longest_us, round(long_us))
    return longest_us
