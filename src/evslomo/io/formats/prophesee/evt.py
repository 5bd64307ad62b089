"""Prophesee's EVT 2.0, 2.1 and 3.0 word streams, as RAW files and ROS packets carry them.

A word means nothing without those before it, so decoding takes and returns a `State`.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from evslomo.core import Events, Triggers
from evslomo.core.compiled import compiled
from evslomo.io.formats.blocks import Block, Blocks, Damaged

WORD_BYTES = {"evt2": 4, "evt21": 8, "evt21-legacy": 8, "evt3": 2}
_TIME_HIGH, _TRIGGER = 0x8, 0xA
_RESERVED = {"evt3": (0x9, 0xB, 0xC), "evt2": (0x4, 0x5, 0x6, 0x7, 0x9, 0xB, 0xC)}
# A lone reserved word is skipped, as OpenEB does. So many within so few words are garbage, whose
# false times would shift all that follows.
_GARBAGE_COUNT, _GARBAGE_WORDS = 4, 64
_UNSET = 0x8000  # A coordinate that is on no grid.

# Masks by EVT 3.0 type. They are looked up, as the compiler would turn comparisons into branches.
_IS_Y, _IS_X, _IS_TIME_LOW = (-1 * (np.arange(16) == kind) for kind in (0x0, 0x2, 0x6))
_NEEDS_WORK = -1 * np.isin(np.arange(16), (0x3, 0x4, 0x5, 0x8, 0x9, 0xA, 0xB, 0xC))


class State(NamedTuple):
    """`high` is the time above its low bits, with wraps undone, or -1 before the first is seen."""

    high: int = -1
    low: int = 0
    y: int = _UNSET
    base_x: int = _UNSET
    polarity: int = 1


def decode_pieces(encoding: str, pieces: Iterable[tuple[object, bytes]], state: State) -> Blocks:
    """Decode (place, bytes) pairs of whole words. A block's cursor is its place and state."""
    for place, data in pieces:
        block, after, used = decode(encoding, data, state)
        yield block._replace(cursor=(place, state))
        if used < len(data):
            whole = len(data) - used >= WORD_BYTES[encoding]
            raise Damaged(f"a word is not {encoding.upper()}" if whole else "it ends inside a word")
        state = after


def decode(encoding: str, data: bytes, state: State) -> tuple[Block, State, int]:
    """Decode up to any garbage. Returns the bytes used too."""
    width = WORD_BYTES[encoding]
    words = np.frombuffer(
        data, "<u2" if width == 2 else "<u4", len(data) // width * max(width // 4, 1)
    )
    if encoding == "evt3":
        inputs: tuple[np.ndarray, ...] = (words,)
    elif encoding == "evt2":
        inputs = (words, np.broadcast_to(np.uint32(1), len(words)))
    else:  # The two halves of a 64-bit word: an EVT 2.0 word and a mask of 32 pixels.
        inputs = (words[1::2], words[::2]) if encoding == "evt21" else (words[::2], words[1::2])
    room = 1 + (_evt3_events(words) if encoding == "evt3" else _evt2_events(*inputs))
    x, y, t, p = (np.empty(room, kind) for kind in (np.uint16, np.uint16, np.int64, np.int8))
    edges = np.empty((len(inputs[0]), 2), np.int64)
    values = np.array(state, np.int64)
    kernel: Callable[..., tuple[int, int, int]] = _evt3 if encoding == "evt3" else _evt2
    count, edge_count, skipped = kernel(*inputs, values, x, y, t, p, edges)
    if skipped >= _GARBAGE_COUNT and (good := _garbage_start(inputs[0])) is not None:
        return decode(encoding, data[: good * width], state)

    events, (edge_t, edge_word) = Events(x, y, t, p)[:count], edges[:edge_count].T
    notes = [f"{skipped} words of a reserved type were skipped"] if skipped else []
    if state.high < 0:  # What comes before the first full time has negative times.
        if untimed := int(np.count_nonzero(events.t < 0)):
            notes.append(f"{untimed:,} events come before the first time and were left out")
        events, edge_t, edge_word = events[untimed:], edge_t[edge_t >= 0], edge_word[edge_t >= 0]
    triggers = Triggers(edge_t.copy(), edge_word & 1 > 0, (edge_word >> 8).astype(np.uint8))
    block = Block(None, events, triggers, "; ".join(notes) or None)
    return block, State(*values.tolist()), len(inputs[0]) * width


