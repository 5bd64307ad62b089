"""Image files, alone and as a folder of frames."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike

from evslomo.core import Frame, FrameStream, InputError, Size
from evslomo.core.limits import check_frame_size

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm", ".ppm", ".webp"}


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
    encoded = np.fromfile(path, np.uint8)
    try:
        image = cv2.imdecode(encoded, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    except cv2.error:
        image = None
    if image is None:
        raise InputError(f"{path} is not a readable image.", "Replace it or remove it.")
    check_frame_size(Size.of(image), path)
    if image.dtype not in (np.uint8, np.uint16):
        raise InputError(f"{path} has {image.dtype} pixels.", "Save it with 8 or 16 bits.")
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB) if image.ndim == 3 else image


def read_images(paths: Sequence[Path], times_us: ArrayLike) -> FrameStream:
    """These images, each at its own rising time. Each must be like the first."""
    times = np.rint(times_us).astype(np.int64)
    first = read_image(paths[0])
    kind = describe(first)

    def read(indices: Sequence[int]) -> Iterator[np.ndarray]:
        for index in indices:
            image = read_image(paths[index])
            if describe(image) != kind:
                raise InputError(
                    f"{paths[index]} is {describe(image)} but {paths[0].name} is {kind}.",
                    "Make all frames one size and type.",
                )
            yield image

    return FrameStream(times, np.zeros_like(times), Size.of(first), read)


def describe(image: np.ndarray) -> str:
    return f"{Size.of(image)} {8 * image.itemsize}-bit {'RGB' if image.ndim == 3 else 'grey'}"


def write_image(image: np.ndarray, path: Path) -> None:
    """Write in the format of the path's suffix. OpenCV's defaults for PNG favour speed."""
    pixels = cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image
    path.write_bytes(cv2.imencode(path.suffix, pixels)[1].data)


def write_images(frames: Iterable[Frame], folder: Path, suffix: str = ".png") -> int:
    """Make a folder of 000000.png, ... and timestamp.txt. Returns the number of frames."""
    folder.mkdir(parents=True)
    count = 0
    with (folder / "timestamp.txt").open("w", encoding="ascii") as times:
        for frame in frames:
            write_image(frame.image, folder / f"{count:06d}{suffix}")
            print(frame.time_us, file=times)
            count += 1
    return count
