"""Writing a recording as one HDF5 file, in the layout that docs/formats.md describes."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from evslomo.core import EventStream, FrameStream, Recording
from evslomo.io.formats.extras import VERSION, VERSION_KEY, extras
from evslomo.io.formats.spool import spooled
from evslomo.io.staging import staged


class _Disk(io.FileIO):
    """A file that hides a failure to write until `check`: HDF5 crashes if it meets one."""

    _failure: OSError | None = None

    def write(self, data: Any) -> int:
        left = whole = memoryview(data).cast("B")
        with self._noting_failure():
            while left:
                left = left[super().write(left) :]
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        with self._noting_failure():
            super().truncate(size)
        return size or 0

    def check(self) -> None:
        if self._failure:
            raise self._failure

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._failure = self._failure or error


def write_hdf5(recording: Recording, path: str | Path, overwrite: bool = False) -> None:
    """Write every stream, reading each once."""
    with staged(path, overwrite, recording) as draft, _Disk(draft, "w+") as disk:
        with h5py.File(disk, "w") as file:
            file.attrs[VERSION_KEY] = VERSION
            for name, array in extras(recording).items():
                file[name] = array
            if recording.frames:
                _write_frames(recording.frames, file.create_group("frames"), disk)
            if recording.events:
                _write_events(recording.events, file.create_group("events"), disk, draft.parent)
        disk.check()


def _write_frames(frames: FrameStream, group: h5py.Group, disk: _Disk) -> None:
    group["t"], group["exposure_us"] = frames.times_us, frames.exposures_us
    for n, frame in enumerate(frames):
        if n == 0:
            shape, dtype = frame.image.shape, frame.image.dtype
            images = group.create_dataset(
                "images", (len(frames), *shape), dtype, chunks=(1, *shape), compression=1
            )
        images[n] = frame.image
        disk.check()


def _write_events(events: EventStream, group: h5py.Group, disk: _Disk, scratch: Path) -> None:
    group.attrs.update(events.size._asdict())
    index = []
    with spooled(events, scratch) as columns:
        for column in columns:
            dataset, row = group.create_dataset(column.name, (column.count,), column.dtype), 0
            for part in column.parts():
                dataset[row : row + len(part)] = part
                disk.check()
                if column.name == "t":
                    index.append((row, part[0], part[-1]))
                row += len(part)
    group["index"] = np.array(index, np.int64).reshape(-1, 3)
