"""The stream of output frames."""

import copy
import logging
import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future, wait
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import torch

from evslomo.checks.fallback import CUT, CheckedGap, check_gap
from evslomo.checks.survey import Survey, survey
from evslomo.checks.switches import ALL_CHECKS, Checks
from evslomo.core import Events, Frame, Gap, Recording, gaps
from evslomo.core.recording import KEY_US
from evslomo.events.explained import Explainer
from evslomo.io.scene_time import SceneTime
from evslomo.io.shaping import Shaping
from evslomo.models import Model
from evslomo.pipeline.summary import OutputFrame, Summary
from evslomo.pipeline.threads import ahead, workers
from evslomo.rig import Rig, aligned

log = logging.getLogger("evslomo")
_MOST_WORKERS = 8
_MOST_BATCH_FRAMES = 16  # beyond this, a call to the model saves nothing more
# These bound memory.
_PIXELS_AT_ONCE = 2**24  # in the frames that all workers are at
_BATCH_PIXELS = {"cpu": 2**22, "cuda": 2**23}  # in one call to the model
_EVENTS_AHEAD = 2**23  # in the gaps that are prepared early; one always is


class Painter:
    """A model's images of one checked gap. Making it does the work that they share."""

    @torch.inference_mode()
    def __init__(self, model: Model, checked: CheckedGap) -> None:
        self._model, self._gap, self._is_cut = model, checked.gap, checked.fallback == CUT
        self._state = None if self._is_cut else model.prepare(checked.gap)

    @torch.inference_mode()
    def images(self, fractions: Sequence[float]) -> list[np.ndarray]:
        first, last = self._gap.first.image, self._gap.last.image
        if self._is_cut:
            return [(first if fraction < 0.5 else last).copy() for fraction in fractions]
        return self._model.images(self._state, fractions, first)


