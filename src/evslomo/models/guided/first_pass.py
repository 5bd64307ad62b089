"""The frames of one moving region, by optical flow and the first network."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from evslomo.core.gap import Region
from evslomo.models.guided.batches import batches, run, unbatched
from evslomo.models.guided.compose import Fields, compose_image
from evslomo.models.guided.features import STRIDE, Evidence, GapFeatures, Inputs
from evslomo.models.guided.kept import Kept
from evslomo.models.guided.knots import (
    PROBES,
    around,
    between,
    blend_steps,
    motion_steps,
    snapped,
)
from evslomo.models.guided.network import Course, GuidedNet
from evslomo.models.guided.regions import area, busy_window, overlap

_MOST_MOTION_PIXELS = 160_000  # Beyond this, motion is found at half the working size.
_KEPT_PIXELS = 1_000_000  # of knots, beyond as many as there are probes


class Estimate(NamedTuple):
    """What the network was given for one time, and what it made of that."""

    fraction: float
    inputs: Inputs[np.ndarray]
    fields: Fields[np.ndarray]

    @property
    def brightened(self) -> Fields[np.ndarray]:
        """The fields for the key frames as they are."""
        return self.fields.brightened(self.inputs.gains)


class Drawn(NamedTuple):
    """A new frame, and its flow to the first key frame (2, H, W) at half the working size."""

    image: np.ndarray
    to_first: np.ndarray


class _MotionKnot(NamedTuple):
    course: Course[np.ndarray]
    fields: Fields[np.ndarray]


class FirstPass:
    """With a `window` of the padded working size, frames are finished only there.

    Motion is found at `least_steps` a gap or more.
    """

    def __init__(
        self,
        network: GuidedNet,
        features: GapFeatures,
        window: Region | None = None,
        least_steps: float = 0,
    ) -> None:
        self.network, self.features, self.window = network, features, window
        most = _KEPT_PIXELS // features.padded.pixels + len(PROBES)
        self._motion_knots = Kept[_MotionKnot](most)
        self._blend_knots = Kept[Fields[np.ndarray]](most)
        self._motion_steps, self._blend_steps = max(motion_steps(features), least_steps), 0.0
        busy = busy_window(features.count, features.gap)
        self._busy = overlap(busy, window or busy)
        self._probing = threading.Lock()

    def drawn(self, fractions: Sequence[float]) -> Iterator[Drawn]:
        """Run the network only as often as the motion and the blend need."""
        for batch in self._batches([*map(snapped, fractions)]):
            pairs = [self._around(fraction) for fraction in batch]
            knots = self._blend_knots.at(_inner(pairs), self._fields)
            for pair, fraction in zip(pairs, batch, strict=True):
                yield self.composed(between(knots, *pair, fraction))

    def estimates(self, fractions: Sequence[float]) -> Iterator[Estimate]:
        """Run the whole network for exactly these times."""
        for batch in self._batches(fractions):
            inputs = [self.features.at(fraction) for fraction in batch]
            fields, _ = run(self.network, inputs)
            yield from map(Estimate, batch, inputs, unbatched(fields))

    def composed(self, fields: Fields[np.ndarray]) -> Drawn:
        gap, size = self.features.gap, self.features.size
        image = compose_image(gap.first.image, gap.last.image, fields, size, self.window)
        return Drawn(image, fields.to_first)

    def _around(self, fraction: float) -> tuple[float, float]:
        """The blend's knots, among which are all the motion's."""
        earlier, later = around(fraction, self._motion_steps)
        if earlier == later or not area(self._busy):
            return earlier, later
        with self._probing:
            if not self._blend_steps:
                probes = self._blend_knots.at(PROBES, self._fields)
                self._blend_steps = max(blend_steps(self.features, probes), self._motion_steps)
        return around(fraction, self._blend_steps)

    def _batches(self, fractions: Sequence[float]) -> Iterator[Sequence[float]]:
        return batches(self.network, fractions, self.features.padded)

    def _fields(self, fractions: Sequence[float]) -> Iterator[Fields[np.ndarray]]:
        """Between the motion's knots, only events bring news. So only they are blended anew."""
        for batch in self._batches(fractions):
            pairs = {fraction: around(fraction, self._motion_steps) for fraction in batch}
            knots = self._motion_knots.at(_inner(pairs.values()), self._new_motion_knots)
            fields = {time: knot.fields for time, knot in knots.items()}
            courses = {time: knot.course for time, knot in knots.items()}
            found = {t: between(fields, *pairs[t], t) for t in batch}
            if others := [t for t in batch if t not in knots]:
                evidence = [_evidence_in(self._busy, self.features.evidence(t)) for t in others]
                moving = [_course_in(self._busy, between(courses, *pairs[t], t)) for t in others]
                for t, part in zip(others, self._blended(evidence, moving), strict=True):
                    for whole, plane in zip(found[t][2:], part[2:], strict=True):
                        _cut(whole, self._busy)[:] = plane
            yield from found.values()

    def _new_motion_knots(self, fractions: Sequence[float]) -> Iterator[_MotionKnot]:
        """Made whole, so that a window gets the knots that the whole frame would."""
        halved = self.features.size.pixels > _MOST_MOTION_PIXELS
        step = partial(self.network.course, halved=halved)
        for batch in self._batches(fractions):
            inputs = [self.features.at(fraction) for fraction in batch]
            courses = unbatched(run(self.network, inputs, step=step))
            evidence = [Evidence(*each[: len(Evidence._fields)]) for each in inputs]
            yield from map(_MotionKnot, courses, self._blended(evidence, courses))

    def _blended(
        self, evidence: Sequence[Evidence[np.ndarray]], courses: Sequence[Course[np.ndarray]]
    ) -> list[Fields[np.ndarray]]:
        found = unbatched(run(self.network, evidence, courses, step=self.network.blend))
        return [fields.brightened(each.gains) for fields, each in zip(found, evidence, strict=True)]


def _inner(pairs: Iterable[tuple[float, float]]) -> set[float]:
    """The knots among pairs of knots and key frames."""
    return {time for pair in pairs for time in pair} - {0, 1}


def _cut(planes: np.ndarray, window: Region) -> np.ndarray:
    return planes[:, window.y : window.y + window.height, window.x : window.x + window.width]


def _evidence_in(window: Region, evidence: Evidence[np.ndarray]) -> Evidence[np.ndarray]:
    origin = np.array(window[:2], np.float32).reshape(2, 1, 1)
    return evidence._replace(origin=origin, planes=_cut(evidence.planes, window))


def _course_in(window: Region, course: Course[np.ndarray]) -> Course[np.ndarray]:
    half, cells = (Region(*(n // step for n in window)) for step in (2, STRIDE))
    return Course(_cut(course.to_first, half), _cut(course.to_last, half), cells.cut(course.hidden))
