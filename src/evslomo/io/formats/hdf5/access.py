"""Opening an HDF5 file, and reading its datasets within the limits."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import h5py
import numpy as np

from evslomo.core import InputError, require
from evslomo.core.limits import MAX_ARRAY_ROWS, MAX_PIECE_BYTES, check_declared

_ECF_FILTER = 0x8ECF
_MOST_COMPRESSION = 10_000
# How far a search goes. Larger groups hold a dataset for each frame, and links can form loops.
_MOST_MEMBERS, _MOST_DEPTH = 64, 3


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except InputError:
        raise
    except (OSError, RuntimeError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is not a readable HDF5 file: {error}.", "Copy or export it again."
        ) from error


def checked(path: Path, dataset: h5py.Dataset) -> h5py.Dataset:
    """A dataset whose sizes are credible and whose compression can be undone."""
    what = f"{dataset.name} in {path}"
    check_declared(dataset.size, MAX_ARRAY_ROWS, "values", what)
    check_declared(dataset.nbytes, _MOST_COMPRESSION * path.stat().st_size, "bytes", what)
    chunk_bytes = math.prod(dataset.chunks or ()) * dataset.dtype.itemsize
    check_declared(chunk_bytes, MAX_PIECE_BYTES, "bytes a chunk", what)
    for code in dataset.filter_ids:
        if not h5py.h5z.filter_avail(code) and code != _ECF_FILTER:
            require("hdf5plugin", f"Reading {what}")
        if not h5py.h5z.filter_avail(code):
            name = "Prophesee's ECF" if code == _ECF_FILTER else f"number {code}"
            raise InputError(
                f"{what} is compressed with an HDF5 filter that is not installed: {name}.",
                "Give the camera's RAW file, or install the filter (ECF is in the Metavision SDK "
                "and in prophesee-ai/hdf5_ecf) and set HDF5_PLUGIN_PATH to its folder.",
            )
    return dataset


def whole(path: Path, group: h5py.Group, name: str) -> np.ndarray | None:
    if not isinstance(dataset := group.get(name), h5py.Dataset):
        return None
    check_declared(dataset.nbytes, MAX_PIECE_BYTES, "bytes", f"{name} in {path}")
    return np.asarray(checked(path, dataset)[()])


def ends(dataset: h5py.Dataset) -> np.ndarray:
    """Some of the first rows and some of the last."""
    return np.concatenate([dataset[:1024], dataset[max(len(dataset) - 1024, 1024) :]])


def datasets_below(group: h5py.Group, depth: int = 0) -> Iterator[h5py.Dataset]:
    """The arrays in a group, then those in its groups."""
    members = [group.get(name) for name in islice(group, _MOST_MEMBERS)]
    yield from (member for member in members if isinstance(member, h5py.Dataset) and member.shape)
    for member in members:
        if isinstance(member, h5py.Group) and depth < _MOST_DEPTH:
            yield from datasets_below(member, depth + 1)


def is_column(dataset: h5py.Dataset) -> bool:
    return dataset.shape[1:] in ((), (1,))


def own_name(dataset: h5py.Dataset) -> str:
    return dataset.name.rpartition("/")[2]
