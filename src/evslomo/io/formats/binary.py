"""Files of fixed-size words after a text header."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from evslomo.io.formats.blocks import BLOCK_BYTES, Damaged


def pieces(path: Path, offset: int) -> Iterator[tuple[int, bytes]]:
    """The file from `offset` on, as (offset, bytes). Only the last can end inside a word."""
    with path.open("rb") as file:
        file.seek(offset)
        while data := file.read(BLOCK_BYTES):
            yield offset, data
            offset += len(data)


def timed_words(
    path: Path, cursor: tuple[int, int], layout: np.dtype
) -> Iterator[tuple[tuple[int, int], np.ndarray, np.ndarray]]:
    """Cursors, addresses and times of 8-byte words with the fields `address` and `ticks`.

    A cursor is an offset and the time before it, which carries the wraps of the 32-bit clock.
    """
    before_us = cursor[1]
    for offset, data in pieces(path, cursor[0]):
        words = np.frombuffer(data, layout, len(data) // 8)
        if len(words):
            t = words["ticks"].astype(np.int64)
            t += before_us & -(2**32)
            if max(t.max(), before_us) - t.min() >= 2**31:
                t += np.cumsum(np.diff(t, prepend=before_us) <= -(2**31)) << 32
            yield (offset, before_us), words["address"].astype(np.uint32), t
            before_us = int(t[-1])
        if len(data) % 8:
            raise Damaged(f"it ends inside a word, at byte {offset + len(data):,}")


def bits(words: np.ndarray, first: int, count: int) -> np.ndarray:
    return (words >> first).astype(np.uint16) & (2**count - 1)
