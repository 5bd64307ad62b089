"""Rewriting a recording in a plain, seekable form."""

from collections.abc import Iterable
from pathlib import Path

from evslomo.core import InputError, Recording
from evslomo.io.scene import write_scene


def convert(
    recording: Recording,
    output: str | Path,
    *,
    overwrite: bool = False,
    inputs: Iterable[str | Path | None] = (),
) -> None:
    """Write frames, exposures, events and triggers as they are, on their own clocks.

    An `output` that ends in .h5 or .hdf5 is an HDF5 file; any other is a scene folder. `inputs`
    are the files that the recording is read from, which not even `overwrite` replaces.
    """
    suffix = Path(output).suffix.lower()
    if suffix in (".h5", ".hdf5"):
        from evslomo.io.hdf5 import write_hdf5

        write_hdf5(recording, output, overwrite, inputs)
    elif suffix in (".npz", ".npy", ".csv", ".txt", ".raw", ".dat", ".aedat4", ".bag", ".mp4"):
        raise InputError(
            f"{output} names a {suffix} file, which convert does not write.",
            "Name a .h5 file, or a folder, which will hold images/ and events.npz.",
        )
    else:
        write_scene(recording, output, overwrite, inputs)