def _garbage_start(words: np.ndarray) -> int | None:
    """The first of several reserved words that lie close together."""
    reserved = _RESERVED["evt3" if words.itemsize == 2 else "evt2"]
    places = np.flatnonzero(np.isin(words >> (8 * words.itemsize - 4), reserved))
    close = places[_GARBAGE_COUNT - 1 :] - places[: 1 - _GARBAGE_COUNT] < _GARBAGE_WORDS
    return int(places[np.argmax(close)]) if close.any() else None


@compiled
def _next_high(high: int, field: Any, bits: int) -> int:
    """A step back by half of the field's range or more is a wrap."""
    if high < 0:
        return field
    before = high & ((1 << bits) - 1)
    return high - before + field + ((1 << bits) if before - field >= 1 << (bits - 1) else 0)


@compiled
def _ones(mask: Any) -> int:
    count = 0
    while mask:
        mask &= mask - 1
        count += 1
    return count


@compiled
def _evt3_events(words: np.ndarray) -> int:
    """At least as many as the words hold."""
    count = 0
    for i in range(len(words)):
        kind = words[i] >> 12
        count += (kind == 0x2) + 12 * (kind == 0x4) + 8 * (kind == 0x5)
    return count


@compiled
def _evt3(
    words: np.ndarray, state: np.ndarray,
    x: np.ndarray, y: np.ndarray, t: np.ndarray, p: np.ndarray, edges: np.ndarray,
) -> tuple[int, int, int]:  # fmt: skip
    """Returns the numbers of events, of edges and of reserved words; `state` is updated."""
    high, low, row, base_x, polarity = state[0], state[1], state[2], state[3], state[4]
    n, edge_count, skipped, high_word = np.uint64(0), 0, 0, np.int64(-1)
    for i in range(len(words)):
        word = np.int64(words[i])
        kind, value = word >> 12, word & 0xFFF
        # The common words alternate unpredictably, so they are handled without a branch: every
        # word is written as an event, and only a real one moves `n` on.
        row ^= (row ^ value & 0x7FF) & _IS_Y[kind]
        low ^= (low ^ value) & _IS_TIME_LOW[kind]
        x[n], y[n], t[n], p[n] = value & 0x7FF, row, high << 12 | low, (value >> 10 & 2) - 1
        n -= np.uint64(_IS_X[kind])
        if not _NEEDS_WORK[kind] & (word ^ high_word):  # Cameras repeat that word often.
            continue
        if kind == 0x4 or kind == 0x5:
            pixels = 12 if kind == 0x4 else 8
            mask = value & ((1 << pixels) - 1)
            while mask:
                x[n] = min(base_x + _ones(~mask & (mask - 1)), _UNSET)
                y[n], t[n], p[n] = row, high << 12 | low, polarity
                n += np.uint64(1)
                mask &= mask - 1
            base_x += pixels
        elif kind == 0x3:
            base_x, polarity = value & 0x7FF, (value >> 10 & 2) - 1
        elif kind == _TIME_HIGH:
            after = _next_high(high, value, 12)
            high, low, high_word = after, low * (after == high), word
        elif kind == _TRIGGER:
            edges[edge_count, 0], edges[edge_count, 1] = high << 12 | low, value
            edge_count += 1
        else:
            skipped += 1
    state[0], state[1], state[2], state[3], state[4] = high, low, row, base_x, polarity
    return int(n), edge_count, skipped


@compiled
def _evt2_events(words: np.ndarray, masks: np.ndarray) -> int:
    count = 0
    for i in range(len(words)):
        count += _ones(np.int64(masks[i])) * (words[i] >> 28 <= 1)
    return count


@compiled
def _evt2(
    words: np.ndarray, masks: np.ndarray, state: np.ndarray,
    x: np.ndarray, y: np.ndarray, t: np.ndarray, p: np.ndarray, edges: np.ndarray,
) -> tuple[int, int, int]:  # fmt: skip
    """Like `_evt3`. Each event word stands for the pixels that its mask marks."""
    n, edge_count, skipped = 0, 0, 0
    for i in range(len(words)):
        word = np.int64(words[i])
        kind, time = word >> 28, state[0] << 6 | word >> 22 & 0x3F
        if kind <= 1:
            mask = np.int64(masks[i])
            while mask:
                x[n] = (word >> 11 & 0x7FF) + _ones(~mask & (mask - 1))
                y[n], t[n], p[n] = word & 0x7FF, time, 2 * kind - 1
                n += 1
                mask &= mask - 1
        elif kind == _TIME_HIGH:
            state[0] = _next_high(state[0], word & 0xFFFFFFF, 28)
        elif kind == _TRIGGER:
            edges[edge_count, 0], edges[edge_count, 1] = time, word & 0x1FFF
            edge_count += 1
        elif 0x4 <= kind <= 0xC:
            skipped += 1
    return n, edge_count, skipped
