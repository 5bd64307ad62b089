"""TIFF stacks, as ImageJ, Micro-Manager and industrial cameras save them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np
import tifffile

from evslomo.core import DamagedInput, FrameStream, InputError, Recording, Size
from evslomo.core.limits import check_frame_size
from evslomo.io.hints import Hints
from evslomo.io.images import checked_image, rgb_from_opencv, untimed_frames
from evslomo.io.tables.units import MICROSECONDS, named_unit


def read(path: Path, hints: Hints) -> Recording:
    frames = stacked_frames([path])
    if hints.timestamps or len(frames) == 1 or not hints.wants_frames:
        return Recording(path.name, frames)
    with _opened(path) as tiff:
        facts = tiff.imagej_metadata or {}
    interval, unit = facts.get("finterval"), named_unit(str(facts.get("tunit", "s")))
    if not unit or not isinstance(interval, int | float) or interval * MICROSECONDS[unit] < 1:
        raise InputError(
            f"{path} is a stack of {len(frames)} images without their times.",
            "Pass a file with one time a line with --timestamps.",
        )
    times_us = np.rint(np.arange(len(frames)) * interval * MICROSECONDS[unit]).astype(np.int64)
    return Recording(path.name, replace(frames, times_us=times_us))


def stacked_frames(paths: Sequence[Path]) -> FrameStream:
    """The images of these stacks in turn, still without times."""
    places = [(path, n) for path in paths for n in range(count_images(path))]
    names = [f"image {n + 1} of {path}" for path, n in places]
    return untimed_frames(names, partial(_read_images, places))


def count_images(path: Path) -> int:
    with _opened(path) as tiff:
        first, facts = tiff.pages.first, tiff.imagej_metadata or {}
        check_frame_size(Size(first.imagewidth, first.imagelength), path)
        if sum(facts.get(axis, 1) > 1 for axis in ("channels", "slices", "frames")) > 1:
            raise InputError(
                f"{path} is a hyperstack, with channels or slices besides its frames.",
                "Save one of them, or convert it to RGB, in ImageJ.",
            )
        if _is_one_block(tiff):
            return int(facts["images"])
        # A smaller last page is a thumbnail.
        return len(tiff.pages) - (tiff.pages[-1].shape != first.shape)


def _is_one_block(tiff: tifffile.TiffFile) -> bool:
    """Above 4 GB, ImageJ describes only the first image, and the others follow it directly."""
    stated = (tiff.imagej_metadata or {}).get("images", 1)
    return stated > 1 and len(tiff.pages) == 1 and tiff.pages.first.is_contiguous


@contextmanager
def _opened(path: Path) -> Iterator[tifffile.TiffFile]:
    try:
        with tifffile.TiffFile(path) as tiff:
            yield tiff
    except InputError:
        raise
    except Exception as error:  # Each codec has errors of its own.
        raise DamagedInput(
            f"{path} is not a readable TIFF file: {error}.", "Save it again."
        ) from error


def _read_images(
    places: Sequence[tuple[Path, int]], indices: Sequence[int]
) -> Iterator[np.ndarray]:
    for path, wanted in groupby((places[index] for index in indices), lambda place: place[0]):
        with _opened(path) as tiff:
            for _, n in wanted:
                yield checked_image(_decode(path, tiff, n), path)


def _decode(path: Path, tiff: tifffile.TiffFile, n: int) -> np.ndarray:
    first = tiff.pages.first
    plain = first.photometric in (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB)
    if _is_one_block(tiff):
        offset = first.dataoffsets[0] + n * first.nbytes
        kind = np.dtype(first.dtype).newbyteorder(tiff.byteorder)
        image = tiff.filehandle.read_array(kind, first.size, offset).reshape(first.shape)
    elif plain and first.compression == tifffile.COMPRESSION.NONE and first.bitspersample % 8 == 0:
        image = tiff.pages[n].asarray()
    else:  # OpenCV has the codecs, such as LZW, that tifffile needs a large package for.
        flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
        return rgb_from_opencv(cv2.imreadmulti(str(path), n, 1, flags=flags)[1][0])
    image = np.moveaxis(image, 0, 2) if first.axes[0] == "S" else image
    return np.ascontiguousarray(image[..., :3] if image.ndim == 3 else image)
