"""NumPy files of events: four arrays, one structured array or one array of four columns."""

import math
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from evslomo.core import InputError, Recording, Size
from evslomo.core.limits import MAX_ARRAY_ROWS, MAX_PIECE_BYTES, check_declared
from evslomo.io.formats.blocks import BLOCK_EVENTS, Block, Blocks, index_events
from evslomo.io.formats.extras import VERSION_KEY, check_version, with_extras
from evslomo.io.hints import Hints
from evslomo.io.tables.columns import as_events, column_order, named_columns
from evslomo.io.tables.units import event_unit

_FAULTS = (
    zipfile.BadZipFile, zlib.error, struct.error, tokenize.TokenError,
    EOFError, OSError, RuntimeError, SyntaxError, TypeError, ValueError,
)  # fmt: skip


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _FAULTS as error:
        raise InputError(
            f"{path} is not a readable NumPy file: {error}.", "Save it again."
        ) from error


@dataclass(frozen=True)
class Array:
    """An array on disk. Its data starts at `offset` in the file, or in a compressed `member`."""

    path: Path
    member: str | None
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    fortran: bool

    def parts(self, start: int, stop: int) -> Iterator[np.ndarray]:
        """The items from `start` to `stop`, in the order in which they are stored."""
        with _reading(self.path), ExitStack() as stack:
            file: IO[bytes] = stack.enter_context(self.path.open("rb"))
            if self.member:
                file = stack.enter_context(zipfile.ZipFile(file).open(self.member))
            file.seek(self.offset + start * self.dtype.itemsize)
            for first in range(start, stop, BLOCK_EVENTS):
                part = np.empty(min(BLOCK_EVENTS, stop - first), self.dtype)
                if file.readinto(part.view(np.uint8)) != part.nbytes:  # type: ignore[attr-defined]
                    raise EOFError("an array ends early")
                yield part

    def whole(self) -> np.ndarray:
        count = math.prod(self.shape)
        check_declared(count * self.dtype.itemsize, MAX_PIECE_BYTES, "bytes", self.path)
        flat = np.concatenate([np.empty(0, self.dtype), *self.parts(0, count)])
        return flat.reshape(self.shape, order="F" if self.fortran else "C")


@dataclass(frozen=True)
class Column:
    """`count` items of an array from `first` on, or one `field` of each."""

    array: Array
    count: int
    first: int = 0
    field: str | None = None

    @property
    def dtype(self) -> np.dtype:
        return self.array.dtype[self.field] if self.field else self.array.dtype

    def parts(self, start: int = 0) -> Iterator[np.ndarray]:
        for part in self.array.parts(self.first + start, self.first + self.count):
            yield part[self.field] if self.field else part

    def ends(self) -> np.ndarray:
        """The first and the last values, a block of each."""
        head = islice(self.parts(), 1)
        tail = (
            self.parts(max(self.count - BLOCK_EVENTS, BLOCK_EVENTS))
            if self.count > BLOCK_EVENTS
            else []
        )
        return np.concatenate([np.empty(0, self.dtype), *head, *tail])


def _is_archive(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"PK"


def list_arrays(path: Path) -> dict[str, Array]:
    """The arrays of a .npz or .npy file, unread. Pickled ones are left out."""
    with _reading(path), path.open("rb") as file:
        if not _is_archive(path):
            arrays = {"events": _header(path, file, path.stat().st_size)}
        else:
            archive, arrays = zipfile.ZipFile(file), {}
            for info in (info for info in archive.infolist() if info.filename.endswith(".npy")):
                with archive.open(info) as member:
                    array = _header(path, member, info.file_size)
                if info.compress_type == zipfile.ZIP_STORED:  # These can be read in place.
                    file.seek(info.header_offset + 26)
                    start = info.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))
                    array = replace(array, offset=start + array.offset)
                else:
                    array = replace(array, member=info.filename)
                arrays[info.filename.removesuffix(".npy")] = array
    return {name: array for name, array in arrays.items() if not array.dtype.hasobject}


