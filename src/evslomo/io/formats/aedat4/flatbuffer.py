"""As much of FlatBuffers as AEDAT4 needs: a table's numbers and vectors, viewed in place.

Anything that points outside the buffer raises `struct.error` or `ValueError`.
"""

import struct
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike


class Table(NamedTuple):
    """Fields are numbered in the order of their schema."""

    data: bytes
    start: int

    @classmethod
    def root(cls, data: bytes) -> "Table":
        """Of a buffer that starts with its size."""
        return cls(data, 4 + struct.unpack_from("<I", data, 4)[0])

    def number(self, field: int, code: str, default: int = 0) -> Any:
        """`code` is that of the `struct` module."""
        place = self._place(field)
        return self._at(place, code) if place else default

    def vector(self, field: int, kind: DTypeLike) -> np.ndarray:
        first, count = self._items(field)
        return np.frombuffer(self.data, kind, count, first)

    def tables(self, field: int) -> list["Table"]:
        first, _ = self._items(field)
        offsets = self.vector(field, "<u4").tolist()
        return [Table(self.data, first + 4 * n + offset) for n, offset in enumerate(offsets)]

    def _at(self, place: int, code: str) -> Any:
        if place < 0:
            raise ValueError("an offset is negative")
        return struct.unpack_from(f"<{code}", self.data, place)[0]

    def _place(self, field: int) -> int | None:
        offsets = self.start - self._at(self.start, "i")
        entry = 4 + 2 * field
        offset = self._at(offsets + entry, "H") if entry < self._at(offsets, "H") else 0
        return self.start + offset if offset else None

    def _items(self, field: int) -> tuple[int, int]:
        """Where a vector's items start, and how many there are."""
        if not (place := self._place(field)):
            return 0, 0
        place += self._at(place, "I")
        return place + 4, self._at(place, "I")
