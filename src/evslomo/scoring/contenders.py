"""The models under test, with their labels and their stopwatch."""

import threading
import time
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np

from evslomo.core import Events, Recording
from evslomo.models import MODELS, Model, load_model
from evslomo.scoring.results import Method

_IGNORE_EVENTS = ("fade", "flow", "vfit")


@dataclass(frozen=True)
class Contender:
    """A model that is given a share of the events."""

    method: Method
    model: Model
    event_share: float = 1.0

    def given(self, recording: Recording) -> Recording:
        if self.event_share == 1 or recording.events is None:
            return recording
        return replace(recording, events=recording.events.map(self._thinned))

    def _thinned(self, events: Events) -> Events:
        """Each event's lot is a hash of it, so it is the same however the stream is cut up."""
        lots = np.zeros(len(events), np.uint64)
        for column in (events.t, events.x, events.y, events.p):
            lots = (lots + column.astype(np.int64).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
            lots ^= lots >> np.uint64(32)
        return events[lots < self.event_share * 2**64]


def load_contenders(
    models: Sequence[str | Path | Model],
    event_shares: Sequence[float] = (1.0,),
    device: str | None = None,
    quality: str = "standard",
) -> list[Contender]:
    """Each model at each share of the events that matters to it. A weight file goes by its path."""
    contenders: dict[str, Contender] = {}
    for given in dict.fromkeys(models):
        model = given if isinstance(given, Model) else load_model(given, device, quality)
        label = model.name if model is given or str(given).lower() in MODELS else str(given)
        uses_events = model.name not in _IGNORE_EVENTS
        parameters = sum(tensor.numel() for tensor in model.parameters())
        for share in event_shares if uses_events else [1.0]:
            name = unused(label if share == 1 else f"{label}, {share:.0%} of events", contenders)
            method = Method(name, parameters, model.digest, model.quality, uses_events)
            contenders[name] = Contender(method, model, share)
    return list(contenders.values())


def unused(name: str, taken: Container[str]) -> str:
    """The name, numbered if need be."""
    return next(n for n in chain([name], (f"{name} ({k})" for k in count(2))) if n not in taken)


class Timed:
    """Stands in for a model, and adds up the time that the pipeline's workers spend in it.

    On the CPU that is each worker's own processor time, which other models running beside it and
    the scoring do not lengthen.
    """

    def __init__(self, model: Model) -> None:
        self.seconds = 0.0
        self._model, self._lock = model, threading.Lock()
        self._clock = time.thread_time if model.device.type == "cpu" else time.perf_counter
        self.prepare, self.images = self._timed(model.prepare), self._timed(model.images)

    def _timed(self, step: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*args: Any, **options: Any) -> Any:
            started = self._clock()
            result = step(*args, **options)
            with self._lock:
                self.seconds += self._clock() - started
            return result

        return timed

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)
