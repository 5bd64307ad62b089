"""The frames of an HDF5 file: a stack beside a list of times, or a dataset for each frame."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from evslomo.core import FrameStream, InputError, Size
from evslomo.core.events import COLUMN_NAMES
from evslomo.core.limits import check_frame_size
from evslomo.io.formats.hdf5.access import checked, is_column, opened, own_name, whole
from evslomo.io.formats.stamps import Stamp, stamped_frames
from evslomo.io.hints import Hints
from evslomo.io.tables.columns import name_words, parse_name
from evslomo.io.tables.times import FrameTimes
from evslomo.io.tables.units import MICROSECONDS

EACH_FRAME = "/images"  # event_utils' group, whose datasets have an attribute `timestamp`.
_WORDS_OF_TIMES = {*COLUMN_NAMES["t"], *MICROSECONDS, "frame", "frames", "image", "images"}
_FROM_OPENCV = ("/davis/", "/ovc/", f"{EACH_FRAME}/")  # MVSEC, M3ED and event_utils store BGR.


class Place(NamedTuple):
    """Where a frame is: a dataset's name, and the index in it or ()."""

    name: str
    index_in_stack: Any


def find_stacks(datasets: Sequence[h5py.Dataset], hints: Hints) -> dict[str, str | None]:
    """The names of the streams of frames, each with that of its list of times, if it has one."""
    each = [d for d in datasets if d.parent.name == EACH_FRAME and "timestamp" in d.attrs]
    stacks: dict[str, str | None] = {EACH_FRAME: None} if each else {}
    for stack in datasets:
        if stack not in each and _is_image(stack.shape[1:], stack.dtype):
            listed = _times_of(stack, datasets)
            if listed or hints.timestamps:
                stacks[stack.name] = listed
    return stacks


def _is_image(shape: tuple[int, ...], dtype: np.dtype) -> bool:
    return len(shape) >= 2 and shape[2:] in ((), (1,), (3,)) and dtype in (np.uint8, np.uint16)


def _times_of(stack: h5py.Dataset, datasets: Sequence[h5py.Dataset]) -> str | None:
    """A list as long as the stack, in its group or the one above, that is named only as times."""
    allowed = _WORDS_OF_TIMES | set(name_words(own_name(stack)))
    lists = [d for d in datasets if is_column(d) and len(d) == len(stack)]
    for group in (stack.parent.name, stack.parent.parent.name):
        for listed in (d for d in lists if d.parent.name == group):
            name = own_name(listed)
            if parse_name(name)[0] == "t" and set(name_words(name)) <= allowed:
                return listed.name
    return None


def read_frames(
    path: Path, file: h5py.File, name: str, listed: str | None, hints: Hints
) -> tuple[FrameStream | None, FrameTimes | None]:
    """The frames, timed by the first of the units that their list of times may have; that list."""
    if isinstance(file[name], h5py.Group):
        images = [image for image in file[name].values() if "timestamp" in image.attrs]
        places = [Place(image.name, ()) for image in images]
        times = np.ravel([image.attrs["timestamp"] for image in images])
    else:
        places = [Place(name, n) for n in range(len(file[name]))]
        times = np.asarray(listed and whole(path, file, listed)).ravel()
    if not places:
        return None, None
    from_opencv = places[0].name.startswith(_FROM_OPENCV)
    timing, times_us = None, np.arange(len(places))
    if not hints.timestamps:
        usual = "s" if from_opencv and times.dtype.kind == "f" else None
        unit = hints.use("timestamps_unit") or parse_name(listed or "")[1] or usual
        timing = FrameTimes.of(path, times, unit)
        times_us = timing.times_us
    return frames_at(path, file, places, times_us, np.zeros_like(times_us), from_opencv), timing


def frames_at(
    path: Path,
    file: h5py.File,
    places: Sequence[Place],
    times_us: np.ndarray,
    exposures_us: np.ndarray,
    bgr: bool,
) -> FrameStream | None:
    kinds = {}
    for name, index in dict(places).items():
        shape, dtype = file[name].shape[index != () :], file[name].dtype
        if not _is_image(shape, dtype):
            raise InputError(
                f"{name} in {path} holds {dtype} images of shape {shape}.",
                "Store grey or colour images of 8 or 16 bits.",
            )
        check_frame_size(Size(shape[1], shape[0]), path)
        kinds[name] = f"{dtype} of shape {shape}"
    facts = zip(times_us.tolist(), exposures_us.tolist(), places, strict=True)
    stamps = [
        Stamp(time_us, exposure_us, kinds[place.name]) for time_us, exposure_us, place in facts
    ]
    return stamped_frames(path, stamps, partial(_read_images, path, places, bgr))


def _read_images(
    path: Path, places: Sequence[Place], bgr: bool, indices: Sequence[int]
) -> Iterator[np.ndarray]:
    with opened(path) as file:
        for name, index in (places[n] for n in indices):
            image = checked(path, file[name])[index]
            image = image[..., 0] if image.shape[2:] == (1,) else image
            yield np.ascontiguousarray(image[..., ::-1]) if bgr and image.ndim == 3 else image