def _header(path: Path, file: IO[bytes], length: int) -> Array:
    old = npy.read_magic(file) == (1, 0)
    shape, fortran, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    count = math.prod(shape)
    check_declared(count, MAX_ARRAY_ROWS, "values", path)
    check_declared(dtype.itemsize, MAX_PIECE_BYTES // BLOCK_EVENTS, "bytes a value", path)
    if not dtype.hasobject and count * dtype.itemsize > length - file.tell():
        raise EOFError(f"it declares {count:,} values but holds fewer")
    return Array(path, None, file.tell(), shape, dtype, fortran)


def event_columns(
    path: Path, arrays: dict[str, Array], hints: Hints
) -> tuple[list[Column], str | None]:
    """The columns x, y, t and p, and the time unit if a name gives it."""
    named: dict[str, Column] = {}
    for name, array in arrays.items():
        if sum(side != 1 for side in array.shape) <= 1:
            for field in array.dtype.names or [None]:
                named[field or name] = Column(array, math.prod(array.shape), field=field)
    tables = [
        a for a in arrays.values() if len(a.shape) == 2 and 4 in a.shape and not a.dtype.names
    ]
    if found := named_columns(list(named)):
        columns, (places, unit) = list(named.values()), found
    elif len(tables) == 1 and tables[0].dtype.kind in "iuf":
        columns, unit = _split(tables[0]), None
        rows = np.stack([column.ends() for column in columns], axis=1)
        places = column_order(path, rows, hints.use("columns")) if len(rows) else [0, 1, 2, 3]
    else:
        held = ", ".join(f"{name} {array.shape}" for name, array in list(arrays.items())[:8])
        raise InputError(
            f"{path} holds no events, only: {held or 'no plain arrays'}.",
            "Save four arrays of one length, named x, y, t and p. Frames go in a folder of images.",
        )
    columns = [columns[place] for place in places]
    if len({c.count for c in columns}) > 1 or any(c.dtype.kind not in "biuf" for c in columns):
        raise InputError(
            f"The arrays x, y, t and p in {path} are not numbers of one length.", "Save them again."
        )
    return columns, unit


def _split(table: Array) -> list[Column]:
    """The columns of an N x 4 or 4 x N array, however it lies in the file."""
    count = math.prod(table.shape) // 4
    if (table.shape[1] == 4) == table.fortran:
        return [Column(table, count, n * count) for n in range(4)]
    rows = replace(table, dtype=np.dtype([(str(n), table.dtype) for n in range(4)]))
    return [Column(rows, count, field=str(n)) for n in range(4)]


def rows(columns: Sequence[Column], start: int) -> Iterator[tuple[np.ndarray, ...]]:
    return zip(*(column.parts(start) for column in columns), strict=True)


def _check_sums(path: Path) -> None:
    """Arrays that are read in place bypass the archive's own check."""
    with _reading(path), zipfile.ZipFile(path) as archive:
        if name := archive.testzip():
            raise zipfile.BadZipFile(f"{name} fails its checksum")


def read(path: Path, hints: Hints) -> Recording:
    arrays = list_arrays(path)
    columns, unit = event_columns(path, arrays, hints)
    if not columns[0].array.member and _is_archive(path):
        _check_sums(path)

    def load(name: str) -> np.ndarray | None:
        return arrays[name].whole() if name in arrays else None

    if (version := load(VERSION_KEY)) is not None:
        check_version(path, version)
    size = None
    if "width" in arrays and "height" in arrays:
        with _reading(path):
            size = Size(*(int(arrays[name].whole().item()) for name in Size._fields))
    unit = "us" if version is not None else hints.use("time_unit") or unit
    unit = unit or event_unit(path, columns[2].ends(), hints)

    decode = partial(_decode, columns, unit)
    recording = index_events(path, decode, 0, size, hints, seekable=not columns[0].array.member)
    if version is not None:
        return with_extras(recording, path, load)
    offsets = {(column.array.member, column.array.offset) for column in columns}
    unread = (name for name, a in arrays.items() if (a.member, a.offset) not in offsets)
    return replace(recording, unread=tuple(name for name in unread if name not in Size._fields))


def is_ours(path: Path) -> bool:
    """Whether evslomo wrote the file."""
    with suppress(InputError):
        return VERSION_KEY in list_arrays(path)
    return False


def _decode(columns: Sequence[Column], unit: str, start: int) -> Blocks:
    """A cursor is a row."""
    for n, part in enumerate(rows(columns, start)):
        yield Block(start + n * BLOCK_EVENTS, as_events(part, unit))
