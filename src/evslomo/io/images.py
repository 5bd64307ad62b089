"""Image files, alone and as a folder of frames."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike

from evslomo.core import DamagedInput, Frame, FrameStream, InputError, Size
from evslomo.core.frames import ImageReader
from evslomo.core.limits import check_frame_size

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm", ".ppm", ".webp"}
_WRITERS = 6  # threads; a PNG takes longer to compress than the default model takes to make it


def list_images(folder: str | Path) -> list[Path]:
    """The images directly in a folder, with frame2 before frame10. Hidden files are left out."""
    paths = [
        path
        for path in Path(folder).iterdir()
        if path.suffix.lower() in IMAGE_SUFFIXES and path.name[0] != "." and path.is_file()
    ]
    if all(re.fullmatch(r"\d+(\.\d+)?", path.stem) for path in paths):
        return sorted(paths, key=lambda path: (float(path.stem), path.name))
    return sorted(paths, key=_natural)


def _natural(path: Path) -> tuple[list[str | int], str]:
    parts = re.split(r"(\d+)", path.stem.casefold())
    return [int(part) if n % 2 else part for n, part in enumerate(parts)], path.name


def read_image(path: str | Path) -> np.ndarray:
    """Upright (H, W) grey or (H, W, 3) RGB, in uint8 or uint16 as stored, without alpha."""
    # OpenCV's own file functions cannot open non-ASCII paths on Windows.
    return decode_image(np.fromfile(path, np.uint8), path)


def decode_image(encoded: np.ndarray, what: object) -> np.ndarray:
    """Like `read_image`, from the bytes of a file that `what` names."""
    try:
        image = cv2.imdecode(encoded, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    except cv2.error:
        image = None
    if image is None:
        raise DamagedInput(f"{what} is not a readable image.", "Replace it or remove it.")
    return rgb_from_opencv(checked_image(image, what))


def checked_image(image: np.ndarray, what: object) -> np.ndarray:
    check_frame_size(Size.of(image), what)
    if image.dtype not in (np.uint8, np.uint16):
        raise InputError(f"{what} has {image.dtype} pixels.", "Save it with 8 or 16 bits.")
    return image


def rgb_from_opencv(image: np.ndarray) -> np.ndarray:
    """Grey as it is, and BGR or BGRA as RGB."""
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB) if image.ndim == 3 else image


def read_images(paths: Sequence[Path], times_us: ArrayLike | None = None) -> FrameStream:
    """These images, each at its own rising time if those are given."""
    frames = untimed_frames(paths, partial(_read_files, paths))
    if times_us is None:
        return frames
    return replace(frames, times_us=np.rint(times_us).astype(np.int64))


def untimed_frames(names: Sequence[object], read: ImageReader) -> FrameStream:
    """One frame for each name, numbered in place of a time. Each must be like the first."""
    first, numbers = next(read([0])), np.arange(len(names))
    alike = partial(read_alike, names, describe(first), read)
    return FrameStream(numbers, np.zeros_like(numbers), Size.of(first), alike)


def read_alike(
    names: Sequence[object], kind: str, read: ImageReader, indices: Sequence[int]
) -> Iterator[np.ndarray]:
    """The images at these indices, which must be of the `kind` that `describe` gave the first."""
    for index, image in zip(indices, read(indices), strict=True):
        if describe(image) != kind:
            raise DamagedInput(
                f"{names[index]} is {describe(image)} but the first image is {kind}.",
                "Make all frames one size and type.",
            )
        yield image


def _read_files(paths: Sequence[Path], indices: Sequence[int]) -> Iterator[np.ndarray]:
    return (read_image(paths[index]) for index in indices)


def describe(image: np.ndarray) -> str:
    return f"{Size.of(image)} {8 * image.itemsize}-bit {'RGB' if image.ndim == 3 else 'grey'}"


def write_image(image: np.ndarray, path: Path) -> None:
    """Write in the format of the path's suffix. OpenCV's defaults for PNG favour speed."""
    pixels = cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image
    path.write_bytes(cv2.imencode(path.suffix, pixels)[1].data)


def write_images(frames: Iterable[Frame], folder: Path, suffix: str = ".png") -> int:
    """Make a folder of 000000.png, ... and timestamp.txt. Returns the number of frames."""
    folder.mkdir(parents=True)
    count, writing = 0, deque[Future[None]]()
    with (
        (folder / "timestamp.txt").open("w", encoding="ascii") as times,
        ThreadPoolExecutor(_WRITERS) as pool,
    ):
        for frame in frames:
            if len(writing) == _WRITERS:
                writing.popleft().result()
            image = frame.image.copy()  # The caller may draw its next frame in the same array.
            writing.append(pool.submit(write_image, image, folder / f"{count:06d}{suffix}"))
            print(frame.time_us, file=times)
            count += 1
        for written in writing:
            written.result()
    return count
