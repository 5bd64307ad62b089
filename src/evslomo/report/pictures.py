"""Events, motion and error as (H, W, 3) uint8 pictures. ON events are red, OFF events blue."""

import cv2
import numpy as np

from evslomo.core import Events, Size, Span
from evslomo.events.sums import counts
from evslomo.events.voxels import voxel_grid
from evslomo.imaging.images import as_rgb8, resize

FULL_ERROR = 48
"""The error, in 8-bit levels, at which `error_map` is brightest."""
_OFF_TO_ON = np.array([[30, 90, 225], [255, 255, 255], [215, 35, 35]])
_SIGNED = np.dstack([np.interp(range(256), (0, 127, 254), c) for c in _OFF_TO_ON.T]).astype(
    np.uint8
)


def _signed(values: np.ndarray) -> np.ndarray:
    """-1 is blue, 0 white and +1 red."""
    levels = cv2.convertScaleAbs(np.clip(values, -1, 1), alpha=127, beta=127)
    return cv2.LUT(cv2.merge([levels] * 3), _SIGNED)


def heat(levels: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO), cv2.COLOR_BGR2RGB)


def event_frame(events: Events, grid: Size) -> np.ndarray:
    """Each pixel's commoner polarity."""
    on, off = counts(events, grid)
    return _signed(on - off)


def events_over(image: np.ndarray, events: Events, grid: Size) -> np.ndarray:
    """An 8-bit image with each pixel's commoner polarity drawn on it."""
    net = resize(np.subtract(*counts(events, grid)), Size.of(image))
    picture = as_rgb8(image).copy()
    picture[net >= 0.5], picture[net <= -0.5] = (255, 20, 20), (20, 70, 255)
    return picture


def count_picture(events: Events, grid: Size, full: float = 8) -> np.ndarray:
    """Events per pixel, from black for none to pale yellow for `full` or more."""
    return heat(cv2.convertScaleAbs(counts(events, grid).sum(0), alpha=255 / full))


def time_surface(events: Events, grid: Size, time_us: int, decay_us: float) -> np.ndarray:
    """Each pixel's last event up to `time_us`, fading by a factor e in every `decay_us`."""
    events = events[: np.searchsorted(events.t, time_us, "right")]
    x, y = (np.floor(c + 0.5).astype(np.intp) for c in (events.x, events.y))
    last = np.full(grid.shape, -1)
    np.maximum.at(last, (y.clip(0, grid.height - 1), x.clip(0, grid.width - 1)), range(len(events)))
    strengths = events.p * np.exp((events.t - time_us) / decay_us)
    return _signed(np.append(strengths, 0)[last])


def voxel_picture(events: Events, grid: Size, span: Span, bins: int = 5) -> np.ndarray:
    """The bins of the voxel grid from left to right: (H, bins * W, 3)."""
    return _signed(np.hstack(list(voxel_grid(events, span, bins, grid))))


def flow_picture(flow: np.ndarray, half_px: float) -> np.ndarray:
    """(H, W, 2) motion: hue is direction, white is still, and `half_px` is half saturated."""
    length, degrees = cv2.cartToPolar(flow[..., 0], flow[..., 1], angleInDegrees=True)
    colours = cv2.merge([degrees, length / (length + half_px), np.ones_like(length)])
    return cv2.convertScaleAbs(cv2.cvtColor(colours, cv2.COLOR_HSV2RGB), alpha=255)


def error_map(image: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The largest error among each pixel's 8-bit channels, as heat."""
    error = np.maximum.reduce(cv2.split(cv2.absdiff(image, truth)))
    return heat(cv2.convertScaleAbs(error, alpha=255 / FULL_ERROR))
