"""Writing a recording as a scene folder."""

import tempfile
import zipfile
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from evslomo.core import EventStream, Recording
from evslomo.io.blocks import BLOCK_EVENTS
from evslomo.io.extras import VERSION, VERSION_KEY, extras
from evslomo.io.images import write_images
from evslomo.io.staging import staged

SCENE_FILES = r"events\.npz|images/(\d+\.png|timestamp\.txt|exposure\.txt)"


def write_scene(
    recording: Recording,
    path: str | Path,
    overwrite: bool = False,
    inputs: Iterable[str | Path | None] = (),
) -> None:
    """Write `images/` and `events.npz`, reading each stream once. `inputs` are never replaced."""
    with staged(path, overwrite, holds=SCENE_FILES, inputs=list(inputs)) as folder:
        folder.mkdir()
        if frames := recording.frames:
            write_images(frames, folder / "images")
            if frames.exposures_us.any():
                np.savetxt(folder / "images/exposure.txt", frames.exposures_us, "%d")
        if events := recording.events:
            notes = {VERSION_KEY: VERSION, **events.size._asdict(), **extras(recording)}
            _write_events(events, notes, folder / "events.npz")


def _write_events(events: EventStream, notes: dict[str, object], path: Path) -> None:
    """Uncompressed, so that it is seekable. Columns wait in files until their length is known."""
    with ExitStack() as stack:
        spools = {
            name: stack.enter_context(tempfile.TemporaryFile(dir=path.parent)) for name in "xytp"
        }
        types = {"x": "f4", "y": "f4", "t": "i8", "p": "i1"}
        count, fractional = 0, False
        for chunk in events:
            count += len(chunk)
            fractional |= len(chunk) > 0 and chunk.x.dtype.kind == "f"
            for name, spool in spools.items():
                spool.write(np.ascontiguousarray(getattr(chunk, name), types[name]).data)

        archive = stack.enter_context(zipfile.ZipFile(path, "w"))
        for name, spool in spools.items():
            kept = np.dtype("u2" if name in "xy" and not fractional else types[name])
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                header = {"descr": kept.str, "fortran_order": False, "shape": (count,)}
                npy.write_array_header_1_0(member, header)
                spool.seek(0)
                while part := spool.read(8 * BLOCK_EVENTS):
                    member.write(np.frombuffer(part, types[name]).astype(kept).tobytes())
        for name, value in notes.items():
            with archive.open(f"{name}.npy", "w") as member:
                npy.write_array(member, np.asarray(value), allow_pickle=False)
