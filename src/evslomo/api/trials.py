"""The parts of an evaluation, each one scene at one skip, scored here or by workers."""

import copy
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from evslomo.core import Recording
from evslomo.pipeline.batch import Progress, no_progress, surviving
from evslomo.pipeline.cluster import Workers
from evslomo.report.evaluation import view_of
from evslomo.report.html import View
from evslomo.rig import Rig
from evslomo.scoring.contenders import Contender
from evslomo.scoring.protocols import Protocol
from evslomo.scoring.results import Method, Result
from evslomo.scoring.run import Run


class Trial(NamedTuple):
    """`folders` hold what other tools made of this scene."""

    recording: Recording
    skip: int
    folders: Mapping[Method, Path]


@dataclass
class Outcome:
    """A trial's results and its part of the report, or its scene's name and why it failed."""

    results: list[Result] = field(default_factory=list)
    views: list[View] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Scorer:
    """What all trials share. `picture_bytes` is each one's room in the report, if there is one.

    A fault of the program is raised only if a scene is `alone`.
    """

    protocol: Protocol
    contenders: list[Contender]
    rig: str | Path | Rig
    picture_bytes: int | None
    alone: bool

    def outcomes(
        self, trials: Sequence[Trial], workers: Workers | None, progress: Progress
    ) -> list[Outcome]:
        """In the order of the trials."""
        if not workers:
            return [self._score(trial, progress) for trial in trials]
        device = self.contenders[0].model.device.type
        task = partial(self._packed()._score_on, device)
        with closing(workers.map(task, list(enumerate(trials)), device == "cuda")) as finished:
            numbered = dict(progress(finished, len(trials), "Scenes and skips"))
        return [numbered[number] for number in range(len(trials))]

    def _score(self, trial: Trial, progress: Progress = no_progress) -> Outcome:
        (recording, skip, folders), outcome = trial, Outcome()
        with surviving(outcome.failures, recording.name, self.alone):
            run = Run(recording, skip, self.protocol, self.contenders, folders, self.rig)
            moments = progress(run, len(run), f"Scene {recording.name}, skip {skip}")
            if self.picture_bytes is None:
                deque(moments, maxlen=0)
            else:
                outcome.views = [view_of(run, moments, self.picture_bytes)]
            outcome.results = run.results()
        return outcome

    def _packed(self) -> "Scorer":
        """For workers: with the models off this machine's device, and a rig file's full path."""
        contenders, rig = copy.deepcopy(self.contenders), self.rig
        for contender in contenders:
            contender.model.cpu()
        if not isinstance(rig, Rig) and rig not in ("auto", "none"):
            rig = Path(rig).absolute()
        return replace(self, contenders=contenders, rig=rig)

    def _score_on(self, device: str, numbered: tuple[int, Trial]) -> tuple[int, Outcome]:
        for contender in self.contenders:
            contender.model.to(device)
        number, trial = numbered
        return number, self._score(trial)
