"""Rewriting a recording in a plain, seekable form."""

from dataclasses import replace
from pathlib import Path

from evslomo.core import InputError, Recording, Span, Triggers, warn
from evslomo.io.excerpt import events_during
from evslomo.io.formats.hdf5.writer import write_hdf5
from evslomo.io.formats.scene_writer import SCENE_FILES, write_scene
from evslomo.io.staging import check_output
from evslomo.rig import aligned

_OTHER_FORMATS = {".aedat4", ".bag", ".csv", ".dat", ".mp4", ".npy", ".npz", ".raw", ".txt"}


def convert(
    recording: Recording,
    output: str | Path,
    *,
    rig: str | Path = "none",
    trim: bool = False,
    overwrite: bool = False,
) -> None:
    """Write frames, exposures, events and triggers, by default just as they are.

    An `output` that ends in .h5 or .hdf5 is an HDF5 file; any other is a scene folder. With a `rig`
    file or "auto", events are aligned to the frames first. `trim` leaves out the events before and
    after the frames.
    """
    suffix = Path(output).suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise InputError(
            f"{output} names a {suffix} file, which convert does not write.",
            "Name a .h5 file, or a folder, which will hold images/ and events.npz.",
        )
    hdf5 = suffix in (".h5", ".hdf5")
    check_output(output, overwrite, recording, rig, holds=None if hdf5 else SCENE_FILES)
    if recording.unread:
        warn(f"{output} will lack {', '.join(recording.unread)}; keep {recording.name} for that.")
    source, recording = recording, aligned(recording, rig)
    if recording.events is not source.events and source.triggers:
        warn(f"The triggers of {source.name} were left out, as its events moved to another clock.")
        recording = replace(recording, triggers=Triggers())
    if trim and (frames := recording.frames):
        start_us = frames.times_us[0] - frames.exposures_us[0] // 2
        end_us = frames.times_us[-1] + frames.exposures_us[-1] // 2
        recording = events_during(recording, Span(int(start_us), int(end_us) + 1))
    (write_hdf5 if hdf5 else write_scene)(recording, output, overwrite)
