"""HDF5 files: our own layout, Prophesee's, and those of DSEC, EDS, MVSEC and event_utils.

Events are found by shape rather than by dataset: a group with columns named like x, y, t and p, a
dataset with such fields, or a dataset named `events` with four columns.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from evslomo.core import EventStream, FrameStream, InputError, Recording, Size, Triggers, require
from evslomo.core.limits import MAX_ARRAY_ROWS, MAX_PIECE_BYTES, check_declared, check_frame_size
from evslomo.io.formats.blocks import (
    BLOCK_EVENTS,
    Block,
    Blocks,
    Damaged,
    Decoder,
    Index,
    index_events,
    join_triggers,
)
from evslomo.io.formats.extras import VERSION_KEY, check_version, with_extras
from evslomo.io.formats.stamps import Stamp, stamped_frames
from evslomo.io.hints import Hints, parse_size
from evslomo.io.tables.columns import as_events, column_order, named_columns
from evslomo.io.tables.units import event_unit, to_microseconds

_ECF_FILTER = 0x8ECF
_MOST_COMPRESSION = 10_000


@contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except InputError:
        raise
    except (OSError, RuntimeError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is not a readable HDF5 file: {error}.", "Copy or export it again."
        ) from error


def _checked(path: Path, dataset: h5py.Dataset) -> h5py.Dataset:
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


def _whole(path: Path, group: h5py.Group, name: str) -> np.ndarray | None:
    if not isinstance(dataset := group.get(name), h5py.Dataset):
        return None
    check_declared(dataset.nbytes, MAX_PIECE_BYTES, "bytes", f"{name} in {path}")
    return np.asarray(_checked(path, dataset)[()])


def _ends(dataset: h5py.Dataset) -> np.ndarray:
    """Some of the first rows and some of the last."""
    return np.concatenate([dataset[:1024], dataset[max(len(dataset) - 1024, 1024) :]])


class _Table(NamedTuple):
    """For each of x, y, t and p, a dataset's name and the field or column of it, if any."""

    columns: list[tuple[str, Any]]
    unit: str | None = None

    def rows(self, file: h5py.File, start: int, stop: int) -> list[np.ndarray]:
        parts = {name: file[name][start:stop] for name in dict(self.columns)}
        return [parts[name][pick] for name, pick in self.columns]


def _tables(
    path: Path, group: h5py.Group, order: str | None, depth: int = 0
) -> Iterator[tuple[str, _Table]]:
    """The tables of events in and below a group, by name."""
    members = {name: group.get(name) for name in islice(group, 64)}
    datasets = {name: d for name, d in members.items() if isinstance(d, h5py.Dataset) and d.shape}
    flat = [name for name, dataset in datasets.items() if dataset.ndim == 1]
    if found := named_columns(flat):
        yield group.name, _Table([(datasets[flat[n]].name, ...) for n in found[0]], found[1])
    for name, dataset in datasets.items():
        fields = dataset.dtype.names or ()
        if found := named_columns(fields):
            yield dataset.name, _Table([(dataset.name, fields[n]) for n in found[0]], found[1])
        elif name == "events" and dataset.shape[1:] == (4,):
            ends = _ends(_checked(path, dataset))
            mvsec = "xytp" if group.name.startswith("/davis/") or not len(ends) else None
            places = column_order(path, ends, order or mvsec)
            yield dataset.name, _Table([(dataset.name, np.s_[:, n]) for n in places])
    for member in members.values():
        if isinstance(member, h5py.Group) and depth < 3:
            yield from _tables(path, member, order, depth + 1)


def read(path: Path, hints: Hints) -> Recording:
    with _opened(path) as file:
        if VERSION_KEY in file.attrs:
            return _read_ours(path, file)
        tables = dict(_tables(path, file, hints.columns))
        name = hints.choose_camera(tables, path)
        frames = _foreign_frames(path, file, file[name].parent if name else file)
        if not name and not frames:
            raise InputError(
                f"{path} holds no events, only: {', '.join(islice(file, 8)) or 'nothing'}.",
                "Store datasets named x, y, t and p in one group.",
            )
        recording = Recording(path.name)
        if name and hints.wants_events:
            recording = _foreign_events(
                path, file, tables[name], replace(hints, frames=frames or hints.frames)
            )
        return replace(recording, frames=frames)


def _decoder(path: Path, file: h5py.File, table: _Table, unit: str, offset_us: int = 0) -> Decoder:
    datasets = [_checked(path, file[name]) for name, _ in table.columns]
    count = len(datasets[0])
    if any(len(d) != count for d in datasets) or any(
        c.dtype.kind not in "biuf" for c in table.rows(file, 0, 1)
    ):
        raise InputError(
            f"The columns x, y, t and p in {path} are not numbers of one length.",
            "Export it again.",
        )
    step = max(BLOCK_EVENTS, *((d.chunks or [0])[0] for d in datasets))

    def decode(first: int) -> Blocks:
        with _opened(path) as file:
            for name, _ in table.columns:
                _checked(path, file[name])  # Another process has to load the filters too.
            for start in range(first, count, step):
                try:
                    events = as_events(table.rows(file, start, start + step), unit)
                except OSError as error:
                    raise Damaged(f"the events from number {start:,} on do not decode") from error
                yield Block(start, replace(events, t=events.t + offset_us) if offset_us else events)

    return decode


