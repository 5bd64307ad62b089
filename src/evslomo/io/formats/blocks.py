"""From the blocks that a format's decoder yields to a sorted, seekable stream of events.

One pass over the file notes where each block starts and which times it holds. After that, a span
costs only its own blocks, and events come out in order however the file has them.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from evslomo.core import (
    DamagedInput,
    Events,
    EventStream,
    InputError,
    Recording,
    Size,
    Span,
    Triggers,
    warn,
)
from evslomo.core.events import Polarities, signs
from evslomo.core.limits import check_frame_size
from evslomo.io.formats.grid import Footprint
from evslomo.io.hints import Hints
from evslomo.io.tables.units import LATEST_US

Packet = TypeVar("Packet")

# Blocks this large fit the processor's cache, and make Python's share of the work small.
BLOCK_EVENTS = 2**16
BLOCK_BYTES = 2**19
_DISORDER_US = 1_000_000  # Events that are merely unsorted are closer to their place.
_STRAY_US = 500_000  # From the events around it. Drivers get the seconds of a time wrong.
_STRAY_NEIGHBOURS = 15
_EVENTS_PER_RUINED_TIME = 32  # Fewer that share a time are just sparse.
_TIMES_SAMPLED = 4096  # Of a block, to see how fine they are.
_MOST_NOTES = 5


class Block(NamedTuple):
    """Events as the file has them: in any order, with its own polarities, perhaps off the grid.

    `cursor` is what the decoder needs to start again at this block. `note` tells the user of
    anything that it had to leave out.
    """

    cursor: Any
    events: Events
    triggers: Triggers = Triggers()
    note: str | None = None


Blocks = Generator[Block, None, None]
Decoder = Callable[[Any], Blocks]
"""Yields the same blocks from a cursor on each time, and raises `Damaged` after the good ones.

