"""The events of a few time spans, read in bounded time and memory however dense they are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

import numpy as np

from evslomo.core import Events, EventStream, Size, Span
from evslomo.events.cells import cells

_KEPT_EVENTS = 200_000
"""A window is thinned to about this many events, which time a gap to well under a millisecond."""
_READ_EVENTS = 3_000_000
"""No more windows are begun after this many events: about a tenth of a second's reading."""


def thinned_windows(stream: EventStream, spans: Sequence[Span], size: Size) -> list[Events]:
    """The events of the first few of the rising `spans`, or of all if events are sparse.

    Dense events are kept only in a random choice of the cells of `size`, so that each pixel keeps
    all of its events or none.
    """
    lots = np.random.default_rng(0).random(size.shape, np.float32)
    windows = [_Window(span, stream.size, lots) for span in spans]
    for chunk in filter(len, _chunks(stream, spans)):
        for window in windows:
            window.add(chunk)
        earlier = accumulate((window.count for window in windows), initial=0)
        windows = [w for w, count in zip(windows, earlier, strict=False) if count <= _READ_EVENTS]
        if chunk.t[-1] >= windows[-1].span.end_us:
            break
    return [window.thinned(Events.concatenate(window.parts)) for window in windows]


def _chunks(stream: EventStream, spans: Sequence[Span]) -> Iterator[Events]:
    """Every event of the spans once, though they may overlap."""
    if not stream.seekable:
        yield from stream.read(Span(spans[0].start_us, spans[-1].end_us))
        return
    yield from stream.read(spans[0])
    for previous, span in pairwise(spans):
        yield from stream.read(Span(max(span.start_us, previous.end_us), span.end_us))


@dataclass
class _Window:
    """`count` events have come so far. A cell keeps its own if its lot, 0 to 1, is low enough."""

    span: Span
    grid: Size
    lots: np.ndarray
    count: int = 0
    parts: list[Events] = field(default_factory=list)

    def add(self, chunk: Events) -> None:
        if events := chunk.during(self.span):
            self.count += len(events)
            self.parts.append(self.thinned(events))

    def thinned(self, events: Events) -> Events:
        if self.count <= _KEPT_EVENTS:
            return events
        lots = self.lots.take(cells(events, self.grid, Size.of(self.lots)))
        return events[np.flatnonzero(lots < _KEPT_EVENTS / self.count)]
