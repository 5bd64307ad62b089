"""Frames, alone and as a stream."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from evslomo.core.errors import InputError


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
    thread or process, so it opens its own file and holds no state.
    """

    times_us: np.ndarray
    exposures_us: np.ndarray
    size: Size
    read: Callable[[Sequence[int]], Iterator[np.ndarray]]

    @classmethod
    def from_arrays(
        cls,
        images: Sequence[np.ndarray] | np.ndarray,
        times_us: ArrayLike,
        exposures_us: ArrayLike = 0,
    ) -> "FrameStream":
        times = np.rint(times_us).astype(np.int64)
        if len(images) != len(times) or not len(times):
            raise InputError(f"There are {len(images)} images and {len(times)} times.")
        if np.any(np.diff(times) <= 0):
            raise InputError("Frame times must rise.", "Give them in microseconds, in order.")
        first = images[0]
        if first.dtype not in (np.uint8, np.uint16) or first.shape[2:] not in ((), (3,)):
            raise InputError(
                f"Images are {first.dtype} with shape {first.shape}.",
                "Give uint8 or uint16 images of shape (H, W) or (H, W, 3).",
            )
        if any((image.shape, image.dtype) != (first.shape, first.dtype) for image in images):
            raise InputError("Images differ in shape or type.", "Make them all alike.")
        exposures = np.broadcast_to(np.asarray(exposures_us, np.int64), times.shape)
        return cls(times, exposures, Size.of(first), lambda indices: (images[i] for i in indices))

    def __len__(self) -> int:
        return len(self.times_us)

    def __iter__(self) -> Iterator[Frame]:
        images = self.read(range(len(self)))
        for time, image, exposure in zip(self.times_us, images, self.exposures_us, strict=True):
            yield Frame(int(time), image, int(exposure))

    def select(self, indices: ArrayLike) -> "FrameStream":
        """Only the frames at these rising indices; the others are never read."""
        kept = np.asarray(indices, np.int64)
        return replace(
            self,
            times_us=self.times_us[kept],
            exposures_us=self.exposures_us[kept],
            read=lambda wanted: self.read(kept[np.asarray(wanted, np.int64)].tolist()),
        )

    @property
    def interval_us(self) -> float:
        """The median time between frames."""
        return float(np.median(np.diff(self.times_us)))
