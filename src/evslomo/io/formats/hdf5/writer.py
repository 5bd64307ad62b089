"""Writing a recording as one HDF5 file, in the layout that docs/formats.md describes."""

from pathlib import Path

import h5py
import numpy as np

from evslomo.core import EventStream, FrameStream, Recording
from evslomo.io.formats.extras import VERSION, VERSION_KEY, extras
from evslomo.io.formats.spool import spooled
from evslomo.io.staging import staged


def write_hdf5(recording: Recording, path: str | Path, overwrite: bool = False) -> None:
    """Write every stream, reading each once."""
    # Through a Python file, a full disk is an OSError; HDF5's own driver fails again on closing.
    with (
        staged(path, overwrite, recording) as draft,
        draft.open("w+b") as stream,
        h5py.File(stream, "w") as file,
    ):
        file.attrs[VERSION_KEY] = VERSION
        for name, array in extras(recording).items():
            file[name] = array
        if recording.frames:
            _write_frames(recording.frames, file.create_group("frames"))
        if recording.events:
            _write_events(recording.events, file.create_group("events"), draft.parent)


def _write_frames(frames: FrameStream, group: h5py.Group) -> None:
    group["t"], group["exposure_us"] = frames.times_us, frames.exposures_us
    for n, frame in enumerate(frames):
        if n == 0:
            shape, dtype = frame.image.shape, frame.image.dtype
            images = group.create_dataset(
                "images", (len(frames), *shape), dtype, chunks=(1, *shape), compression=1
            )
        images[n] = frame.image


def _write_events(events: EventStream, group: h5py.Group, scratch: Path) -> None:
    group.attrs.update(events.size._asdict())
    index = []
    with spooled(events, scratch) as columns:
        for column in columns:
            dataset, row = group.create_dataset(column.name, (column.count,), column.dtype), 0
            for part in column.parts():
                dataset[row : row + len(part)] = part
                if column.name == "t":
                    index.append((row, part[0], part[-1]))
                row += len(part)
    group["index"] = np.array(index, np.int64).reshape(-1, 3)
