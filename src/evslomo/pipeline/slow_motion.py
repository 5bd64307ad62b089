"""The stream of output frames."""

import copy
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from evslomo.checks.fallback import CUT, Survey, check_gap, survey
from evslomo.core import Frame, Gap, Recording, gaps
from evslomo.core.recording import KEY_US
from evslomo.models import Model
from evslomo.pipeline.threads import ahead, workers
from evslomo.rig import Rig, aligned

log = logging.getLogger("evslomo")
_MOST_WORKERS = 8
_PIXELS_AT_ONCE = 2**24  # over all workers, which bounds memory on large frames
_GPU_BATCH_PIXELS = 2**23

Painter = Callable[[list[float]], list[np.ndarray]]


@dataclass
class Summary:
    """What a run has done so far. `fallbacks` counts the gaps made without events, by reason."""

    frames: int = 0
    new_frames: int = 0
    gaps: int = 0
    seconds: float = 0.0
    fallbacks: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: "Summary") -> "Summary":
        return Summary(**{name: value + vars(other)[name] for name, value in vars(self).items()})

    def __str__(self) -> str:
        reasons = ", ".join(f"{reason}: {count}" for reason, count in self.fallbacks.most_common())
        return (
            f"{self.frames} frames ({self.new_frames} new) in {self.seconds:.1f} s; "
            f"{self.fallbacks.total()} of {self.gaps} gaps fell back to frames alone"
        ) + (f" ({reasons})" if reasons else "")


class SlowMotion:
    """The frames of a recording at `times_us`, made as they are iterated.

    Each is a pure function of its gap, its time and the estimates over the whole recording.
    """

    def __init__(
        self,
        recording: Recording,
        times_us: np.ndarray,
        model: Model,
        rig: str | Path | Rig = "auto",
    ) -> None:
        self.recording = aligned(recording.whole, rig).delayed(-model.delay_us)
        self.times_us, self.model = np.asarray(times_us, np.int64), model
        self.summary = Summary()

    @cached_property
    def survey(self) -> Survey:
        estimates = survey(self.recording)
        if estimates.hot is not None:
            log.info(f"Ignoring {estimates.hot.sum()} hot pixels.")
        if estimates.mosaic:
            log.info("Events come through a colour mosaic; merging each 2x2 block.")
        if estimates.flicker_hz:
            log.info(
                f"Ignoring events from lamps that flicker at about {estimates.flicker_hz:.0f} Hz."
            )
        return estimates

    def part(self, frames: slice) -> "SlowMotion":
        """Some of the frames, from the same estimates."""
        part = copy.copy(self)
        part.times_us, part.survey = self.times_us[frames], self.survey
        return part

    def __len__(self) -> int:
        return len(self.times_us)

    def __iter__(self) -> Iterator[Frame]:
        self.summary, started = Summary(), time.monotonic()
        pixels = self.recording.key_frames.size.pixels
        count = min(torch.get_num_threads(), _MOST_WORKERS, max(_PIXELS_AT_ONCE // pixels, 1))
        batch = (
            1 if self.model.device.type == "cpu" else min(max(_GPU_BATCH_PIXELS // pixels, 1), 8)
        )
        with workers(count) as pool:
            for made in ahead(self._jobs(pool, batch), count + 1):
                for frame in made.result():
                    self.summary.frames += 1
                    self.summary.seconds = time.monotonic() - started
                    yield frame

    def _jobs(self, pool: Executor, batch: int) -> Iterator[Future[list[Frame]]]:
        """Submit the work in order. The next gap is prepared while this one's frames are made."""
        keys_us, estimates = self.recording.key_frames.times_us, self.survey
        homes = (np.searchsorted(keys_us, self.times_us, "right") - 1).clip(0, len(keys_us) - 2)
        indices, starts = np.unique(homes, return_index=True)
        groups = np.split(self.times_us, starts[1:])

        def prepared() -> Iterator[
            tuple[Gap, list[int], Future[tuple[Painter, str | None]] | None]
        ]:
            stream = gaps(self.recording, indices.tolist(), self.model.context)
            for gap, group in zip(stream, groups, strict=True):
                times = group.tolist()
                needed = any(_key_at(gap, time_us) is None for time_us in times)
                yield gap, times, pool.submit(self._prepare, gap, estimates) if needed else None

        for gap, times, preparing in ahead(prepared(), 1):
            painter, reason = preparing.result() if preparing else (None, None)
            self.summary.gaps += bool(painter)
            self.summary.new_frames += sum(_key_at(gap, time_us) is None for time_us in times)
            self.summary.fallbacks.update([reason] if reason else [])
            for start in range(0, len(times), batch):
                yield pool.submit(_frames, gap, times[start : start + batch], painter)

    @torch.inference_mode()
    def _prepare(self, gap: Gap, estimates: Survey) -> tuple[Painter, str | None]:
        gap, reason = check_gap(gap, estimates)
        if reason == CUT:
            return lambda taus: [
                (gap.first if tau < 0.5 else gap.last).image.copy() for tau in taus
            ], reason
        state = self.model.prepare(gap)
        return lambda fractions: self.model.images(state, fractions, gap.first.image), reason


def _key_at(gap: Gap, time_us: int) -> Frame | None:
    return next(
        (key for key in (gap.first, gap.last) if abs(key.time_us - time_us) <= KEY_US), None
    )


@torch.inference_mode()
def _frames(gap: Gap, times_us: list[int], painter: Painter | None) -> list[Frame]:
    keys = [_key_at(gap, time_us) for time_us in times_us]
    fractions = [
        gap.fraction(time_us) for time_us, key in zip(times_us, keys, strict=True) if not key
    ]
    new = iter(painter(fractions) if painter and fractions else [])
    # Key frames are copied: the caller may draw on them while later frames still need them.
    return [
        Frame(t, key.image.copy() if key else next(new))
        for t, key in zip(times_us, keys, strict=True)
    ]
