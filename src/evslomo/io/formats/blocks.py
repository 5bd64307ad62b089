"""From the blocks that a format's decoder yields to a sorted, seekable stream of events.

One pass over the file notes where each block starts and which times it holds. After that, a span
costs only its own blocks, and events come out in order however the file has them.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from evslomo.core import Events, EventStream, InputError, Recording, Size, Span, Triggers, warn
from evslomo.core.limits import check_frame_size
from evslomo.io.formats.grid import Footprint
from evslomo.io.hints import Hints
from evslomo.io.tables.units import LATEST_US

BLOCK_EVENTS = 2**16
_DISORDER_US = 1_000_000


class Block(NamedTuple):
    """Events as the file has them: in any order, and perhaps off the grid.

    `cursor` is what the decoder needs to start again at this block. `note` tells the user of
    anything that it had to leave out.
    """

    cursor: Any
    events: Events
    triggers: Triggers = Triggers()
    note: str | None = None


Blocks = Generator[Block, None, None]
Decoder = Callable[[Any], Blocks]
"""Yields the same blocks from a cursor on each time, and raises `Damaged` after the good ones."""


class Damaged(Exception):
    """The rest of a file cannot be read. The message says why and where."""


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
    size = hints.event_size or size
    if size:
        check_frame_size(size, path)
    cursors, bounds, triggers, notes = [], [], [], []
    footprint, count, strays = Footprint(), 0, 0
    try:
        for cursor, events, edges, note in decode(start):
            if note:
                notes.append(note)
            if len(edges):
                triggers.append(edges)
            if not len(events):
                continue
            first_us, last_us = int(events.t.min()), int(events.t.max())
            if max(-first_us, last_us) > LATEST_US:
                raise Damaged(
                    f"a time among its events {count:,} to {count + len(events):,} is impossible"
                )
            cursors.append(cursor)
            bounds.append((first_us, last_us))
            count += len(events)
            if size:
                strays += len(events) - len(_inside(events, size))
            else:
                footprint.add(events)
    except Damaged as damage:
        report_damage(path, damage, bounds[-1][1] if bounds else None)

    if notes:
        more = f", and {len(notes) - 5} more like it" if len(notes) > 5 else ""
        warn(f"{path}: {'; '.join(notes[:5])}{more}.")
    if not size:
        size = check_frame_size(footprint.grid(hints.frames.size if hints.frames else None), path)
        strays = count - footprint.count_inside(size)
    if strays:
        warn(
            f"{path}: {strays:,} of {count:,} events lie outside the {size} grid and "
            "were left out. If that size is wrong, pass --event-size."
        )
    firsts_us, lasts_us = np.array(bounds, np.int64).reshape(-1, 2).T
    if np.any(firsts_us[1:] < lasts_us[:-1] - _DISORDER_US):
        warn(f"{path}: times step back by over a second, as after a clock reset. They were sorted.")
    read = Index(path, decode, size, cursors, firsts_us, lasts_us).read
    return Recording(path.name, None, EventStream(size, read, seekable), join_triggers(triggers))


@dataclass(frozen=True, eq=False)
class Index:
    """The cursor and the earliest and latest time of each block that holds events."""

    path: Path
    decode: Decoder
    size: Size
    cursors: list[Any]
    firsts_us: np.ndarray
    lasts_us: np.ndarray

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
                    events = _inside(next(filled), self.size).sorted().during(span)
                except (Damaged, StopIteration) as error:
                    raise InputError(
                        f"{self.path} is damaged, or changed while in use.", "Copy it again."
                    ) from error
                cuts = [
                    (part, np.searchsorted(part.t, until_us, "right")) for part in (*held, events)
                ]
                held = [part[cut:] for part, cut in cuts if cut < len(part)]
                if ready := Events.concatenate(part[:cut] for part, cut in cuts).sorted():
                    yield ready


def _inside(events: Events, size: Size) -> Events:
    """Drop what is off the grid, and give whole coordinates their usual type."""
    x, y = events.x, events.y
    if x.dtype.kind == "u" and x.max() < size.width and y.max() < size.height:
        return events
    events = events.inside(size)
    if x.dtype.kind == "f":
        whole = replace(events, x=events.x.astype(np.uint16), y=events.y.astype(np.uint16))
        if np.array_equal(whole.x, events.x) and np.array_equal(whole.y, events.y):
            return whole
    return events