It must pickle, so it is a `functools.partial` of a module's function.
"""


class Damaged(Exception):
    """The rest of a file cannot be read. The message says why and where."""


def batched(packets: Iterable[Packet], length: Callable[[Packet], int]) -> Iterator[list[Packet]]:
    """Enough packets at a time for a block, by their `length` in bytes. Damage comes after them."""
    batch: list[Packet] = []
    total = 0
    try:
        for packet in packets:
            batch.append(packet)
            total += length(packet)
            if total >= BLOCK_BYTES:
                yield batch
                batch, total = [], 0
    except Damaged:
        if batch:
            yield batch
        raise
    if batch:
        yield batch


def report_damage(path: Path, damage: Exception, last_us: int | None) -> None:
    """Warn that only a good part is used, or refuse the file if there is none."""
    if last_us is None:
        raise InputError(f"{path} cannot be read: {damage}.", "Copy or export it again.")
    warn(
        f"{path} is cut off or damaged: {damage}. Using the good part, which ends at {last_us} µs."
    )


def join_triggers(parts: Sequence[Triggers]) -> Triggers:
    t, rising, channel = (
        np.concatenate([getattr(part, name) for part in (Triggers(), *parts)])
        for name in ("t", "rising", "channel")
    )
    order = np.argsort(t, kind="stable")
    return Triggers(t[order], rising[order], channel[order])


def index_events(
    path: Path, decode: Decoder, start: Any, size: Size | None, hints: Hints, seekable: bool = True
) -> Recording:
    """The events and triggers from the cursor `start` on. `size` is what the file declares."""
    size = hints.use("event_size") or size
    scan = _Scan(path, check_frame_size(size, path) if size else None, Footprint(hints.frame_size))
    try:
        for block in decode(start):
            scan.add(block)
    except Damaged as damage:
        report_damage(path, damage, scan.bounds[-1][1] if scan.bounds else None)
    scan.check_resolution(hints.frame_times_us)
    size = size or check_frame_size(scan.footprint.grid(), path)
    scan.report(size)
    firsts_us, lasts_us = np.array(scan.bounds, np.int64).reshape(-1, 2).T
    index = Index(
        path, decode, size, scan.cursors, firsts_us, lasts_us, scan.polarities.zero_is_off
    )
    events = EventStream(size, index.read, seekable)
    return Recording(path.name, None, events, join_triggers(scan.triggers))


@dataclass
class _Scan:
    """What one pass learns of a file. Without a `size`, its `footprint` is taken to find one."""

    path: Path
    size: Size | None
    footprint: Footprint
    cursors: list[Any] = field(default_factory=list)
    bounds: list[tuple[int, int]] = field(default_factory=list)
    triggers: list[Triggers] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    polarities: Polarities = field(default_factory=Polarities)
    last_times: list[np.ndarray] = field(default_factory=list)
    count: int = 0
    off_grid: int = 0
    mistimed: int = 0

    def add(self, block: Block) -> None:
        self.notes += [block.note] if block.note else []
        self.triggers += [block.triggers] if block.triggers else []
        if not block.events:
            return
        events = _in_order(block.events)
        if max(-int(events.t[0]), int(events.t[-1])) > LATEST_US:
            numbers = f"{self.count:,} to {self.count + len(events):,}"
            raise Damaged(f"a time among its events {numbers} is impossible")
        self.cursors.append(block.cursor)
        self.bounds.append((int(events.t[0]), int(events.t[-1])))
        self.last_times = [
            *self.last_times[-1:],
            events.t[:: len(events) // _TIMES_SAMPLED + 1].copy(),
        ]
        self.count += len(events)
        self.mistimed += len(block.events) - len(events)
        self.polarities = self.polarities.adding(signs(events.p, self.path))
        if self.size:
            self.off_grid += len(events) - len(events.inside(self.size))
        else:
            self.footprint.add(events)

    def check_resolution(self, frame_times_us: np.ndarray | None) -> None:
        """Refuse times too coarse to tell anything between frames. The last are the coarsest."""
        if not self.last_times:
            return
        times = np.concatenate([np.ravel(self.bounds), *self.last_times])
        steps = np.diff(np.sort(times))
        steps = steps[steps > 0]
        if len(times) < _EVENTS_PER_RUINED_TIME * (len(steps) + 1):
            return
        gaps_us = np.diff([] if frame_times_us is None else frame_times_us)
        if not len(steps) or (len(gaps_us) and steps.min() >= np.median(gaps_us)):
            seen = f"come in steps of {steps.min() / 1e3:g} ms" if len(steps) else "are all alike"
            raise InputError(
                f"The event times in {self.path} {seen}. They have lost digits, as happens in a "
                "spreadsheet or as float32, or they are those of whole packets.",
                "Export each event's own time, in whole microseconds.",
            )

    def report(self, size: Size) -> None:
        """Warn of all that is left out or out of order."""
        path, notes = self.path, self.notes
        if notes:
            more = f", and {len(notes) - _MOST_NOTES} more like it" * (len(notes) > _MOST_NOTES)
            warn(f"{path}: {'; '.join(notes[:_MOST_NOTES])}{more}.")
        if strays := self.off_grid if self.size else self.count - self.footprint.count_inside(size):
            warn(
                f"{path}: {strays:,} of {self.count:,} events lie outside the {size} grid and "
                "were left out. If that size is wrong, pass --event-size."
            )
        if self.mistimed:
            warn(
                f"{path}: {self.mistimed:,} events have stray timestamps, over "
                f"{_STRAY_US / 1e6} s from those of the events around them, and were left out."
            )
        self.polarities.report(path)
        if any(later[0] < earlier[1] - _DISORDER_US for earlier, later in pairwise(self.bounds)):
            warn(
                f"{path}: times step back by over a second, as after a clock reset. "
                "They were sorted."
            )


@dataclass(frozen=True, eq=False)
class Index:
    """The cursor and the earliest and latest time of each block that holds events."""

    path: Path
    decode: Decoder
    size: Size
    cursors: list[Any]
    firsts_us: np.ndarray
    lasts_us: np.ndarray
    zero_is_off: bool = True

    def read(self, span: Span) -> Iterator[Events]:
        needed = np.flatnonzero((self.lasts_us >= span.start_us) & (self.firsts_us < span.end_us))
        if not len(needed):
            return
        # After each block, all that is earlier than every block to come can go out.
        later_us = np.append(self.firsts_us[needed[0] + 1 : needed[-1] + 1], span.end_us)
        settled_us = np.minimum.accumulate(later_us[::-1])[::-1]
        held: list[Events] = []
        with closing(self.decode(self.cursors[needed[0]])) as blocks:
            filled = (block.events for block in blocks if len(block.events))
            for until_us in settled_us:
                try:
                    events = self._tidied(next(filled), span)
                except (Damaged, StopIteration) as error:
                    raise DamagedInput(
                        f"{self.path} is damaged, or changed while in use.", "Copy it again."
                    ) from error
                cuts = [
                    (part, np.searchsorted(part.t, until_us, "right")) for part in (*held, events)
                ]
                held = [part[cut:] for part, cut in cuts if cut < len(part)]
                if ready := Events.concatenate(part[:cut] for part, cut in cuts).sorted():
                    yield ready

    def _tidied(self, events: Events, span: Span) -> Events:
        events = _in_order(events).during(span)
        events = replace(events, p=signs(events.p, self.path)).signed(self.zero_is_off)
        return _inside(events, self.size)


def _in_order(events: Events) -> Events:
    """Sorted, and without the few whose times are far from those of their neighbours."""
    t = events.t
    if np.all(t[1:] >= t[:-1]):
        return events
    if np.any(t[1:] < t[:-1] - _STRAY_US):
        around = np.pad(t, _STRAY_NEIGHBOURS // 2, "reflect")
        usual = np.median(sliding_window_view(around, _STRAY_NEIGHBOURS), axis=1)
        stray = np.abs(t - usual) > _STRAY_US
        if stray.mean() < 0.01:  # Otherwise the file is simply not in time order.
            events = events[~stray]
    return events.sorted()


def _inside(events: Events, size: Size) -> Events:
    """Drop what is off the grid, and give whole coordinates their usual type."""
    events = events.inside(size)
    if events.x.dtype.kind == "f":
        whole = replace(events, x=events.x.astype(np.uint16), y=events.y.astype(np.uint16))
        if np.array_equal(whole.x, events.x) and np.array_equal(whole.y, events.y):
            return whole
    return events
