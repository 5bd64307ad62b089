"""Telling whether work that was done earlier is the work that is asked for now."""

import hashlib
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import torch

from evslomo.core import Recording, Span


def fingerprint(*values: object) -> str:
    """A digest that is the same in every process.

    Objects count by their public attributes, so a new option is covered without being listed.
    Functions count by name; for those that read a recording, see `watched`.
    """
    return hashlib.sha256("\0".join(_pieces(values)).encode()).hexdigest()[:32]


def _pieces(value: Any) -> Iterator[str]:
    yield type(value).__name__
    if isinstance(value, torch.Tensor):
        yield from _pieces((value.shape, value.detach().cpu().flatten().view(torch.uint8).numpy()))
    elif isinstance(value, np.ndarray):
        # Every event of a long run passes here, and a CRC takes a third of SHA-256's time.
        yield f"{value.dtype}{value.shape}{zlib.crc32(np.ascontiguousarray(value).data)}"
    elif isinstance(value, Mapping):
        yield from _pieces([(key, value[key]) for key in sorted(value, key=repr)])
    elif isinstance(value, list | tuple):
        yield str(len(value))
        yield from chain.from_iterable(map(_pieces, value))
    elif isinstance(value, partial):
        yield from _pieces(value.func)
    elif hasattr(value, "__qualname__"):
        yield value.__qualname__
    elif public := {k: v for k, v in getattr(value, "__dict__", {}).items() if k[0] != "_"}:
        yield from _pieces(public)
        if isinstance(value, torch.nn.Module):
            yield from _pieces(value.state_dict())
    else:
        yield repr(value)


@dataclass
class Read:
    """One call to the `read` of a recording's frames or events, and what came of it.

    `wanted` holds indices or a span. `count` is how many images or chunks were taken, plus one
    if the end was reached.
    """

    stream: str
    wanted: list[int]
    count: int = 0
    digest: str = ""

    def note(self, pieces: Iterable[Any]) -> Iterator[Any]:
        for piece in chain(pieces, [None]):
            self.count, self.digest = self.count + 1, fingerprint(self.digest, piece)
            if piece is not None:
                yield piece

    def is_repeated_by(self, recording: Recording) -> bool:
        again = Read(self.stream, self.wanted)
        wanted = Span(*self.wanted) if self.stream == "events" else self.wanted
        for _ in islice(again.note(getattr(recording, self.stream).read(wanted)), self.count):
            pass
        return again == self


def watched(recording: Recording) -> tuple[Recording, list[Read]]:
    """The same recording, and a list that grows as it is read.

    Content is what counts, so files and arrays are alike, and it takes no pass of its own.
    """
    reads: list[Read] = []

    def noting(name: str, read: Callable[[Any], Iterator[Any]]) -> Callable[[Any], Iterator[Any]]:
        def read_and_note(wanted: Any) -> Iterator[Any]:
            reads.append(entry := Read(name, list(map(int, wanted))))
            return entry.note(read(wanted))

        return read_and_note

    frames, events = recording.key_frames, recording.events
    frames = replace(frames, read=noting("frames", frames.read))
    events = events and replace(events, read=noting("events", events.read))
    return replace(recording, frames=frames, events=events), reads
