"""Aligning an event camera with a frame camera, and keeping the result."""

from pathlib import Path

from evslomo.api.align_options import AlignOptions
from evslomo.api.open import as_recording
from evslomo.core import InputError, Recording
from evslomo.io.images import write_image
from evslomo.io.staging import check_output, staged
from evslomo.options import keywords
from evslomo.report.panels import side_by_side
from evslomo.rig import Alignment
from evslomo.rig.aligner import estimate_rig
from evslomo.rig.estimate.sample import CameraPair
from evslomo.rig.files import given_geometry, rig_text
from evslomo.rig.overlay import before_and_after


@keywords(AlignOptions)
def align(
    recording: str | Path | Recording,
    output: str | Path | None = None,
    options: AlignOptions = AlignOptions(),  # noqa: B008
) -> Alignment:
    """Find how the events map onto the frames in space and time; raises `Undetermined` in doubt.

    `output` names a rig file to write; a picture before and after goes beside it, under
    `overlay_path`.
    """
    recording, rig, overwrite = as_recording(recording, options), options.rig, options.overwrite
    if output is not None:
        if Path(output).suffix.lower() != ".json":
            raise InputError(f"{output} does not end in .json.", "Name it like rig.json.")
        for path in (output, overlay_path(output)):
            check_output(path, overwrite, recording, rig)

    cameras = CameraPair(recording)
    sizes = cameras.stream.size, cameras.frames.size
    geometry = None if rig in ("auto", "none") else given_geometry(rig, *sizes, recording.camera)
    found = estimate_rig(cameras, geometry, reshape=recording.window is None)

    if output is not None:
        notes = {"recording": recording.name, **dict(found.rows())}
        with staged(output, overwrite) as text, staged(overlay_path(output), overwrite) as picture:
            text.write_text(rig_text(found.geometry, notes), "utf-8")
            write_image(side_by_side(*before_and_after(cameras, found)), picture)
    return found


def overlay_path(output: str | Path) -> Path:
    return Path(output).with_suffix(".overlay.png")
