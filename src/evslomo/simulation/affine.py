"""EFI-Net's training data (section 3.1.3): a still under affine motion, with ratio events.

Equation 1 compares each image only with the one before, so a change that is spread over many
images fires nothing. Steps and thresholds are therefore chosen so that what moves does fire.
"""

import cv2
import numpy as np

from evslomo.core import Clip, Events, Frame, Gap, Size
from evslomo.imaging.images import resize
from evslomo.simulation.clips import GAP_US, Shape
from evslomo.simulation.sensor import log_uniform

DARK = 0.04
"""The constant c of equation 1, on lightness from 0 to 1."""
THRESHOLDS = (1.005, 1.3)
"""The range of the ratio tau of equation 1. The lowest is under one grey level in the mid-tones."""
FIRING_SHARES = (0.1, 0.4)
"""Within its range, tau is drawn so that this share of the pixels fires in each step."""
IMAGES_PER_GAP = (4, 16)
STEPS_PX = (0.5, 1.5)
"""How far the view moves between two images, in pixels of the event grid."""


def ratio_events(lightness: np.ndarray, times_us: np.ndarray, threshold: float) -> Events:
    """Equation 1 on (T, H, W) images: at most one event per pixel, midway between two images."""
    ratio = _ratios(lightness)
    step, y, x = np.nonzero((ratio > threshold) | (ratio < 1 / threshold))
    middles_us = (times_us[1:] + times_us[:-1]) // 2
    return Events.from_arrays(x, y, middles_us[step], ratio[step, y, x] > 1)


def _ratios(lightness: np.ndarray) -> np.ndarray:
    return (lightness[1:] + DARK) / (lightness[:-1] + DARK)


def moving_views(
    photo: np.ndarray, size: Size, count: int, step_px: float, rng: np.random.Generator
) -> np.ndarray:
    """`count` views of `photo`, each shifted by about `step_px`, and a little zoomed and turned."""
    heading = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, 0.25, count))
    speed_px = step_px * np.exp(np.cumsum(rng.normal(0, 0.1, count)).clip(-0.5, 0.5))
    shifts = np.cumsum(speed_px * [np.cos(heading), np.sin(heading)], axis=1)
    # Zoom and turn move the view's edge about half as far as the shift does.
    rates = step_px / max(size) * (rng.normal(size=(2, 1)) + rng.normal(0, 0.2, (2, count)))
    poses = np.vstack([shifts, np.cumsum(rates, axis=1)]).T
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


def affine_clip(photo: np.ndarray, shape: Shape, rng: np.random.Generator) -> Clip:
    """A clip of an 8-bit RGB `photo`, with events at 1, 1/2 or 1/4 of the frames' size."""
    shrink, steps = int(rng.choice([1, 2, 4])), round(log_uniform(rng, *IMAGES_PER_GAP))
    size, grid = Size(shape.side, shape.side), Size(shape.side // shrink, shape.side // shrink)
    outer = steps * shape.context  # images before the first key frame, and after the last
    ticks = np.arange(-outer, steps + outer + 1)
    views = moving_views(photo, size, len(ticks), shrink * log_uniform(rng, *STEPS_PX), rng)
    times_us = ticks * GAP_US // steps

    lightness = np.stack([resize(_lightness(view), grid) for view in views])
    changes = np.abs(np.log(_ratios(lightness)))
    threshold = np.exp(np.quantile(changes, 1 - log_uniform(rng, *FIRING_SHARES)))
    events = ratio_events(lightness, times_us, float(np.clip(threshold, *THRESHOLDS)))

    images = views if shape.colour else [cv2.cvtColor(view, cv2.COLOR_RGB2GRAY) for view in views]
    frames = [Frame(int(time_us), image) for time_us, image in zip(times_us, images, strict=True)]
    before, after = (frames[0], frames[-1]) if shape.context else (None, None)
    inside = np.sort(rng.choice(np.arange(1, steps), shape.truths, replace=shape.truths >= steps))
    gap = Gap(frames[outer], frames[outer + steps], events, grid, before, after)
    return Clip(gap, [frames[outer + n] for n in inside])


def _lightness(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)[..., 0] / 100