def _foreign_events(path: Path, file: h5py.File, table: _Table, hints: Hints) -> Recording:
    offset = _whole(path, file, "t_offset")
    unit = hints.time_unit or table.unit or ("us" if offset is not None or "CD" in file else None)
    if not unit:
        name, pick = table.columns[2]
        unit = event_unit(path, _ends(_checked(path, file[name]))[pick], hints.frame_times_us)
    decode = _decoder(path, file, table, unit, 0 if offset is None else int(offset.item()))
    recording = index_events(path, decode, 0, _size(file), hints)
    if (edges := _whole(path, file, "EXT_TRIGGER/events")) is None:
        return recording
    triggers = Triggers(edges["t"].astype(np.int64), edges["p"] > 0, edges["id"].astype(np.uint8))
    return replace(recording, triggers=join_triggers([triggers]))


def _size(file: h5py.File) -> Size | None:
    facts = {**file.attrs, **(file["events"].attrs if "events" in file else {})}
    if "sensor_resolution" in facts:
        height, width = facts["sensor_resolution"][:2]
        return Size(int(width), int(height))
    if "width" in facts and "height" in facts:
        return Size(int(facts["width"]), int(facts["height"]))
    return parse_size(str(np.asarray(facts.get("geometry", ""), str)))


def _foreign_frames(path: Path, file: h5py.File, camera: h5py.Group) -> FrameStream | None:
    """MVSEC's stack of images, or event_utils' dataset for each. Both use seconds and BGR."""
    places: list[tuple[str, Any]] = []
    if (seconds := _whole(path, camera, "image_raw_ts")) is not None:
        places = [(f"{camera.name}/image_raw", n) for n in range(len(seconds))]
    elif isinstance(images := file.get("images"), h5py.Group):
        places = [(image.name, ()) for image in images.values() if "timestamp" in image.attrs]
        seconds = np.array([file[name].attrs["timestamp"] for name, _ in places]).ravel()
    if seconds is None or not places:
        return None
    times_us = to_microseconds(seconds, "s" if seconds.dtype.kind == "f" else "us")
    return _frames(path, file, places, times_us, np.zeros_like(times_us), bgr=True)


def _frames(
    path: Path,
    file: h5py.File,
    places: Sequence[tuple[str, Any]],
    times_us: np.ndarray,
    exposures_us: np.ndarray,
    bgr: bool,
) -> FrameStream | None:
    """`places` has a dataset's name, and the index in it or (), for each frame."""
    kinds = {}
    for name, index in dict(places).items():
        shape, dtype = file[name].shape[index != () :], file[name].dtype
        if (
            len(shape) < 2
            or shape[2:] not in ((), (1,), (3,))
            or dtype not in (np.uint8, np.uint16)
        ):
            raise InputError(
                f"{name} in {path} holds {dtype} images of shape {shape}.",
                "Store grey or colour images of 8 or 16 bits.",
            )
        check_frame_size(Size(shape[1], shape[0]), path)
        kinds[name] = f"{dtype} of shape {shape}"

    def read(indices: Sequence[int]) -> Iterator[np.ndarray]:
        with _opened(path) as file:
            for name, index in (places[n] for n in indices):
                image = _checked(path, file[name])[index]
                image = image[..., 0] if image.shape[2:] == (1,) else image
                yield np.ascontiguousarray(image[..., ::-1]) if bgr and image.ndim == 3 else image

    facts = zip(times_us.tolist(), exposures_us.tolist(), places, strict=True)
    return stamped_frames(path, [Stamp(t, e, kinds[name]) for t, e, (name, _) in facts], read)


def _read_ours(path: Path, file: h5py.File) -> Recording:
    """The stored index stands in for the pass over the events."""
    check_version(path, file.attrs[VERSION_KEY])
    frames = events = None
    times_us, exposures_us = (_whole(path, file, f"frames/{n}") for n in ("t", "exposure_us"))
    if times_us is not None and exposures_us is not None:
        places = [("frames/images", n) for n in range(len(times_us))]
        frames = _frames(path, file, places, times_us, exposures_us, bgr=False)
    if (bounds := _whole(path, file, "events/index")) is not None:
        facts = file["events"].attrs
        size = check_frame_size(Size(int(facts["width"]), int(facts["height"])), path)
        decode = _decoder(path, file, _Table([(f"events/{name}", ...) for name in "xytp"]), "us")
        rows, firsts_us, lasts_us = bounds.T
        events = EventStream(
            size, Index(path, decode, size, rows.tolist(), firsts_us, lasts_us).read
        )
    return with_extras(
        Recording(path.name, frames, events), path, lambda name: _whole(path, file, name)
    )
