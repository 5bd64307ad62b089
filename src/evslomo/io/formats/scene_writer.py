"""Writing a recording as a scene folder."""

import zipfile
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from evslomo.core import EventStream, Recording
from evslomo.io.formats.extras import VERSION, VERSION_KEY, extras
from evslomo.io.formats.spool import spooled
from evslomo.io.images import write_images
from evslomo.io.staging import staged

SCENE_FILES = r"events\.npz|images/(\d+\.png|timestamp\.txt|exposure\.txt)"


def write_scene(recording: Recording, path: str | Path, overwrite: bool = False) -> None:
    """Write `images/` and `events.npz`, reading each stream once."""
    with staged(path, overwrite, recording, holds=SCENE_FILES) as folder:
        folder.mkdir()
        if frames := recording.frames:
            write_images(frames, folder / "images")
            if frames.exposures_us.any():
                np.savetxt(folder / "images/exposure.txt", frames.exposures_us, "%d")
        if events := recording.events:
            notes = {VERSION_KEY: VERSION, **events.size._asdict(), **extras(recording)}
            _write_events(events, notes, folder / "events.npz")


def _write_events(events: EventStream, notes: dict[str, object], path: Path) -> None:
    """Uncompressed, so that it is seekable."""
    with spooled(events, path.parent) as columns, zipfile.ZipFile(path, "w") as archive:
        for column in columns:
            with archive.open(f"{column.name}.npy", "w", force_zip64=True) as member:
                header = {
                    "descr": column.dtype.str,
                    "fortran_order": False,
                    "shape": (column.count,),
                }
                npy.write_array_header_1_0(member, header)
                member.writelines(part.tobytes() for part in column.parts())
        for name, value in notes.items():
            with archive.open(f"{name}.npy", "w") as member:
                npy.write_array(member, np.asarray(value), allow_pickle=False)
