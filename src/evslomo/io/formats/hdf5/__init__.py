"""HDF5 files: our own, Prophesee's, and those of DSEC, EDS, M3ED, MVSEC, event_utils and v2e."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import h5py

from evslomo.core import EventStream, InputError, Recording, Size, warn
from evslomo.core.limits import check_frame_size
from evslomo.io.formats.blocks import Index
from evslomo.io.formats.extras import VERSION_KEY, check_version, with_extras
from evslomo.io.formats.hdf5 import events as hdf5_events
from evslomo.io.formats.hdf5 import frames as hdf5_frames
from evslomo.io.formats.hdf5.access import datasets_below, opened, whole
from evslomo.io.frame_unit import confirmed_unit
from evslomo.io.hints import Hints
from evslomo.io.tables.units import to_microseconds

_OUR_NAMES = {"/events", "/frames", "/triggers", "/mask"}
_EVENTS_FORM = "events must be datasets named x, y, t and p in one group"
_FRAMES_FORM = "frames must be (N, H, W) or (N, H, W, 3) in uint8 or uint16, beside frame_ts"


def read(path: Path, hints: Hints) -> Recording:
    with opened(path) as file:
        return _read_ours(path, file) if VERSION_KEY in file.attrs else _search(path, file, hints)


def _search(path: Path, file: h5py.File, hints: Hints) -> Recording:
    datasets = list(datasets_below(file))
    tables, stacks = hdf5_events.find_tables(datasets), hdf5_frames.find_stacks(datasets, hints)
    table, stack = hints.choose_streams(path, tables, stacks)
    frames = listed = None
    if stack:
        frames, listed = hdf5_frames.read_frames(path, file, stack, stacks[stack], hints)
    in_doubt = listed is not None and len(listed.units) > 1
    if not table and not frames:
        raise InputError(
            f"{path} holds no events, only: {', '.join(islice(file, 8)) or 'nothing'}.",
            f"To be read, {_EVENTS_FORM}, and {_FRAMES_FORM}.",
        )
    if hints.wants_frames and not frames and (odd := [d.name for d in datasets if d.ndim > 2]):
        warn(f"{path}: {odd[0]} was not read; {_FRAMES_FORM}.")

    recording = Recording(path.name)
    used = {f"/{hdf5_events.OFFSET}", f"/{hdf5_events.TRIGGERS}"}
    used |= {stack, stacks[stack] or stack} if stack else set()
    if table and hints.wants_events:
        with_frames = replace(hints, frames=frames, frames_timed=not (hints.timestamps or in_doubt))
        events_hints = with_frames if frames else hints
        recording = hdf5_events.read_events(path, file, tables[table], events_hints)
        used |= {name for name, _ in tables[table].columns}
    if frames and listed and in_doubt:
        unit = confirmed_unit(listed, recording.events)
        frames = replace(frames, times_us=to_microseconds(frames.times_us, unit))
    unread = tuple(_unread(file, used))
    if hints.wants_events and not table and unread:
        warn(f"{path}: {', '.join(unread[:3])} was not read; {_EVENTS_FORM}.")
    return replace(recording, frames=frames, unread=unread)


def _unread(group: h5py.Group, used: set[str]) -> Iterator[str]:
    """The datasets that were not used; a group of which nothing was counts as one."""
    for name in (f"{group.name.rstrip('/')}/{member}" for member in group):
        if any(other.startswith(f"{name}/") for other in used) and name in group.file:
            yield from _unread(group.file[name], used)
        elif name not in used:
            yield name


def _read_ours(path: Path, file: h5py.File) -> Recording:
    """The stored index stands in for the pass over the events."""
    check_version(path, file.attrs[VERSION_KEY])
    frames = events = None
    times_us, exposures_us = (whole(path, file, f"frames/{n}") for n in ("t", "exposure_us"))
    if times_us is not None and exposures_us is not None:
        places = [hdf5_frames.Place("frames/images", n) for n in range(len(times_us))]
        frames = hdf5_frames.frames_at(path, file, places, times_us, exposures_us, bgr=False)
    if (bounds := whole(path, file, "events/index")) is not None:
        facts = file["events"].attrs
        size = check_frame_size(Size(int(facts["width"]), int(facts["height"])), path)
        table = hdf5_events.Table([(f"events/{name}", ...) for name in "xytp"])
        decode = hdf5_events.decoder(path, file, table, "us")
        rows, firsts_us, lasts_us = bounds.T
        index = Index(path, decode, size, rows.tolist(), firsts_us, lasts_us)
        events = EventStream(size, index.read)
    recording = Recording(path.name, frames, events, unread=tuple(_unread(file, _OUR_NAMES)))
    return with_extras(recording, path, lambda name: whole(path, file, name))
