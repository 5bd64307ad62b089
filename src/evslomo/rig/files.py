"""The rig file, and the choice of reader for a file given with `--rig`."""

import json
import re
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from evslomo.core import InputError, Size
from evslomo.io.tables.text import cells, number
from evslomo.rig import calibration
from evslomo.rig.alignment import Rig
from evslomo.rig.geometry import Geometry, Lens, inside, lattice, rescale

_FORMAT, _VERSION = "evslomo rig", 1
_LARGEST_BYTES = 2**24
"""Far more than any calibration; a recording that was given by mistake is not read."""
_LARGEST_ZOOM = 100
"""No pair of cameras differs by more than this many pixels to one."""
_YAML_KEY = re.compile(r"^\s*(cam0|camera_matrix|[Kk]) *:", re.MULTILINE)
"""Keys of the calibrations that `calibration.from_yaml` knows."""


def rig_text(geometry: Geometry, notes: dict[str, Any]) -> str:
    """The rig file as JSON, one key a line. `notes` are for people and are never read back."""
    fields: dict[str, Any] = {
        "format": _FORMAT,
        "version": _VERSION,
        "event_size": geometry.event_size,
        "frame_size": geometry.frame_size,
        "matrix": (geometry.matrix / geometry.matrix[2, 2]).tolist(),
    }
    for key, lens in (("event_lens", geometry.event_lens), ("frame_lens", geometry.frame_lens)):
        if lens:
            terms = {"matrix": lens.matrix.tolist(), "distortion": lens.distortion.tolist()}
            fields[key] = {**terms, "fisheye": lens.fisheye}
    if geometry.correction is not None:
        fields["correction_px"] = geometry.correction.round(3).tolist()
    lines = (f'  "{key}": {json.dumps(value)}' for key, value in {**fields, "notes": notes}.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def given_geometry(
    rig: str | Path | Rig, event_size: Size, frame_size: Size, camera: str | None
) -> Geometry:
    """The geometry of a file or a `Rig`, once it is known to be for cameras of these sizes."""
    if isinstance(rig, Rig):
        name, geometry = "The rig", rig.geometry
    else:
        name, geometry = str(rig), read_geometry(Path(rig), event_size, frame_size, camera)
    if (geometry.event_size, geometry.frame_size) != (event_size, frame_size):
        raise InputError(
            f"{name} is for {geometry.event_size} events and {geometry.frame_size} frames, but "
            f"the recording has {event_size} and {frame_size}.",
            "Record at the rig's sizes, or run evslomo align on this recording.",
        )
    return geometry


def read_geometry(
    path: Path, event_size: Size, frame_size: Size, camera: str | None = None
) -> Geometry:
    """Read a rig file, a Kalibr or OpenCV calibration, or a 3x3 matrix from events to frames.

    `camera` is part of the name of the cameras to take from a calibration of more than two.
    """
    remedy = (
        "Give --rig auto, none, a file from evslomo align, a Kalibr camchain, an OpenCV stereo "
        "calibration or a 3x3 matrix."
    )
    if not path.is_file():
        raise InputError(f"The rig file {path} does not exist.", remedy)
    try:
        geometry = _parse(path, event_size, frame_size, camera)
        points = rescale(lattice(Size(32, 32)), Size(32, 32), geometry.event_size)
        spots = geometry.project(points)
        if not (np.isfinite(spots).all() and 1 / _LARGEST_ZOOM < geometry.scale < _LARGEST_ZOOM):
            raise ValueError("its numbers do not map one image onto another")
        if not inside(spots, geometry.frame_size).any():
            raise ValueError("it puts every event outside the frames")
    except KeyError as error:
        raise InputError(f"{path} cannot be used as a rig: it lacks {error}.", remedy) from error
    except cv2.error as error:
        fault = "OpenCV finds its layout or its matrices malformed"
        raise InputError(f"{path} cannot be used as a rig: {fault}.", remedy) from error
    except (ValueError, TypeError, IndexError, EOFError, OverflowError) as error:
        fault = " ".join(str(error).split()).rstrip(".")[:400]
        raise InputError(f"{path} cannot be used as a rig: {fault}.", remedy) from error
    return geometry


def _parse(path: Path, event_size: Size, frame_size: Size, camera: str | None) -> Geometry:
    if path.stat().st_size > _LARGEST_BYTES:
        raise ValueError("it is far too large")
    suffix, sizes = path.suffix.lower(), (event_size, frame_size)
    if suffix == ".npy":
        return Geometry(*sizes, calibration.matrix(np.load(path, allow_pickle=False)))
    text = path.read_text("utf-8-sig").strip()
    if "opencv-matrix" in text:
        return calibration.from_opencv(text, *sizes)
    if text.startswith("{"):
        return _from_fields(json.loads(text))
    if _YAML_KEY.search(text):
        return calibration.from_yaml(text, *sizes, camera)
    return Geometry(*sizes, calibration.matrix(_numbers(text)))


def _numbers(text: str) -> list[float]:
    """Those of a table or of nested lists. Lines with words, such as titles, are passed over."""
    numbers = []
    for line in re.sub(r"#.*|[][]", " ", text).splitlines():
        row = [number(word.strip(",")) for cell in cells(line) for word in cell.split()]
        if None not in row:
            numbers += [float(each) for each in row if each is not None]
    return numbers


def _from_fields(fields: dict[str, Any]) -> Geometry:
    if fields.get("format") != _FORMAT:
        raise ValueError("it was not written by evslomo align")
    if fields["version"] != _VERSION:
        raise ValueError(f"it has version {fields['version']!r}, and this evslomo reads {_VERSION}")
    lenses: list[Lens | None] = [
        calibration.lens(**fields[key]) if key in fields else None
        for key in ("event_lens", "frame_lens")
    ]
    correction = np.array(fields["correction_px"], float) if "correction_px" in fields else None
    if correction is not None and correction.shape[2:] != (2,):
        raise ValueError("its correction is not rows of pairs")
    event_size, frame_size = (Size(*map(int, fields[key])) for key in ("event_size", "frame_size"))
    matrix = calibration.matrix(fields["matrix"])
    return Geometry(event_size, frame_size, matrix, lenses[0], lenses[1], correction)
