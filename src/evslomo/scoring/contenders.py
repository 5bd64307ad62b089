"""The models under test, with their labels, the events that they get, and their stopwatches."""

import threading
import time
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from evslomo.core import Events, Recording
from evslomo.models import MODELS, Model, load_model
from evslomo.scoring.results import Method

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, which scatters bits well


class Feed(NamedTuple):
    """Which events a model gets: a `share` of them, so much earlier, and how far around a gap."""

    share: float
    delay_us: int
    outer_events: bool

    def of(self, recording: Recording) -> Recording:
        if self.share < 1 and recording.events:
            thinned = recording.events.map(partial(_thinned, self.share))
            recording = replace(recording, events=thinned)
        return recording.without_latency(self.delay_us)


def _thinned(share: float, events: Events) -> Events:
    """Each event's lot is a hash of it, so it is the same however the stream is cut up."""
    lots = np.zeros(len(events), np.uint64)
    for column in (events.t, events.x, events.y, events.p):
        lots = (lots + column.astype(np.int64).view(np.uint64)) * _GOLDEN
        lots ^= lots >> np.uint64(32)
    return events[lots < share * 2**64]


@dataclass(frozen=True)
class Contender:
    method: Method
    model: Model
    feed: Feed


def load_contenders(
    models: Sequence[str | Path | Model],
    event_shares: Sequence[float] = (1.0,),
    device: str | None = None,
    quality: str | None = None,
) -> list[Contender]:
    """Each model at each share of the events that matters to it. A file goes by its path."""
    contenders: dict[str, Contender] = {}
    for given in dict.fromkeys(models):
        model = load_model(given, device, quality)
        named = isinstance(given, Model) or str(given).lower() in MODELS
        label = model.name if named else str(given)
        parameters = sum(tensor.numel() for tensor in model.parameters())
        about = (type(model).__doc__ or "").strip().partition("\n")[0]
        outer_events = model.context and model.outer_events
        for share in event_shares if model.uses_events else [1.0]:
            name = unused(label if share == 1 else f"{label}, {share:.0%} of events", contenders)
            method = Method(name, parameters, model.digest, model.quality, model.uses_events, about)
            contenders[name] = Contender(method, model, Feed(share, model.delay_us, outer_events))
    return list(contenders.values())


def unused(name: str, taken: Container[str]) -> str:
    """The name, numbered if need be."""
    return next(n for n in chain([name], (f"{name} ({k})" for k in count(2))) if n not in taken)


class Stopwatch:
    """Adds up the time that several threads spend in a model.

    On the CPU that is each thread's own processor time, which work beside it does not lengthen.
    """

    def __init__(self, device: torch.device) -> None:
        self.seconds, self._lock = 0.0, threading.Lock()
        self._clock = time.thread_time if device.type == "cpu" else time.perf_counter

    @contextmanager
    def running(self) -> Iterator[None]:
        started = self._clock()
        yield
        with self._lock:
            self.seconds += self._clock() - started
