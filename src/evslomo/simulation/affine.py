"""EFI-Net's training data (section 3.1.3): a still under affine motion, with ratio events."""

import cv2
import numpy as np

from evslomo.core import Clip, Events, Frame, Gap, Size
from evslomo.imaging.images import resize

STEPS = 16
"""Images per gap. The clip spans three gaps, so that its gap has neighbours."""
STEP_US = 2500
DARK = 0.04
"""The constant c of equation 1, on lightness from 0 to 1."""
THRESHOLDS = (1.03, 1.3)
"""The range of the ratio tau of equation 1."""


def ratio_events(lightness: np.ndarray, times_us: np.ndarray, threshold: float) -> Events:
    """Equation 1 on (T, H, W) images: at most one event per pixel, midway between two images."""
    ratio = (lightness[1:] + DARK) / (lightness[:-1] + DARK)
    step, y, x = np.nonzero((ratio > threshold) | (ratio < 1 / threshold))
    middles_us = (times_us[1:] + times_us[:-1]) // 2
    return Events.from_arrays(x, y, middles_us[step], ratio[step, y, x] > 1)


def moving_views(photo: np.ndarray, size: Size, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` views of `photo`, each a small shift, zoom and turn away from the one before."""
    scales = np.array([1, 1, 0.005, 0.005]) * np.exp(rng.uniform(np.log(0.1), np.log(1.2)))
    speeds = rng.normal(size=4) + np.cumsum(rng.normal(0, 0.2, (count, 4)), axis=0)
    poses = np.cumsum(speeds * scales, axis=0)
    middle = np.array(size) / 2
    room = np.maximum(np.array(Size.of(photo)) / 2 - middle, 0)
    centre = np.array(Size.of(photo)) / 2 + rng.uniform(-room, room)
    flags, border = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP, cv2.BORDER_REFLECT
    views = []
    for x, y, zoom, turn in poses - poses[count // 2]:
        matrix = cv2.getRotationMatrix2D(tuple(middle), np.degrees(turn), np.exp(zoom))
        matrix[:, 2] += centre - middle + (x, y)
        views.append(cv2.warpAffine(photo, matrix, size, flags=flags, borderMode=border))
    return np.stack(views)


def affine_clip(photo: np.ndarray, size: Size, rng: np.random.Generator) -> Clip:
    """A clip of an 8-bit RGB `photo`, with events at 1, 1/2 or 1/4 of the frames' size."""
    views = moving_views(photo, size, 3 * STEPS + 1, rng)
    times_us = np.arange(len(views)) * STEP_US
    shrink = int(rng.choice([1, 2, 4]))
    grid = Size(max(1, size.width // shrink), max(1, size.height // shrink))
    lightness = [resize(cv2.cvtColor(v, cv2.COLOR_RGB2Lab)[..., 0] / 255, grid) for v in views]
    events = ratio_events(np.stack(lightness), times_us, np.exp(rng.uniform(*np.log(THRESHOLDS))))
    frames = [Frame(int(time_us), view) for time_us, view in zip(times_us, views, strict=True)]
    before, first, last, after = frames[::STEPS]
    return Clip(Gap(first, last, events, grid, before, after), frames[STEPS + 1 : 2 * STEPS])
