"""A stream of events as four columns on disk, for writers that must know their length first."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from evslomo.core import EventStream
from evslomo.io.formats.blocks import BLOCK_EVENTS

_SPOOLED_AS = {"x": "<f4", "y": "<f4", "t": "<i8", "p": "i1"}


@dataclass(frozen=True)
class Spool:
    name: str
    count: int
    dtype: np.dtype
    file: IO[bytes]

    def parts(self) -> Iterator[np.ndarray]:
        """The column, `BLOCK_EVENTS` at a time. Its disk space is freed at the end."""
        stored = np.dtype(_SPOOLED_AS[self.name])
        self.file.seek(0)
        while data := self.file.read(BLOCK_EVENTS * stored.itemsize):
            yield np.frombuffer(data, stored).astype(self.dtype)
        self.file.close()


@contextmanager
def spooled(events: EventStream, folder: Path) -> Iterator[list[Spool]]:
    """Read the stream once into x, y, t and p. Coordinates are uint16 unless any is fractional."""
    with ExitStack() as stack:
        files = {name: stack.enter_context(tempfile.TemporaryFile(dir=folder)) for name in "xytp"}
        count, types = 0, _SPOOLED_AS | {"x": "<u2", "y": "<u2"}
        for chunk in filter(len, events):
            count += len(chunk)
            types = _SPOOLED_AS if chunk.x.dtype.kind == "f" else types
            for name, file in files.items():
                file.write(np.ascontiguousarray(getattr(chunk, name), _SPOOLED_AS[name]).data)
        yield [Spool(name, count, np.dtype(types[name]), file) for name, file in files.items()]
