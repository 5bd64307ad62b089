"""Frames as one TIFF stack, which ImageJ opens with its frame interval and times."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import tifffile

from evslomo.io.scene_time import SceneTime, seconds

_PLAIN_TIFF_BYTES = 2**32 - 2**27  # Offsets have 32 bits, and the pages' tags need room too.


def write_stack(
    images: Iterator[np.ndarray], path: Path, times_us: np.ndarray, scene: SceneTime, fps: float
) -> int:
    """Write one uncompressed page for each time. Returns their number.

    ImageJ's own layout has no 16-bit RGB and no page list beyond 4 GB, so those stacks are
    ordinary TIFF and BigTIFF.
    """
    first, count = next(images), len(times_us)
    colour, big = first.ndim == 3, first.nbytes * count > _PLAIN_TIFF_BYTES
    imagej = not big and not (colour and first.dtype == np.uint16)
    about: dict[str, object] = {"axes": "TYXS" if colour else "TYX", "fps": fps, **scene.tags()}
    if scene.capture_fps:
        about["finterval"] = 1 / scene.capture_fps
    if imagej:
        about["Labels"] = [f"{seconds(time_us - scene.origin_us)} s" for time_us in times_us]
    tifffile.imwrite(
        path,
        chain([first], images),
        shape=(count, *first.shape),
        dtype=first.dtype,
        photometric="rgb" if colour else "minisblack",
        imagej=imagej,
        bigtiff=big,
        metadata=about,
    )
    return count
