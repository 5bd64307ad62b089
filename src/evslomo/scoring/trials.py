"""An evaluation as trials, each one scene at one skip, which are scored here or by workers."""

import copy
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from evslomo.core import InputError, Recording, warn
from evslomo.pipeline.batch import Progress, no_progress, surviving
from evslomo.pipeline.cluster import Workers
from evslomo.rig import Rig
from evslomo.scoring.contenders import unused
from evslomo.scoring.results import Method, Result
from evslomo.scoring.run import Moment, Rules, Run
from evslomo.scoring.scenes import scored_part

Watcher = Callable[[Run, Iterable[Moment]], Any]
"""Goes through a run's moments, and makes something of them, such as a part of a report."""


class Trial(NamedTuple):
    """`folders` hold what other tools made of this scene."""

    recording: Recording
    skip: int
    folders: Mapping[Method, Path]


@dataclass
class Outcome:
    """A trial's results and what its watcher made, or its scene's name and why it failed."""

    results: list[Result] = field(default_factory=list)
    watched: list[Any] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)


def plan_trials(
    recording: Recording, rules: Rules, folders: Sequence[str | Path], alone: bool
) -> list[Trial]:
    """One for each skip that a scene is long enough for. `alone` if it is the only scene."""
    protocol, name = rules.protocol, recording.name
    recording = scored_part(recording, protocol)
    count, least = len(recording.key_frames), protocol.frames_needed(1)
    if count < least:
        raise InputError(
            f"{name} has {count} frames; scoring needs {least}.",
            "Give a longer recording, or widen --start and --end.",
        )
    if recording.events is None:
        warn(f"{name} has no events, so every model works from its frames alone.")

    others: dict[Method, Path] = {}
    for folder in (Path(folder).absolute() for folder in folders):
        taken = [method.name for method in (*others, *(c.method for c in rules.contenders))]
        whole = alone and not (folder / name).is_dir()  # Several scenes have a subfolder each.
        others[Method(unused(folder.resolve().name, taken))] = folder if whole else folder / name

    short = [skip for skip in protocol.skips if count < protocol.frames_needed(skip)]
    for skip in short:
        warn(f"{name} has {count} frames, too few for skip {skip}, which leaves it out.")
    return [Trial(recording, skip, others) for skip in protocol.skips if skip not in short]


@dataclass(frozen=True)
class Scorer:
    """What all trials share. A fault of the program is raised only if a scene is `alone`."""

    rules: Rules
    watcher: Watcher | None
    alone: bool

    def outcomes(
        self, trials: Sequence[Trial], workers: Workers | None, progress: Progress
    ) -> list[Outcome]:
        """In the order of the trials."""
        if not workers:
            return [self._score(trial, progress) for trial in trials]
        device = self.rules.contenders[0].model.device.type
        task = partial(self._packed()._score_on, device)
        with closing(workers.map(task, list(enumerate(trials)), device == "cuda")) as finished:
            numbered = dict(progress(finished, len(trials), "Scenes and skips"))
        return [numbered[number] for number in range(len(trials))]

    def _score(self, trial: Trial, progress: Progress = no_progress) -> Outcome:
        (recording, skip, folders), outcome = trial, Outcome()
        with surviving(outcome.failures, recording.name, self.alone):
            run = Run(recording, skip, self.rules, folders)
            moments = progress(run, len(run), f"Scene {recording.name}, skip {skip}")
            if self.watcher:
                outcome.watched = [self.watcher(run, moments)]
            else:
                deque(moments, maxlen=0)
            outcome.results = run.results()
        return outcome

    def _packed(self) -> "Scorer":
        """For workers: with the models off this machine's device, and a rig file's full path."""
        contenders, rig = copy.deepcopy(self.rules.contenders), self.rules.rig
        for contender in contenders:
            contender.model.cpu()
        if not isinstance(rig, Rig) and rig not in ("auto", "none"):
            rig = Path(rig).absolute()
        return replace(self, rules=replace(self.rules, contenders=contenders, rig=rig))

    def _score_on(self, device: str, numbered: tuple[int, Trial]) -> tuple[int, Outcome]:
        for contender in self.rules.contenders:
            contender.model.to(device)
        number, trial = numbered
        return number, self._score(trial)
