"""Small scenes with known content, and ideal events to which tests add defects."""

import cv2
import numpy as np

from evslomo.core import Events, Frame, Recording
from evslomo.simulation.sensor import Sensor

SHAPE, GAP_US, KEYS = (64, 96), 40_000, 5
END_US = (KEYS - 1) * GAP_US


def texture(seed, shape=SHAPE):
    """Blotches of all sizes, from 30 to 200."""
    rng = np.random.default_rng(seed)
    image = sum(s * cv2.GaussianBlur(rng.normal(size=shape), (0, 0), s) for s in (1.5, 4, 10))
    return cv2.normalize(image, None, 30, 200, cv2.NORM_MINMAX)


def disc(x, y, radius):
    rows, columns = np.indices(SHAPE)
    return np.clip(radius + 0.5 - np.hypot(columns - x, rows - y), 0, 1)


def still(seed=0):
    image = texture(seed)
    return lambda time_us: image


def pan(px_per_gap=3, seed=0):
    wide = texture(seed, (SHAPE[0], SHAPE[1] + px_per_gap * KEYS))
    return lambda time_us: cv2.warpAffine(
        wide, np.float32([[1, 0, -px_per_gap * time_us / GAP_US], [0, 1, 0]]), SHAPE[::-1]
    )


def ball(x_at, behind=None, colour=250, radius=8):
    """A ball whose x is a function of time in gaps."""
    behind = behind or still()

    def scene(time_us):
        cover, back = disc(x_at(time_us / GAP_US), 40, radius), behind(time_us)
        cover = cover[..., None] if back.ndim == 3 else cover
        return back * (1 - cover) + cover * np.array(colour)

    return scene


def spliced(before, after, at_us):
    return lambda time_us: (before if time_us < at_us else after)(time_us)


def lit(scene, light):
    return lambda time_us: np.minimum(scene(time_us) * light(time_us), 255)


def mains(time_us):
    return 1 + 0.3 * np.sin(2 * np.pi * time_us / 10_000)


def red_ball_over_green():
    lawn = np.full((*SHAPE, 3), [30.0, 170, 40])
    return ball(lambda t: 14 + 16 * t + 7 * np.sin(np.pi * t), lambda _: lawn, [210, 30, 30], 10)


def through_mosaic(scene):
    rows, columns = np.indices(SHAPE)
    return lambda time_us: scene(time_us)[rows, columns, rows % 2 + columns % 2]


def watch(scene, **sensor):
    frames = (Frame(t, scene(t).astype(np.float32)) for t in range(0, END_US + 1, 1000))
    return Events.concatenate(Sensor(**{"noise_hz": 0, **sensor}).watch(frames))


def with_hot_pixels(events, places, end_us=END_US):
    t = np.arange(0, end_us, 2000)
    hot = [Events.from_arrays(t * 0 + x, t * 0 + y, t, t >= 0) for x, y in places]
    return Events.concatenate([events, *hot]).sorted()


def picture(scene, time_us):
    return np.rint(scene(time_us)).clip(0, 255).astype(np.uint8)


def record(scene, events=None):
    """Key frames of a scene, with its own events unless others are given."""
    times_us = range(0, END_US + 1, GAP_US)
    images = [picture(scene, time_us) for time_us in times_us]
    return Recording.from_arrays(images, times_us, watch(scene) if events is None else events)


def paused(recording, pause_us, at_us=100_000):
    def later(times_us):
        return times_us + pause_us * (times_us > at_us)

    events = Events.concatenate(recording.events)
    events = Events(events.x, events.y, later(events.t), events.p)
    images = [frame.image for frame in recording.frames]
    return Recording.from_arrays(images, later(recording.frames.times_us), events)
