"""Two cameras with a known rig, which watch scenes that are functions of place and time."""

from dataclasses import replace

import cv2
import numpy as np
from imperfect import texture

from evslomo.core import Events, EventStream, Frame, Recording, Size
from evslomo.rig import Geometry
from evslomo.simulation.sensor import Sensor

FRAME, GRID, GAP_US = Size(120, 90), Size(96, 72), 33_333


def sliding(path, seed=0):
    """A texture whose shift in frame pixels is `path(seconds)`."""
    image = texture(seed, (300, 300)).astype(np.float32)

    def scene(x, y, time_us):
        dx, dy = path(time_us / 1e6)
        x, y = (x + 90 + dx).astype(np.float32), (y + 100 + dy).astype(np.float32)
        return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)

    return scene


def shaky(seed=0):
    """A hand-held view that never repeats itself."""
    speeds, phases = np.random.default_rng(seed).uniform([[4], [0]], [[30], [6]], (2, 8))

    def path(seconds):
        waves = [
            80 / w * np.sin(w * seconds + phase) for w, phase in zip(speeds, phases, strict=True)
        ]
        return sum(waves[:4]), sum(waves[4:])

    return sliding(path, seed)


def still(seed=0):
    return sliding(lambda seconds: (0, 0), seed)


def subject(path, radius=6, behind=None):
    """A dark disc at `path(gaps)` before a still background."""
    behind = behind or still()

    def scene(x, y, time_us):
        u, v = path(time_us / GAP_US)
        cover = np.clip(radius + 0.5 - np.hypot(x - u, y - v), 0, 1)
        return ((1 - cover) * behind(x, y, time_us) + cover * 15).astype(np.float32)

    return scene


def mounting(degrees=0.0, mirrored=False, zoom=1.0, shift=(0, 0)):
    """The matrix from event to frame pixels; at zoom 1 both cameras see the same width."""
    turn = cv2.getRotationMatrix2D((47.5, 35.5), -degrees, 1.25 * zoom)
    turn[:, 2] += np.add(shift, (12, 9))
    mirror = [[-1, 0, 95], [0, 1, 0], [0, 0, 1]] if mirrored else np.eye(3)
    return np.vstack([turn, [0, 0, 1]]) @ mirror


def pixels(size):
    return np.dstack(np.meshgrid(*(np.arange(n, dtype=float) for n in size)))


def film(
    scene,
    matrix=None,
    keys=9,
    late_us=0,
    drift_ppm=0,
    readout_us=0,
    bend=None,
    spare=2,
    steps=6,
    **sensor,
):
    """The event camera runs for `spare` gaps before and after; `bend` moves its view's points.

    Its light is drawn `steps` times a gap.
    """
    times_us = np.arange(keys) * GAP_US
    x, y = pixels(FRAME).transpose(2, 0, 1)
    rows_us = readout_us * ((y + 0.5) / FRAME.height - 0.5)
    images = [np.rint(scene(x, y, time + rows_us)).astype(np.uint8) for time in times_us]

    spots = cv2.perspectiveTransform(pixels(GRID), mounting() if matrix is None else matrix)
    x, y = (bend(spots) if bend else spots).transpose(2, 0, 1)
    lit_us = np.arange(-steps * spare, steps * (keys - 1 + spare) + 1) * GAP_US // steps
    views = (Frame(int(time), scene(x, y, time)) for time in lit_us)
    events = Events.concatenate(replace(Sensor(on=0.08, off=0.08), **sensor).watch(views))
    events = replace(
        events, t=events.t + late_us + np.rint(events.t * drift_ppm * 1e-6).astype(int)
    )
    return Recording.from_arrays(images, times_us, events, event_size=GRID, name="take")


def with_events(recording, change):
    events = change(Events.concatenate(recording.events))
    return replace(recording, events=EventStream.from_events(events, recording.events.size))


def worst_px(geometry, matrix):
    """The largest error over the middle of the event camera's view, in frame pixels."""
    points = pixels(GRID)[10:-10, 10:-10]
    apart = geometry.project(points) - cv2.perspectiveTransform(points, matrix)
    return np.linalg.norm(apart, axis=-1).max()


def geometry_of(matrix):
    return Geometry(GRID, FRAME, matrix)
