"""One recording at one skip: every method rebuilds the withheld frames, and each is scored."""

import logging
import math
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from evslomo.checks.fallback import CheckedGap, check_gap
from evslomo.checks.survey import Survey, survey
from evslomo.checks.switches import ALL_CHECKS, Checks
from evslomo.core import Frame, Gap, Recording, gaps
from evslomo.imaging.images import resized, to_8bit
from evslomo.pipeline.slow_motion import Painter
from evslomo.pipeline.threads import workers
from evslomo.rig import Rig, aligned
from evslomo.scoring.contenders import Contender, Feed, Stopwatch
from evslomo.scoring.folders import match_folder, read_like
from evslomo.scoring.measures import Measure
from evslomo.scoring.protocols import Protocol, as_published
from evslomo.scoring.results import Method, Result, per_frame_type
from evslomo.scoring.truth import Measures, Truth, check_size, halved
from evslomo.scoring.withhold import split, withhold

log = logging.getLogger("evslomo")
_MOST_THREADS = 8
# These two bound memory.
_PIXELS_AT_ONCE = 2**24  # in the frames that all threads are at
_EVENTS_AHEAD = 2**23  # A gap with more is finished before the next is read.


@dataclass(frozen=True)
class Rules:
    """Who is scored, and how: the same for every recording and skip of an evaluation."""

    protocol: Protocol
    contenders: Sequence[Contender]
    measures: Mapping[str, Measure] = field(default_factory=dict)
    rig: str | Path | Rig = "auto"
    checks: Checks = ALL_CHECKS


class Moment(NamedTuple):
    """A withheld frame and, by method, what was made of it. Images have 8 bits."""

    frame: int
    truth: np.ndarray
    images: dict[Method, np.ndarray]
    measures: dict[Method, Measures]
    extras: dict[Method, list[float]]


class _Prepared(NamedTuple):
    """What the withheld frames of one gap share."""

    gap: Gap
    painters: dict[Method, Painter]


