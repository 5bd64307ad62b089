"""A rig, the alignment of one recording, and the events as they are once it is applied."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from evslomo.core import Events, EventStream, InputError, Size, Span
from evslomo.rig.clock import Clock, Pulses
from evslomo.rig.geometry import Geometry, lattice, rescale


@dataclass(frozen=True, eq=False)
class Rig:
    """Two cameras in space and time. Without a `clock`, it is found for each recording."""

    geometry: Geometry
    clock: Clock | None = None


class Undetermined(InputError):
    """The recording does not tell how its two cameras relate."""

    def __init__(self, name: str, reason: str, remedy: str) -> None:
        super().__init__(f"The alignment of {name} is undetermined: {reason}.", remedy)
        self.reason, self.remedy = reason, remedy


class Quality(NamedTuple):
    """How well an alignment fits.

    `agreement` is the correlation of event sums with frame differences. `confidence`, 0 to 1, says
    how clearly it beats the best different one. `residual_px` is the shift that tiles of the view
    still ask for, in event pixels; `residual_us` the one that single gaps ask for in time.
    """

    agreement: float
    confidence: float
    residual_px: float
    residual_us: float


@dataclass(frozen=True, eq=False)
class Alignment:
    """How one recording's events map onto its frames.

    `pulses` is set if triggers gave the clock, and `quality` if a search found it. `inverted` says
    that the recording has ON and OFF the wrong way round. `explained` is the share of the frames'
    change that the events account for pixel by pixel, or 0 if it was not measured.
    """

    geometry: Geometry
    clock: Clock
    pulses: Pulses | None = None
    quality: Quality | None = None
    inverted: bool = False
    explained: float = 0.0

    @property
    def rig(self) -> Rig:
        """For other recordings from the same cameras: the geometry without the clock."""
        return Rig(self.geometry)

    def apply(self, stream: EventStream) -> EventStream:
        """The events on the frames' clock, and on a grid that covers just the frames' view.

        It is the very same stream if there is nothing to change.
        """
        if self.inverted:
            stream = invert(stream)
        if not self.geometry.is_same_view:
            stream = _placed(stream, self.geometry)
        if not self.clock.is_shared:
            stream = replace(stream, read=partial(_read_retimed, stream, self.clock))
        return stream

    def rows(self) -> list[tuple[str, str]]:
        """Labels and values, for people."""
        rows = [("geometry", str(self.geometry)), ("clock", str(self.clock))]
        if self.inverted:
            rows.append(("polarity", "ON and OFF swapped"))
        if self.pulses:
            rows.append(("triggers", str(self.pulses)))
        if self.quality:
            agreement, confidence, residual_px, residual_us = self.quality
            rows += [
                ("agreement", f"{agreement:.2f}"),
                ("residual", f"{residual_px:.2f} px, {residual_us / 1000:.2f} ms"),
                ("confidence", f"{confidence:.2f}"),
            ]
        return rows

    def __str__(self) -> str:
        """What it changes."""
        changes = {
            "geometry": not self.geometry.is_same_view,
            "clock": not self.clock.is_shared,
            "polarity": True,
            "triggers": True,
        }
        return "; ".join(text for label, text in self.rows() if changes.get(label)) or "no change"


def invert(stream: EventStream) -> EventStream:
    """The stream with ON and OFF swapped."""
    return stream.map(_inverted)


def _inverted(events: Events) -> Events:
    return replace(events, p=-events.p)


def _placed(stream: EventStream, geometry: Geometry) -> EventStream:
    """On a grid over the frames' view that is as fine as the coarser of the two cameras."""
    frame = geometry.frame_size
    grid = Size(*(max(1, round(side / max(geometry.scale, 1))) for side in frame))
    table = rescale(geometry.project(lattice(stream.size)), frame, grid).astype(np.float32)

    outline = np.concatenate([table[0], table[:, -1], table[-1, ::-1], table[::-1, 0]])
    sixteenths = np.rint(np.clip(outline, -(2**14), 2**14) * 16).astype(np.int32)
    mask = cv2.fillPoly(np.zeros(grid.shape, np.uint8), [sixteenths], (1,), shift=4)

    place = partial(_place, geometry, grid, table[..., 0].ravel(), table[..., 1].ravel())
    return replace(stream.map(place), size=grid, mask=mask.astype(bool))


def _place(
    geometry: Geometry, grid: Size, xs: np.ndarray, ys: np.ndarray, events: Events
) -> Events:
    """`xs` and `ys` hold the place on `grid` of each whole event pixel, row by row."""
    if events.x.dtype.kind == "u" or not len(events):
        index = events.y.astype(np.intp) * geometry.event_size.width + events.x.astype(np.intp)
        x, y = xs[index], ys[index]
    else:
        points = geometry.project(np.column_stack([events.x, events.y]))
        x, y = np.ascontiguousarray(rescale(points, geometry.frame_size, grid).T, np.float32)
    return Events(x, y, events.t, events.p).inside(grid)


def _read_retimed(stream: EventStream, clock: Clock, span: Span) -> Iterator[Events]:
    reach_us = int(clock.longest_delay_us) + 2  # and a microsecond for each rounding
    start, end = clock.to_events([span.start_us - reach_us, span.end_us + reach_us]).tolist()
    chunks: Iterator[Events] = (
        replace(chunk, t=clock.to_frames(chunk.t)) for chunk in stream.read(Span(start, end))
    )
    if any(clock.readout_us):
        chunks = _unrolled(chunks, clock, stream.size, reach_us)
    return (chunk.during(span) for chunk in chunks)


def _unrolled(
    chunks: Iterator[Events], clock: Clock, grid: Size, reach_us: int
) -> Iterator[Events]:
    """Take the shutter's delay off each event, holding back those that later ones may precede."""
    held = Events.concatenate([])
    for chunk in filter(len, chunks):
        delay_us = np.rint(clock.delay_us(chunk.x, chunk.y, grid)).astype(np.int64)
        held = Events.concatenate([held, replace(chunk, t=chunk.t - delay_us)]).sorted()
        settled = np.searchsorted(held.t, chunk.t[-1] - reach_us)
        yield held[:settled]
        held = held[settled:]
    yield held
