"""The events of an HDF5 file, found by their shape rather than by the dataset that they are from.

They are a group with columns named like x, y, t and p, a dataset with such fields, or a dataset
named like `events` with four columns.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from evslomo.core import InputError, Recording, Size, Triggers
from evslomo.io.formats.blocks import (
    BLOCK_EVENTS,
    Block,
    Blocks,
    Damaged,
    Decoder,
    index_events,
    join_triggers,
)
from evslomo.io.formats.hdf5.access import checked, ends, is_column, opened, own_name, whole
from evslomo.io.hints import Hints, parse_size
from evslomo.io.tables.columns import as_events, column_order, named_columns
from evslomo.io.tables.units import event_unit

# DSEC's start time, Prophesee's triggers, and M3ED's sensor size.
OFFSET, TRIGGERS, _RESOLUTION = "t_offset", "EXT_TRIGGER/events", "calib/resolution"


class Table(NamedTuple):
    """For each of x, y, t and p, a dataset's name and the field or column of it, if any.

    A dataset of four unnamed columns is listed once, with None, until their order is known.
    """

    columns: list[tuple[str, Any]]
    unit: str | None = None


def find_tables(datasets: Sequence[h5py.Dataset]) -> dict[str, Table]:
    """By the name of their group or dataset."""
    tables = {}
    for group in dict.fromkeys(dataset.parent.name for dataset in datasets):
        flat = [d for d in datasets if d.parent.name == group and is_column(d)]
        if found := named_columns([own_name(dataset) for dataset in flat]):
            columns = [(d.name, ... if d.ndim == 1 else np.s_[:, 0]) for d in flat]
            tables[group] = Table([columns[n] for n in found[0]], found[1])
    for dataset in datasets:
        fields = dataset.dtype.names or ()
        if found := named_columns(fields):
            tables[dataset.name] = Table([(dataset.name, fields[n]) for n in found[0]], found[1])
        elif "event" in own_name(dataset).lower() and dataset.shape[1:] == (4,):
            tables[dataset.name] = Table([(dataset.name, None)])
    return tables


def read_events(path: Path, file: h5py.File, table: Table, hints: Hints) -> Recording:
    name, pick = table.columns[0]
    if pick is None:
        rows = ends(checked(path, file[name]))
        mvsec_order = "xytp" if name.startswith("/davis/") or not len(rows) else None
        places = column_order(path, rows, hints.use("columns") or mvsec_order)
        table = Table([(name, np.s_[:, n]) for n in places])

    offset = whole(path, file, OFFSET)
    is_dsec_or_prophesee = offset is not None or "CD" in file
    unit = hints.use("time_unit") or table.unit or ("us" if is_dsec_or_prophesee else None)
    if not unit:
        name, pick = table.columns[2]
        unit = event_unit(path, ends(checked(path, file[name]))[pick], hints)
    decode = decoder(path, file, table, unit, 0 if offset is None else int(offset.item()))
    recording = index_events(path, decode, 0, _size(path, file, file[name].parent), hints)
    if (edges := whole(path, file, TRIGGERS)) is None:
        return recording
    triggers = Triggers(edges["t"].astype(np.int64), edges["p"] > 0, edges["id"].astype(np.uint8))
    return replace(recording, triggers=join_triggers([triggers]))


def decoder(path: Path, file: h5py.File, table: Table, unit: str, offset_us: int = 0) -> Decoder:
    datasets = [checked(path, file[name]) for name, _ in table.columns]
    kinds = {d[:1][pick].dtype.kind for d, (_, pick) in zip(datasets, table.columns, strict=True)}
    if len(set(map(len, datasets))) > 1 or not kinds <= set("biuf"):
        raise InputError(
            f"The columns x, y, t and p in {path} are not numbers of one length.",
            "Export it again.",
        )
    # Whole chunks at a time, so that none is decompressed twice.
    chunk_rows = max((dataset.chunks or [1])[0] for dataset in datasets)
    step = -(-BLOCK_EVENTS // chunk_rows) * chunk_rows
    return partial(_decode, path, table, unit, offset_us, step)


def _decode(path: Path, table: Table, unit: str, offset_us: int, step: int, first: int) -> Blocks:
    """A cursor is a row."""
    with opened(path) as file:
        # They are checked again, as another process has to load their filters too.
        datasets = {name: checked(path, file[name]) for name, _ in table.columns}
        for start in range(first, min(map(len, datasets.values())), step):
            try:
                rows = {name: dataset[start : start + step] for name, dataset in datasets.items()}
            except OSError as error:
                raise Damaged(f"the events from number {start:,} on do not decode") from error
            events = as_events([rows[name][pick] for name, pick in table.columns], unit)
            yield Block(start, replace(events, t=events.t + offset_us) if offset_us else events)


def _size(path: Path, file: h5py.File, camera: h5py.Group) -> Size | None:
    facts = {**file.attrs, **(file["events"].attrs if "events" in file else {})}
    if "sensor_resolution" in facts:
        height, width = facts["sensor_resolution"][:2]
        return Size(int(width), int(height))
    if "width" in facts and "height" in facts:
        return Size(int(facts["width"]), int(facts["height"]))
    if (resolution := whole(path, camera, _RESOLUTION)) is not None:
        return Size(*map(int, resolution))
    return parse_size(str(np.asarray(facts.get("geometry", ""), str)))
