"""Find a recording's rig from its triggers and its content."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evslomo.core import EventStream, FrameStream, InputError, Recording, Span
from evslomo.rig.clock import Clock
from evslomo.rig.estimate.choose import MEDIUM_CELLS, Choice, locate
from evslomo.rig.estimate.frame_changes import FrameChanges, frame_activity, liveliest, moving
from evslomo.rig.estimate.lights import from_lights
from evslomo.rig.estimate.match import Match
from evslomo.rig.estimate.parallax import residuals
from evslomo.rig.estimate.pose import DRIFT, OFFSET, READOUT, SHIFT, SPATIAL, Pose
from evslomo.rig.estimate.propose_clocks import EventRate, likely_offsets
from evslomo.rig.estimate.propose_geometries import mountings
from evslomo.rig.estimate.refine import cut_together, polish
from evslomo.rig.estimate.sample import Sample
from evslomo.rig.estimate.slide import settled
from evslomo.rig.estimate.triggers import Pulses, likeliest, pairings
from evslomo.rig.geometry import Geometry
from evslomo.rig.mapping import Rig

_GAPS, _CLOCKS = 16, 32
_STRETCH_GAPS = 600  # A drift of 500 ppm stays under a third of an interval over so many.
_AGREEMENT, _CONFIDENCE = 0.5, 0.2


class Undetermined(InputError):
    """The recording does not tell how its two cameras relate."""

    def __init__(self, name: str, reason: str, remedy: str) -> None:
        super().__init__(f"The alignment of {name} is undetermined: {reason}.", remedy)
        self.reason, self.remedy = reason, remedy


class Quality(NamedTuple):
    """`agreement` is the correlation of event sums with frame differences. `confidence`, 0 to 1,
    says how clearly this rig beats the best different one. `residual_px` is
    the shift that tiles of the view still ask for, in event pixels; `residual_us` that of gaps.
    """

    agreement: float
    confidence: float
    residual_px: float
    residual_us: float


@dataclass(frozen=True, eq=False)
class Alignment:
    """What was found for one recording.

    `pulses` is set if triggers gave the clock, and `quality` if the content was matched.
    """

    geometry: Geometry
    clock: Clock
    pulses: Pulses | None = None
    quality: Quality | None = None

    @property
    def rig(self) -> Rig:
        """For other recordings from the same cameras: the geometry without the clock."""
        return Rig(self.geometry)

    def rows(self) -> list[tuple[str, str]]:
        """Labels and values, for people."""
        rows = [("geometry", str(self.geometry)), ("clock", str(self.clock))]
        if self.pulses:
            rows.append(("triggers", str(self.pulses)))
        if self.quality:
            agreement, confidence, residual_px, residual_us = self.quality
            rows += [
                ("agreement", f"{agreement:.2f}"),
                ("residual", f"{residual_px:.2f} px, {residual_us / 1000:.2f} ms"),
                ("confidence", f"{confidence:.2f}"),
            ]
        return rows

    def __str__(self) -> str:
        return "; ".join(str(part) for part in (self.geometry, self.clock, self.pulses) if part)


class Finder:
    """The steps of an alignment, which share one pass over the frames and one over the events."""

    def __init__(self, recording: Recording) -> None:
        if recording.events is None:
            raise InputError(f"{recording.name} holds no events.", "Name them with --events.")
        self.recording = recording
        self.frames: FrameStream = recording.key_frames
        self.stream: EventStream = recording.events

    @cached_property
    def rate(self) -> EventRate | None:
        return EventRate.of(self.stream, self.frames.interval_us)

    @cached_property
    def activity(self) -> np.ndarray:
        return frame_activity(self.frames)

    @cached_property
    def stretch(self) -> range:
        """The run of gaps with the most going on."""
        length = min(_STRETCH_GAPS, len(self.activity))
        start = int(np.convolve(np.sqrt(self.activity), np.ones(length), "valid").argmax())
        return range(start, start + length)

    @cached_property
    def sample(self) -> Sample | None:
        """The liveliest gaps of the stretch; None if the scene is still."""
        return self._sample(self.stretch) if moving(self.activity).any() else None

    def _sample(self, gaps: range) -> Sample:
        return Sample(
            FrameChanges.of(self.frames, liveliest(self.activity, gaps, _GAPS)), self.stream
        )

    def find(self, geometry: Geometry | None = None) -> Alignment:
        """Find the clock, and the geometry unless it is given. Raises `Undetermined`."""
        name = self.recording.name
        if self.rate is None:
            raise Undetermined(name, "it has no events", "Check the file given with --events.")
        pulses = pairings(self.recording.triggers, self.frames, self.activity, self.rate)
        offsets_us = [each.clock.offset_us for each in pulses]
        one_pairing = bool(pulses) and np.ptp(offsets_us) < 0.9 * self.frames.interval_us
        if self.sample is None:
            if geometry and one_pairing:
                return Alignment(geometry, pulses[0].clock, pulses[0])
            raise Undetermined(name, "the scene is still", "Record something that moves.")

        times = self.frames.times_us
        if pulses:
            tried = likeliest(pulses, times, self.activity, self.rate, _CLOCKS)
            best, spatial = self._locate(self.sample, geometry, [p.clock for p in tried])
            confidence = best.uniqueness if one_pairing else best.confidence
            if best.agreement >= _AGREEMENT and confidence >= _CONFIDENCE:
                best = replace(best, pose=self._place_drops(tried, best.pose))
                return self._finish(self.sample, best, spatial, confidence, pulses)

        within = times[self.stretch.start : self.stretch.stop + 1]
        offsets = likely_offsets(self.rate, within, self.activity[self.stretch], _CLOCKS)
        clocks = [Clock.linear(times, offset) for offset in offsets]
        best, spatial = self._locate(self.sample, geometry, clocks)
        if best.agreement >= _AGREEMENT and best.sharpness < _CONFIDENCE <= best.uniqueness:
            best = settled(self.sample, best, spatial)
        if best.agreement < _AGREEMENT:
            reason = "no mounting and no clock offset make the events match the frames"
            remedy = "Check that both files are of the same take and that the views overlap."
        elif best.uniqueness < _CONFIDENCE:
            reason = "several rigs fit about equally well, as in a periodic or bare scene"
            remedy = "Record some irregular motion across the view, or connect a trigger cable."
        elif best.sharpness < _CONFIDENCE:
            reason = "the motion is so steady that a shift in time passes for a shift in space"
            remedy = "Record motion that changes speed or direction, or connect a trigger cable."
        else:
            return self._finish(self.sample, best, spatial, best.confidence, [])
        raise Undetermined(name, reason, remedy)

    def _locate(
        self, sample: Sample, geometry: Geometry | None, clocks: list[Clock]
    ) -> tuple[Choice, tuple[int, ...]]:
        """The best pose, and the terms of its geometry that the content is fit to refine.

        The expected geometry, which is the given one or else the same view, wins ties.
        """
        sizes, spatial = (self.stream.size, self.frames.size), SPATIAL
        if geometry:
            others = [geometry]
            spatial = SPATIAL if sample.changes.extent > 0.1 else SHIFT
        else:
            lights = from_lights(sample.changes, self.frames.size, self.stream, clocks[-1])
            geometry, others = Geometry.same_view(*sizes), [*lights, *mountings(*sizes)]
        fixed, moved = locate(sample, geometry, others, clocks, spatial)
        return (fixed if moved.lead(fixed.agreement) < 0.1 else moved), spatial

    def _place_drops(self, pulses: list[Pulses], pose: Pose) -> Pose:
        """Pairings that differ in where a frame was lost are told apart in those very gaps."""
        drops = sorted({gap for each in pulses for gap in each.dropped})
        if len({each.dropped for each in pulses}) == 1:
            return pose
        gaps = sorted({*liveliest(self.activity, self.stretch, _GAPS), *drops[:_GAPS]})
        sample = Sample(FrameChanges.of(self.frames, gaps), self.stream)
        poses = [replace(pose, first_clock=each.clock) for each in pulses]
        totals = sample.totals([p.clock for p in poses], sample.cell_px(MEDIUM_CELLS), 4, 0)
        return max(poses, key=lambda p: Match(sample.changes, totals, p).agreement(p, 1))

    def _finish(
        self,
        sample: Sample,
        best: Choice,
        spatial: tuple[int, ...],
        confidence: float,
        pulses: list[Pulses],
    ) -> Alignment:
        pose, timing = best.pose, OFFSET + READOUT
        if not pulses:
            timing += DRIFT if np.ptp(self.frames.times_us) > 2e6 else ()
            sample, pose = self._widen(sample, pose)
        elif best.sharpness < _CONFIDENCE:
            pose, timing = pose.without(OFFSET), ()
        pose, match = polish(sample, pose, spatial + timing, best.expected)
        if self.rate and not pulses:
            frames = Span(*self.frames.times_us[[0, -1]].tolist())
            pose = cut_together(sample, pose, frames, self.rate.span)
        quality = Quality(match.agreement(pose), confidence, *residuals(match, pose))
        paired, clock = self._nearest(pulses, pose) if pulses else (None, pose.clock)
        return Alignment(pose.geometry, clock, paired, quality)

    def _nearest(self, pulses: list[Pulses], pose: Pose) -> tuple[Pulses, Clock]:
        """Exact pulses overrule the content if the pixels' latency accounts for the difference."""
        for each in pulses:
            if each.exact and pose.clock.lags(each.clock, self.frames):
                return each, replace(each.clock, readout_us=pose.clock.readout_us)
        return next(each for each in pulses if each.clock is pose.first_clock), pose.clock

    def _widen(self, sample: Sample, pose: Pose) -> tuple[Sample, Pose]:
        """Follow the drift from the stretch out to the whole recording."""
        gaps, total = self.stretch, len(self.activity)
        while len(gaps) < total:
            match = sample.match(pose, sample.cell_px(MEDIUM_CELLS))
            pose = match.improve(pose, OFFSET + DRIFT)[0]
            gaps = range(max(0, gaps.start - 2 * len(gaps)), min(total, gaps.stop + 2 * len(gaps)))
            sample = self._sample(gaps)
        return sample, pose
