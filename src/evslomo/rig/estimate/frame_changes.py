"""The frames' side of a match: how log brightness changes over a sample of gaps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from evslomo.core import Contrast, FrameStream, Size
from evslomo.imaging.images import blur, luminance, resize, within

_NOISE = 0.04
"""A smoothed change in log brightness that noise and compression stay under."""
_STILL = 1e-5
"""The activity of a still gap. A clear change over a thousandth of the view has ten times this."""
_MATCH_PIXELS = 300_000
"""Frames are matched at up to this size: more than the finest cells of a sample can use."""
_ACTIVITY_PIXELS = 40_000
"""Every frame is read for its activity, so that is measured at a small size."""


@dataclass(frozen=True, eq=False)
class FrameChanges:
    """Changes of log brightness: `images` is (gaps, h, w), and `times_us` is (gaps, 2)."""

    images: np.ndarray
    times_us: np.ndarray

    @classmethod
    def of(
        cls, frames: FrameStream, gaps: Sequence[int], size: Size | None = None
    ) -> "FrameChanges":
        size = size or within(frames.size, _MATCH_PIXELS)
        images = np.stack(list(_log_differences(frames, gaps, size)))
        return cls(images, frames.times_us[np.add.outer(gaps, [0, 1])])

    def __len__(self) -> int:
        return len(self.images)

    @property
    def interval_us(self) -> float:
        return float(np.median(np.diff(self.times_us)))

    @property
    def extent(self) -> float:
        """How widely the change is spread: its standard deviation as a share of the view."""
        energy = np.sum([_clear(image) ** 2 for image in self.images], axis=0)
        moments = cv2.moments(energy)
        deviation = np.sqrt((moments["mu20"] + moments["mu02"]) / (moments["m00"] + 1e-12))
        return float(deviation / max(self.images.shape[1:]))

    @property
    def area(self) -> float:
        """The share of the view that changes clearly in a gap."""
        return float(np.mean([np.mean(_clear(image) > 0) for image in self.images]))

    @property
    def activity(self) -> np.ndarray:
        """As `frame_activity` gives it, for these gaps."""
        size = within(Size.of(self.images[0]), _ACTIVITY_PIXELS)
        return np.array([_clear(resize(image, size)).mean() for image in self.images])

    def few(self, count: int) -> "FrameChanges":
        kept = evenly_spaced(len(self), count)
        return replace(self, images=self.images[kept], times_us=self.times_us[kept])


def evenly_spaced(total: int, count: int) -> list[int]:
    """The middles of up to `count` equal parts of `range(total)`."""
    return [int(part[len(part) // 2]) for part in _parts(np.arange(total), count)]


def most_active(activity: np.ndarray, among: range, count: int) -> list[int]:
    """The most active gap in each of up to `count` equal parts of the moving gaps."""
    gaps = np.array(among)[moving(activity[among])]
    return [int(part[np.argmax(activity[part])]) for part in _parts(gaps, count)]


def frame_activity(frames: FrameStream) -> np.ndarray:
    """The mean change beyond noise in every gap. It hardly depends on the point of view."""
    images = _log_differences(frames, range(len(frames) - 1), within(frames.size, _ACTIVITY_PIXELS))
    return np.array([_clear(image).mean() for image in images], float)


def moving(activity: np.ndarray) -> np.ndarray:
    return activity > _STILL


def band_pass(image: np.ndarray, sigma_px: float) -> np.ndarray:
    """Drop noise, and slow gradients such as those of flicker or a change of exposure."""
    smooth, width = blur(image, sigma_px), 2 * round(5 * sigma_px) + 1
    return smooth - cv2.blur(smooth, (width, width))


def _parts(gaps: np.ndarray, count: int) -> list[np.ndarray]:
    return np.array_split(gaps, min(count, len(gaps))) if len(gaps) else []


def _clear(change: np.ndarray) -> np.ndarray:
    """The size of a change, less noise and any change of overall brightness."""
    smooth = blur(change, 1)
    return np.maximum(np.abs(smooth - np.median(smooth[::4, ::4])) - _NOISE, 0)


def _log_differences(frames: FrameStream, gaps: Sequence[int], size: Size) -> Iterator[np.ndarray]:
    """The change of log brightness over each of the rising `gaps`, at `size`."""
    starts = set(gaps)
    needed = sorted(starts | {gap + 1 for gap in starts})
    previous = np.empty(0)
    for index, image in zip(needed, frames.read(needed), strict=True):
        level = np.log(luminance(image, size) + Contrast().dark)
        if index - 1 in starts:
            yield level - previous
        previous = level
