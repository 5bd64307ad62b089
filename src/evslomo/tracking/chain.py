"""Following points through a recording, both ways from the key frames in which they are named."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from evslomo.checks.fallback import CUT, CheckedGap
from evslomo.core import Size
from evslomo.models.tracker import Tracker
from evslomo.pipeline.batch import Progress
from evslomo.tracking.crossing import Crossing, Follower
from evslomo.tracking.footage import Footage, SizedGap
from evslomo.tracking.legs import End, Leg
from evslomo.tracking.logbook import Logbook
from evslomo.tracking.marks import Mark
from evslomo.tracking.starting import NOTHING_TO_HOLD, starts
from evslomo.tracking.templates import Template


@dataclass(eq=False)
class _Point:
    mark: Mark
    size: Size
    template: Template
    logbook: Logbook


@dataclass
class Chain:
    """Follows marks to all `times_us`, with one gap in memory, or a few when going backwards."""

    tracker: Tracker
    footage: Footage
    times_us: np.ndarray
    progress: Progress
    fallbacks: dict[int, str] = field(default_factory=dict)  # by the gap's index

    def follow(self, marks: Sequence[Mark]) -> list[Logbook]:
        keys_us = self.footage.recording.key_frames.times_us
        logbooks = [Logbook(mark, self.times_us, keys_us) for mark in marks]
        if points := list(self._started(marks, logbooks)):
            named = [point.mark.frame for point in points]
            needed = self.footage.gaps_over(*self.times_us[[0, -1]])
            self._sweep(points, range(needed.start, max(named)), backwards=True)
            self._sweep(points, range(min(named), needed.stop), backwards=False)
        return logbooks

    def fallback_counts(self) -> dict[str, int]:
        return dict(Counter(self.fallbacks.values()))

    def _started(self, marks: Sequence[Mark], logbooks: list[Logbook]) -> Iterator[_Point]:
        for frame in sorted({mark.frame for mark in marks}):
            gaps, key = self.footage.beside(frame)
            here = [pair for pair in zip(marks, logbooks, strict=True) if pair[0].frame == frame]
            held = starts(self.tracker, gaps, key, np.array([mark[:2] for mark, _ in here]))
            for n, (mark, logbook) in enumerate(here):
                if n in held:
                    logbook.add_key(frame, End(np.array(mark[:2]), 0))
                    yield _Point(mark, held[n].gap.size, held[n].template, logbook)
                else:
                    logbook.note = NOTHING_TO_HOLD

    def _sweep(self, points: list[_Point], indices: range, backwards: bool) -> None:
        gaps = self.footage.backwards(indices) if backwards else self.footage.forwards(indices)
        order = indices[::-1] if backwards else indices
        waiting = [point for point in points if point.mark.frame - backwards in indices]
        followers: dict[_Point, Follower] = {}
        label = "backwards" if backwards else "forwards"
        for index in self.progress(order, len(order), label):
            if not (waiting or followers):
                break
            for point in [point for point in waiting if point.mark.frame - backwards == index]:
                waiting.remove(point)
                followers[point] = Follower([point.template], point.template.seen)
            self._cross(followers, index, next(gaps), int(backwards))
            followers = {point: each for point, each in followers.items() if not each.given_up}

    def _cross(
        self, followers: dict[_Point, Follower], index: int, checked: CheckedGap, start: int
    ) -> None:
        for size in {point.size for point in followers}:
            gap = SizedGap(checked, size)
            group = {point: each for point, each in followers.items() if point.size == size}
            if checked.fallback == CUT:
                for each in group.values():
                    each.give_up()
                legs = {}
            else:
                legs = Crossing(self.tracker, gap, start).cross(list(group.values()))
            for point, each in group.items():
                if each in legs:
                    places, errors = legs[each]
                    point.logbook.add_leg(index, Leg(gap.to_frame(places), gap.scale * errors))
                elif checked.fallback:
                    self.fallbacks[index] = checked.fallback
                if not each.missed:
                    seen = End(gap.to_frame(each.last.place), gap.scale * each.last.error)
                    point.logbook.add_key(index + 1 - start, seen)
