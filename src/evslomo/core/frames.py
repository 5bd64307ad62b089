"""Frames, alone and as a stream."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from evslomo.core.arrays import as_array, as_images, as_microseconds, as_unsigned
from evslomo.core.errors import InputError, warn

ImageReader = Callable[[Sequence[int]], Iterator[np.ndarray]]

_CAMERA_BITS = (8, 10, 12, 14)  # The depths that cameras store in the low bits of 16.
_DEPTH_SAMPLE_FRAMES = 8  # Spread over the recording, so that a dark start does not decide.


class Size(NamedTuple):
    width: int
    height: int

    @classmethod
    def of(cls, image: np.ndarray) -> "Size":
        return cls(image.shape[1], image.shape[0])

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def pixels(self) -> int:
        return self.width * self.height

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


@dataclass(frozen=True, eq=False)
class Frame:
    """An (H, W) grey or (H, W, 3) RGB image over the full range of uint8 or uint16.

    `time_us` is the middle of the exposure; `exposure_us` is 0 where it is unknown.
    """

    time_us: int
    image: np.ndarray
    exposure_us: int = 0


@dataclass(frozen=True, eq=False)
class FrameStream:
    """Frames of one shape and type, whose times are known and whose images are read on demand.

    `read(indices)` yields the images at rising indices. It may be called many times, from any
    thread or process, so it opens its own file, holds no state and can be pickled.

    `bits` is how many bits the source's values use, where that is known. Images always come over
    the full range of their type; `as_stored` gives the source's own values back. `files` are those
    of the recording, which no output may replace.
    """

    times_us: np.ndarray
    exposures_us: np.ndarray
    size: Size
    read: ImageReader
    bits: int | None = None
    files: tuple[Path, ...] = ()

    @classmethod
    def from_arrays(
        cls, images: Any, times_us: ArrayLike, exposures_us: ArrayLike = 0
    ) -> "FrameStream":
        """Take arrays or tensors: grey or RGB, channels first or last, integers or floats."""
        given = as_images(images)
        times = as_microseconds(times_us, "The frame times")
        if len(given) != len(times) or not len(times):
            raise InputError(f"There are {len(given)} images and {len(times)} times.")
        if np.any(np.diff(times) <= 0):
            raise InputError("Frame times must rise.", "Give them in microseconds, in order.")
        exposures = np.rint(as_array(exposures_us, "The exposures")).astype(np.int64).ravel()
        if len(exposures) not in (1, len(times)) or exposures.min() < 0:
            raise InputError(
                f"The exposures do not fit the {len(times)} images.",
                "Give one length in microseconds, or one for each image.",
            )
        read = partial(_pick, as_unsigned(given))
        frames = cls(times, np.broadcast_to(exposures, times.shape), Size.of(given[0]), read)
        return frames if given[0].dtype.kind == "f" else frames.at_full_range("The images")

    def __len__(self) -> int:
        return len(self.times_us)

    def __iter__(self) -> Iterator[Frame]:
        images = self.read(range(len(self)))
        for time, image, exposure in zip(self.times_us, images, self.exposures_us, strict=True):
            yield Frame(int(time), image, int(exposure))

    @property
    def interval_us(self) -> float:
        """The median time between frames."""
        return float(np.median(np.diff(self.times_us)))

    def select(self, indices: ArrayLike) -> "FrameStream":
        """Only the frames at these rising indices; the others are never read."""
        kept = np.asarray(indices, np.int64)
        return replace(
            self,
            times_us=self.times_us[kept],
            exposures_us=self.exposures_us[kept],
            read=partial(_read_selected, self.read, kept),
        )

    def map(
        self, change: Callable[[np.ndarray], np.ndarray], size: Size | None = None
    ) -> "FrameStream":
        """Pass each image through a function. `size` is that of its results, if it differs."""
        return replace(self, size=size or self.size, read=partial(_read_mapped, self.read, change))

    def at_full_range(self, what: object, bits: int | None = None) -> "FrameStream":
        """Stretch 16-bit images that use only their low `bits`, by default as a sample shows.

        `what` names the frames in messages.
        """
        if bits is None and self.bits is None and (bits := self._bits_in_use()):
            warn(f"{what}: frames hold {bits} of 16 bits. If they are dark, pass --bit-depth 16.")
        if bits is None or bits == 16:
            return replace(self, bits=self.bits or bits)
        return replace(self.map(partial(_stretched, str(what), bits)), bits=bits)

    def as_stored(self, image: np.ndarray) -> np.ndarray:
        """Undo `at_full_range`, exactly, for output that keeps the source's values."""
        if self.bits in (None, 16) or image.dtype != np.uint16:
            return image
        return np.rint(image * np.float32((2**self.bits - 1) / 65535)).astype(np.uint16)

    def _bits_in_use(self) -> int | None:
        """The least usual depth that holds a sample of 16-bit frames; None if they need all."""
        sample = np.unique(np.linspace(0, len(self) - 1, _DEPTH_SAMPLE_FRAMES).astype(int))
        peak = step = 0
        for image in self.read(sample.tolist()):
            peak = max(peak, int(image.max()))
            if image.dtype != np.uint16 or peak >> _CAMERA_BITS[-1]:
                return None
            step = step if step == 1 else int(np.gcd.reduce(image, axis=None, initial=step))
        # Values in steps of more than one were scaled to 16 bits before, and are simply dark.
        return next(bits for bits in _CAMERA_BITS if not peak >> bits) if step == 1 else None


def _pick(images: Sequence[np.ndarray], indices: Sequence[int]) -> Iterator[np.ndarray]:
    return (images[index] for index in indices)


def _read_selected(
    read: ImageReader, kept: np.ndarray, indices: Sequence[int]
) -> Iterator[np.ndarray]:
    return read(kept[np.asarray(indices, np.int64)].tolist())


def _read_mapped(
    read: ImageReader, change: Callable[[np.ndarray], np.ndarray], indices: Sequence[int]
) -> Iterator[np.ndarray]:
    return map(change, read(indices))


def _stretched(what: str, bits: int, image: np.ndarray) -> np.ndarray:
    if image.dtype != np.uint16 or int(image.max()) >> bits:
        raise InputError(
            f"{what}: a frame is {image.dtype} with values up to {image.max()}, "
            f"so it does not hold {bits} of 16 bits.",
            "Give the camera's depth with --bit-depth, or none for 8-bit frames.",
        )
    return np.rint(image * np.float32(65535 / (2**bits - 1))).astype(np.uint16)