class Run:
    """Iterate it once for the moments as they are scored, then take its `results`.

    The methods advance together, so each frame and event is read once and none is kept. Alignment,
    calibration and models are given a recording that has only the key frames.
    """

    def __init__(
        self, recording: Recording, skip: int, rules: Rules, folders: Mapping[Method, Path]
    ) -> None:
        self.recording, self.skip, self._rules = recording, skip, rules
        self.aligned_events = recording.events
        self._size = rules.protocol.size or recording.key_frames.size
        check_size(self._size, rules.protocol.window, recording.name)
        self._fallbacks: Counter[Method] = Counter()
        self._watches = {c.method: Stopwatch(c.model.device) for c in rules.contenders}
        self._lock = threading.Lock()

        # For each first key frame, the frames to score as (gaps, skip).
        self._passes = {0: split(recording, skip)[1]}
        if rules.protocol.sliding:
            spare = len(recording.key_frames) - rules.protocol.frames_needed(skip)
            firsts = range(min(skip, spare) + 1)
            self._passes = {first: split(recording, skip, first)[1][1:-1] for first in firsts}
        frames = np.concatenate([withheld.ravel() for withheld in self._passes.values()])
        self._order = np.argsort(frames, kind="stable")
        self._frames = frames[self._order]
        self._paths = {
            method: match_folder(folder, recording.key_frames, self._frames)
            for method, folder in folders.items()
        }
        row = per_frame_type(rules.measures)
        self._rows = {method: np.zeros(len(frames), row) for method in (*self._watches, *folders)}

    def __len__(self) -> int:
        return len(self._frames)

    def __iter__(self) -> Iterator[Moment]:
        times_us, threads = self.recording.key_frames.times_us, self._threads()
        with workers(threads) as pool:
            moments = (m for each in self._passes.items() for m in self._pass(pool, threads, *each))
            for n, moment in enumerate(moments):
                for method, measures in moment.measures.items():
                    place = moment.frame, times_us[moment.frame]
                    self._rows[method][n] = (*place, *measures, *moment.extras[method])
                yield moment

    def _threads(self) -> int:
        if any(c.model.device.type == "mps" for c in self._rules.contenders):
            return 1  # Two threads on Apple's MPS can kill the process.
        fitting = max(_PIXELS_AT_ONCE // self._size.pixels, 1)
        return min(torch.get_num_threads(), _MOST_THREADS, fitting)

    def _pass(
        self, pool: Executor, threads: int, first: int, withheld: np.ndarray
    ) -> Iterator[Moment]:
        """The moments of the gaps whose key frames count from the frame `first`."""
        feeds = self._feeds(self._seen(first), (withheld[:, 0] - first) // (self.skip + 1))
        truths = iter(resized(self.recording.key_frames, self._size).select(withheld.ravel()))
        waiting: deque[Future[Moment]] = deque()
        for indices in withheld.tolist():
            fed = {feed: (next(stream), estimates) for feed, (stream, estimates) in feeds.items()}
            heavy = sum(len(gap.events) for gap, _ in fed.values()) > _EVENTS_AHEAD
            preparing = pool.submit(self._prepare, fed)
            for index, truth in zip(indices, islice(truths, self.skip), strict=True):
                waiting.append(pool.submit(self._moment, preparing, index, truth))
                while len(waiting) > 2 * threads:
                    yield waiting.popleft().result()
            del fed, preparing
            while heavy and waiting:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()

    def _seen(self, first: int) -> Recording:
        """The recording as the models get it."""
        rules, keys = self._rules, withhold(self.recording, self.skip, first)[0]
        published = rules.protocol.model_alone and rules.rig == "auto"
        seen = aligned(as_published(keys) if published else keys, rules.rig)
        self.aligned_events = seen.events
        return replace(seen, frames=resized(seen.key_frames, self._size))

    def _feeds(
        self, seen: Recording, indices: np.ndarray
    ) -> dict[Feed, tuple[Iterator[Gap], Survey]]:
        """One stream of gaps, and its survey, for all the models that want the same events."""
        rules, feeds = self._rules, {}
        checks = Checks.without("all") if rules.protocol.model_alone else rules.checks
        context: dict[Feed, bool] = defaultdict(bool)
        for contender in rules.contenders:
            context[contender.feed] |= contender.model.context
        for feed, wanted in context.items():
            given = feed.of(seen)
            estimates = survey(given, checks)
            feeds[feed] = gaps(given, indices.tolist(), wanted, feed.outer_events), estimates
        for note in dict.fromkeys(n for _, estimates in feeds.values() for n in estimates.notes()):
            log.info(note)
        return feeds

    def _prepare(self, fed: Mapping[Feed, tuple[Gap, Survey]]) -> _Prepared:
        checked = {feed: check_gap(gap, estimates) for feed, (gap, estimates) in fed.items()}
        painters = {}
        for method, model, feed in ((c.method, c.model, c.feed) for c in self._rules.contenders):
            given = checked[feed] if model.context else _without_context(checked[feed])
            with self._lock:
                self._fallbacks[method] += bool(given.fallback)
            with self._watches[method].running():
                painters[method] = Painter(model, given)
        return _Prepared(given.gap, painters)

    def _moment(self, preparing: Future[_Prepared], index: int, frame: Frame) -> Moment:
        (gap, painters), image, images = preparing.result(), to_8bit(frame.image), {}
        for method, painter in painters.items():
            with self._watches[method].running():
                [made] = painter.images([gap.fraction(frame.time_us)])
            images[method] = to_8bit(made)
        for method, paths in self._paths.items():
            path = paths[np.searchsorted(self._frames, index)]
            images[method] = read_like(path, image, self.recording.key_frames.size)

        keys = halved(to_8bit(gap.first.image)), halved(to_8bit(gap.last.image))
        truth = Truth(image, keys, self._rules.protocol.window)
        measures = {method: truth.measure(made) for method, made in images.items()}
        with self._lock:  # A user's measure need not be safe in threads.
            own = self._rules.measures.values()
            extras = {m: [float(f(made, image)) for f in own] for m, made in images.items()}
        return Moment(index, image, images, measures, extras)

    def results(self) -> list[Result]:
        places = (np.arange(len(self)) % self.skip + 1)[self._order]
        return [
            Result(
                self.recording.name,
                self.skip,
                method,
                rows[self._order],
                places,
                self._watches[method].seconds if method in self._watches else math.nan,
                self._fallbacks[method],
            )
            for method, rows in self._rows.items()
        ]


def _without_context(checked: CheckedGap) -> CheckedGap:
    return replace(checked, gap=replace(checked.gap, before=None, after=None))