class SlowMotion:
    """The frames of a recording at `times_us`, made as they are iterated.

    Each is a pure function of its gap, its time and the estimates over the whole recording.
    With `explains`, each comes with how much of its events it explains. `deblurs` says that
    the recording's frames are sharpened already.
    """

    def __init__(
        self,
        recording: Recording,
        times_us: np.ndarray,
        model: Model,
        rig: str | Path | Rig = "auto",
        *,
        checks: Checks = ALL_CHECKS,
        shaping: Shaping | None = None,
    ) -> None:
        self.recording = aligned(recording.whole, rig).without_latency(model.delay_us)
        self.times_us, self.model = np.asarray(times_us, np.int64), model
        self.shaping = shaping or Shaping(int(self.recording.key_frames.times_us[0]))
        self.checks, self.explains, self.deblurs = checks, False, False
        self.summary = Summary()

    @cached_property
    def survey(self) -> Survey:
        estimates = survey(self.recording, self.checks)
        for note in estimates.notes():
            log.info(note)
        return estimates

    @property
    def scene(self) -> SceneTime:
        return SceneTime.of(self.times_us, self.shaping.origin_us)

    def new_summary(self) -> Summary:
        return Summary(self.scene, None if self.deblurs else self.survey.blur.advice())

    def part(self, frames: slice) -> Self:
        """Some of the frames, from the same estimates."""
        part = copy.copy(self)
        part.times_us, part.survey, part.summary = self.times_us[frames], self.survey, Summary()
        return part

    def __len__(self) -> int:
        return len(self.times_us)

    def __iter__(self) -> Iterator[OutputFrame]:
        if not len(self):
            return
        summary = self.summary = self.new_summary()
        started, (count, batch) = time.monotonic(), self._shares()

        with workers(count) as pool:
            for job in ahead(self._jobs(pool, count, batch), count + 1):
                for frame in job.result():
                    summary.frames += 1
                    summary.new_frames += not frame.is_key
                    summary.seconds = time.monotonic() - started
                    yield frame

    def _shares(self) -> tuple[int, int]:
        """How many threads make frames, and how many frames each asks of the model at once."""
        size, device = self.recording.key_frames.size, self.model.device.type
        pixels = max(size.pixels, (self.shaping.size or size).pixels)
        count = min(torch.get_num_threads(), _MOST_WORKERS, max(_PIXELS_AT_ONCE // pixels, 1))
        if device not in _BATCH_PIXELS:
            return 1, 1  # Two threads on Apple's MPS can kill the process.
        fitting = min(_BATCH_PIXELS[device], _PIXELS_AT_ONCE // count) // pixels
        return count, max(min(fitting, _MOST_BATCH_FRAMES, math.ceil(len(self) / count)), 1)

    def _jobs(self, pool: Executor, count: int, batch: int) -> Iterator[Future[list[OutputFrame]]]:
        """Submit the work in order. Later gaps are prepared while this one's frames are made."""
        keys_us, estimates = self.recording.key_frames.times_us, self.survey
        homes = (np.searchsorted(keys_us, self.times_us, "right") - 1).clip(0, len(keys_us) - 2)
        indices, starts = np.unique(homes, return_index=True)
        stream = gaps(self.recording, indices.tolist(), self.model.context, self.model.outer_events)
        groups = (group.tolist() for group in np.split(self.times_us, starts[1:]))
        submitted = (
            (len(gap.events), times, pool.submit(_GapFrames, self, estimates, gap, times, batch))
            for gap, times in zip(stream, groups, strict=True)
        )
        for events, times, preparing in ahead(
            submitted,
            max(count - 1, 1),
            enough=lambda waiting: sum(gap[0] for gap in waiting) > _EVENTS_AHEAD,
        ):
            prepared = preparing.result()
            if prepared.painter:
                self.summary.add_gap(prepared.checked)
            for start in range(0, len(times), batch):
                yield (job := pool.submit(prepared.frames, times[start : start + batch]))
            del prepared, preparing
            if events > _EVENTS_AHEAD:  # So dense a gap is finished before another is read.
                wait([job])


class _GapFrames:
    """One gap, prepared as far as the output frames at `times_us` need.

    If several threads will share it, its first frames are made at once. Those settle much for the
    rest, and would keep the other threads waiting.
    """

    def __init__(
        self, slow: SlowMotion, estimates: Survey, gap: Gap, times_us: list[int], batch: int
    ) -> None:
        self._gap = replace(gap, events=Events.concatenate([]))  # Repairs make a second copy.
        self._shaping = slow.shaping
        painted = not all(map(self._key_at, times_us))
        checked = CheckedGap(gap, None, ())
        if painted or slow.explains:
            checked = check_gap(gap, estimates)
        self.checked = replace(checked, gap=replace(checked.gap, region=slow.shaping.region))
        self.painter = Painter(slow.model, self.checked) if painted else None
        self._explain = (
            Explainer(self.checked.gap) if slow.explains and not checked.fallback else None
        )
        early_us = times_us[:2] if len(times_us) > batch else []  # The first may be a key frame.
        self._early = dict(zip(early_us, self._made(early_us), strict=True))

    def frames(self, times_us: list[int]) -> list[OutputFrame]:
        early = [self._early.pop(time_us) for time_us in times_us if time_us in self._early]
        return early + self._made(times_us[len(early) :])

    def _made(self, times_us: list[int]) -> list[OutputFrame]:
        keys = {time_us: self._key_at(time_us) for time_us in times_us}
        fractions = [self._gap.fraction(time_us) for time_us in times_us if not keys[time_us]]
        new = iter(self.painter.images(fractions) if self.painter and fractions else [])
        frames = []
        for time_us in times_us:
            # Key frames are copied: the caller may draw on them while later frames need them.
            image = key.image.copy() if (key := keys[time_us]) else next(new)
            explanation = self._explain(Frame(time_us, image)) if self._explain else None
            frames.append(
                OutputFrame(
                    time_us,
                    self._shaping(image, time_us),
                    is_key=bool(key),
                    fallback=self.checked.fallback,
                    repairs=self.checked.repairs,
                    explanation=explanation,
                )
            )
        return frames

    def _key_at(self, time_us: int) -> Frame | None:
        keys = self._gap.first, self._gap.last
        return next((key for key in keys if abs(key.time_us - time_us) <= KEY_US), None)
