"""A rig, and a recording's events as they are once it is applied."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from evslomo.core import Events, EventStream, Size, Span
from evslomo.rig.clock import Clock
from evslomo.rig.geometry import Geometry, lattice, rescale


@dataclass(frozen=True, eq=False)
class Rig:
    """Two cameras in space and time. Without a `clock`, it is found for each recording."""

    geometry: Geometry
    clock: Clock | None = None


def mapped(stream: EventStream, geometry: Geometry, clock: Clock) -> EventStream:
    """The events on the frames' clock, and on a grid that covers just the frames' view."""
    return _retimed(_placed(stream, geometry), clock)


def _placed(stream: EventStream, geometry: Geometry) -> EventStream:
    frame = geometry.frame_size
    if geometry.distance_px(Geometry.same_view(stream.size, frame)) < 1e-3:
        return stream
    grid = Size(*(max(1, round(side / max(geometry.scale, 1))) for side in frame))
    table = rescale(geometry.project(lattice(stream.size)), frame, grid).astype(np.float32)
    xs, ys = table[..., 0].ravel(), table[..., 1].ravel()

    def place(events: Events) -> Events:
        if events.x.dtype.kind == "u" or not len(events):
            index = events.y.astype(np.intp) * stream.size.width + events.x.astype(np.intp)
            x, y = xs[index], ys[index]
        else:
            points = geometry.project(np.column_stack([events.x, events.y]))
            x, y = np.ascontiguousarray(rescale(points, frame, grid).T, np.float32)
        return Events(x, y, events.t, events.p).inside(grid)

    outline = np.concatenate([table[0], table[:, -1], table[-1, ::-1], table[::-1, 0]])
    corners = np.rint(np.clip(outline, -(2**14), 2**14) * 16).astype(np.int32)
    mask = cv2.fillPoly(np.zeros(grid.shape, np.uint8), [corners], (1,), shift=4)
    return replace(stream.map(place), size=grid, mask=mask.astype(bool))


def _retimed(stream: EventStream, clock: Clock) -> EventStream:
    reach_us = int(sum(map(abs, clock.readout_us)) / 2) + 2

    def read(span: Span) -> Iterator[Events]:
        start, end = clock.to_events([span.start_us - reach_us, span.end_us + reach_us]).tolist()
        chunks: Iterator[Events] = (
            replace(c, t=clock.to_frames(c.t)) for c in stream.read(Span(start, end))
        )
        if any(clock.readout_us):
            chunks = _unrolled(chunks, lambda c: clock.delay_us(c.x, c.y, stream.size), reach_us)
        return (chunk.during(span) for chunk in chunks)

    return replace(stream, read=read)


def _unrolled(
    chunks: Iterator[Events], delay_us: Callable[[Events], np.ndarray], reach_us: int
) -> Iterator[Events]:
    """Take each event's delay off its time, holding back those that later ones may precede."""
    held = Events.concatenate([])
    for chunk in filter(len, chunks):
        moved = replace(chunk, t=chunk.t - np.rint(delay_us(chunk)).astype(np.int64))
        held = Events.concatenate([held, moved]).sorted()
        settled = np.searchsorted(held.t, chunk.t[-1] - reach_us)
        yield held[:settled]
        held = held[settled:]
    yield held
