"""Aligning an event camera with a frame camera, and keeping the result."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from evslomo.core import InputError, Recording
from evslomo.io.images import write_image
from evslomo.io.staging import check_output, staged
from evslomo.report.panels import side_by_side
from evslomo.rig import Alignment, Rig
from evslomo.rig.aligner import given_geometry
from evslomo.rig.files import rig_text
from evslomo.rig.find import Finder
from evslomo.rig.mapping import mapped
from evslomo.rig.overlay import overlay


def align(
    recording: Recording,
    output: str | Path | None = None,
    *,
    rig: str | Path | Rig = "auto",
    overwrite: bool = False,
    inputs: Iterable[str | Path | None] = (),
) -> Alignment:
    """Find how the events map onto the frames in space and time; raises `Undetermined` in doubt.

    `rig` may give a geometry to start from. `output` names a rig file to write; an overlay
    before and after goes beside it, under `overlay_path`. `inputs` are the files that the
    recording is read from, which not even `overwrite` replaces.
    """
    inputs = list(inputs)
    if output is not None:
        if Path(output).suffix.lower() != ".json":
            raise InputError(f"{output} does not end in .json.", "Name it like rig.json.")
        for path in (output, overlay_path(output)):
            check_output(path, overwrite, inputs=inputs)
    finder = Finder(recording)
    found = finder.find(None if rig in ("auto", "none") else given_geometry(recording, rig))
    if output is not None:
        notes = {"recording": recording.name, **dict(found.rows())}
        with (
            staged(output, overwrite, inputs=inputs) as text,
            staged(overlay_path(output), overwrite, inputs=inputs) as picture,
        ):
            text.write_text(rig_text(found.geometry, notes), "utf-8")
            write_image(_before_and_after(finder, found), picture)
    return found


def overlay_path(output: str | Path) -> Path:
    return Path(output).with_suffix(".overlay.png")


def _before_and_after(finder: Finder, found: Alignment) -> np.ndarray:
    frames, stream = finder.frames, finder.stream
    around = np.minimum(finder.activity[1:], finder.activity[:-1])
    index = 1 + int(around.argmax()) if len(around) else 0
    streams = {"before": stream, "after": mapped(stream, found.geometry, found.clock)}
    pictures = {label: overlay(frames, events, index) for label, events in streams.items()}
    return side_by_side(pictures, f"frame {index} with its ON (red) and OFF (blue) events")
