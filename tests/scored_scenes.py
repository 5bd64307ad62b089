"""Recordings with frames to spare, for scoring."""

from functools import cache

import numpy as np
from imperfect import ball, picture, texture

from evslomo.core import Events, Frame, Recording
from evslomo.simulation.sensor import Sensor

STEP_US = 10_000


@cache
def swinging_ball(count=9):
    """A red ball that swings to and fro once in 8 frames, which frames alone cannot follow."""
    wall = np.dstack([texture(1) / 2] * 3)
    scene = ball(lambda t: 45 + 14 * np.sin(np.pi * t + 0.4), lambda _: wall, [250, 160, 120])
    times_us = range(0, count * STEP_US, STEP_US)
    fine = (Frame(t, picture(scene, t)) for t in range(0, times_us[-1] + 1, STEP_US // 4))
    events = Events.concatenate(Sensor(noise_hz=0).watch(fine))
    return Recording.from_arrays(
        [picture(scene, t) for t in times_us], times_us, events, name="ball"
    )


def levels(values, name="levels", step_us=STEP_US):
    """Plain grey frames, whose cross-fades can be worked out by hand."""
    images = [np.full((16, 16), value, np.uint8) for value in values]
    none = Events.concatenate([])
    return Recording.from_arrays(images, step_us * np.arange(len(images)), none, name=name)
