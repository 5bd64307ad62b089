"""One recording at one skip: every method rebuilds the withheld frames, and each is scored."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain, pairwise, repeat
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from evslomo.core import Recording
from evslomo.imaging.images import resized, to_8bit
from evslomo.models import Model
from evslomo.pipeline import SlowMotion
from evslomo.pipeline.threads import ahead
from evslomo.rig import Rig, aligned
from evslomo.scoring.contenders import Contender, Timed
from evslomo.scoring.folders import match_folder, read_like
from evslomo.scoring.protocols import Protocol
from evslomo.scoring.results import PER_FRAME, Method, Result
from evslomo.scoring.truth import Measures, Truth, halved
from evslomo.scoring.withhold import split, withhold

_SCORERS = 2


class Moment(NamedTuple):
    """A withheld frame and, by method, what was made of it. Images have 8 bits."""

    frame: int
    truth: np.ndarray
    images: dict[Method, np.ndarray]
    measures: dict[Method, Measures]


class Run:
    """Iterate it once for the moments as they are scored, then take its `results`.

    The methods advance together, so each true frame is read once and no frame is kept. Alignment,
    calibration and models are given a recording that has only the key frames.
    """

    def __init__(
        self,
        recording: Recording,
        skip: int,
        protocol: Protocol,
        contenders: list[Contender],
        folders: Mapping[Method, Path],
        rig: str | Path | Rig = "auto",
    ) -> None:
        self.recording, self.skip = recording, skip
        self._protocol, self._contenders, self._rig = protocol, contenders, rig
        self.aligned_events = recording.events
        self._fallbacks: Counter[Method] = Counter()
        self._models = [Timed(contender.model) for contender in contenders]

        # For each first key frame, the frames to score as (gaps, skip).
        self._passes = {0: split(recording, skip)[1]}
        if protocol.sliding:
            spare = len(recording.key_frames) - protocol.frames_needed(skip)
            firsts = range(min(skip, spare) + 1)
            self._passes = {first: split(recording, skip, first)[1][1:-1] for first in firsts}
        frames = np.concatenate([withheld.ravel() for withheld in self._passes.values()])
        self._order = np.argsort(frames, kind="stable")
        self._frames = frames[self._order]
        self._paths = {
            method: match_folder(folder, recording.key_frames, self._frames)
            for method, folder in folders.items()
        }
        methods = [*(contender.method for contender in contenders), *folders]
        self._rows = {method: np.zeros(len(frames), PER_FRAME) for method in methods}

    def __len__(self) -> int:
        return len(self._frames)

    def __iter__(self) -> Iterator[Moment]:
        times_us = self.recording.key_frames.times_us
        with ThreadPoolExecutor(_SCORERS) as pool:
            jobs = chain.from_iterable(self._jobs(pool, *each) for each in self._passes.items())
            for n, job in enumerate(ahead(jobs, _SCORERS)):
                moment = job.result()
                for method, measures in moment.measures.items():
                    self._rows[method][n] = (moment.frame, times_us[moment.frame], *measures)
                yield moment

    def _jobs(
        self, pool: ThreadPoolExecutor, first: int, withheld: np.ndarray
    ) -> Iterator[Future[Moment]]:
        seen = aligned(withhold(self.recording, self.skip, first)[0], self._rig)
        self.aligned_events = seen.events
        seen = replace(seen, frames=resized(seen.key_frames, self._protocol.size))
        indices, frames = withheld.ravel(), resized(self.recording.key_frames, self._protocol.size)
        keys = frames.select([*(withheld[:, 0] - 1), withheld[-1, -1] + 1])
        key_pairs = pairwise(halved(to_8bit(key.image)) for key in keys)
        around = chain.from_iterable(repeat(pair, self.skip) for pair in key_pairs)
        truths = frames.select(indices)

        motions = {
            c.method: SlowMotion(c.given(seen), truths.times_us, cast(Model, model), "none")
            for c, model in zip(self._contenders, self._models, strict=True)
        }
        alike = [motion for motion in motions.values() if motion.recording is seen]
        for motion in alike[1:]:
            motion.survey = alike[0].survey  # It depends on the recording alone.
        with ExitStack() as stack:
            made = {m: stack.enter_context(closing(f.image for f in s)) for m, s in motions.items()}
            for index, frame, pair in zip(indices.tolist(), truths, around, strict=True):
                truth = to_8bit(frame.image)
                images = {method: to_8bit(next(stream)) for method, stream in made.items()}
                for method, paths in self._paths.items():
                    path = paths[np.searchsorted(self._frames, index)]
                    images[method] = read_like(path, truth, self.recording.key_frames.size)
                yield pool.submit(self._score, index, truth, pair, images)
        self._fallbacks.update({m: slow.summary.fallbacks.total() for m, slow in motions.items()})

    def _score(
        self,
        index: int,
        image: np.ndarray,
        keys: tuple[np.ndarray, np.ndarray],
        images: dict[Method, np.ndarray],
    ) -> Moment:
        truth = Truth(image, keys, self._protocol.window)
        return Moment(index, image, images, {m: truth.measure(made) for m, made in images.items()})

    def results(self) -> list[Result]:
        places = (np.arange(len(self)) % self.skip + 1)[self._order]
        seconds = chain((model.seconds for model in self._models), repeat(math.nan))
        name, order = self.recording.name, self._order
        return [
            Result(name, self.skip, method, rows[order], places, spent, self._fallbacks[method])
            for (method, rows), spent in zip(self._rows.items(), seconds, strict=False)
        ]
