"""Simulated recordings of many gaps, each with one point whose true path is known.

Time counts in gaps, as in `evslomo.simulation.scenes`.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from evslomo import Events, Recording
from evslomo.core import Size
from evslomo.imaging.images import blur
from evslomo.simulation.recordings import filmed, sensed
from evslomo.simulation.scenes import TEXELS, Layer, Scene
from evslomo.simulation.sensor import Sensor, log_uniform
from evslomo.simulation.textures import surface

SIZE, GAP_US, SAMPLES = Size(200, 150), 40_000, 100  # true places a gap
MIDDLE = np.divide(SIZE, 2)
_RIGID = np.zeros((*SIZE.shape, 2), np.float32)


class Staged(NamedTuple):
    """The point is at `offset` from the middle of the layer with the index `layer`."""

    layers: list[Layer]
    gaps: int
    steps: int  # at which the sensor looks, in a gap
    offset: tuple[float, float] = (0, 0)
    layer: int = 1


class Truth(NamedTuple):
    """`places` at `times_us`, and how much of the point is hidden there, from 0 to 1."""

    recording: Recording
    times_us: np.ndarray
    places: np.ndarray
    hidden: np.ndarray


def _layer(texture: np.ndarray, path: Callable[[float], tuple]) -> Layer:
    return Layer(texture, lambda time: np.array([*path(time), 0, 0, 0])[:5], _RIGID)


def _wall(rng: np.random.Generator, shake_px: float = 0) -> Layer:
    texture = cv2.cvtColor(surface([], Size(520, 520), rng), cv2.COLOR_RGB2RGBA)
    rates = rng.uniform(0.5, 3, 2)
    return _layer(texture, lambda time: MIDDLE + shake_px * np.sin(rates * time))


def _disc(rng: np.random.Generator, radius_px: float, wall: Layer, marked: bool) -> np.ndarray:
    """Painted to stand out from the wall: plain and shaded, or with spots."""
    radius = TEXELS * radius_px
    y, x = np.mgrid[-int(radius) - 3 : int(radius) + 4, -int(radius) - 3 : int(radius) + 4]
    level = rng.uniform(30, 60) if np.median(wall.grey[..., 0]) > 110 else rng.uniform(200, 240)
    shade = 1 - 0.3 * np.hypot(x + radius / 3, y + radius / 3) / radius
    paint = (shade[..., None] * level * rng.uniform(0.6, 1.3, 3)).clip(0, 255).astype(np.uint8)
    for _ in range(marked * int(2 + radius_px**2 / 40)):
        spot = rng.integers(len(x), size=2).tolist()
        cv2.circle(paint, spot, int(rng.integers(4, 10)), rng.uniform(0, 255, 3).tolist(), -1)
    opacity = (radius - np.hypot(x, y)).clip(0, 2) * 127.5
    return np.dstack([blur(paint, 0.8), opacity.astype(np.uint8)])


def _bouncing(rng: np.random.Generator, speed_px: float, spin: float = 0) -> Callable:
    bearing, room = rng.uniform(0.3, 1.2), np.subtract(SIZE, 50)
    start, velocity = rng.uniform(0, room), speed_px * np.array([np.cos(bearing), np.sin(bearing)])
    return lambda t: (*25 + room - np.abs((start + velocity * t) % (2 * room) - room), spin * t)


def flight(rng: np.random.Generator) -> Staged:
    """A ball that bounces about at 30 to 150 px a gap, before a still or shaking camera."""
    wall, speed_px = _wall(rng, rng.choice([0, 5])), log_uniform(rng, 30, 150)
    marked = rng.random() < 0.5
    path = _bouncing(rng, speed_px, marked * rng.normal(0, 0.7))
    return Staged(
        [wall, _layer(_disc(rng, rng.uniform(6, 15), wall, marked), path)], 8, int(speed_px)
    )


def long(rng: np.random.Generator) -> Staged:
    """A slow ball that turns, for 100 gaps: any drift shows."""
    wall = _wall(rng)
    path = _bouncing(rng, rng.uniform(2, 10), rng.normal(0, 0.05))
    return Staged([wall, _layer(_disc(rng, rng.uniform(7, 18), wall, True), path)], 100, 10)


def rotor(rng: np.random.Generator) -> Staged:
    """A spotted wheel that turns by 30 to 150 degrees a gap."""
    wall, spin = _wall(rng), np.radians(rng.uniform(30, 150))
    wheel = _layer(_disc(rng, 60, wall, True), lambda time: (*MIDDLE, spin * time))
    return Staged([wall, wheel], 8, int(50 * spin), (rng.uniform(25, 45), 0))


def vibration(rng: np.random.Generator, hz: float = 0, amplitude_px: float = 0) -> Staged:
    """A part that swings along a line, by default by 1 to 5 px at 30 to 400 Hz."""
    hz, amplitude_px = hz or log_uniform(rng, 30, 400), amplitude_px or rng.uniform(1, 5)
    wall, (bearing, phase), rate = _wall(rng), rng.uniform(0, 7, 2), 2e-6 * np.pi * hz * GAP_US
    swing = amplitude_px * np.array([np.cos(bearing), np.sin(bearing)])
    part = _layer(_disc(rng, 11, wall, True), lambda t: MIDDLE + swing * np.sin(rate * t + phase))
    return Staged([wall, part], 4, int(max(rate * max(amplitude_px, 3), 64)))


def hidden(rng: np.random.Generator) -> Staged:
    """A ball that passes behind something, for a quarter of a gap or for several."""
    wall, speed_px = _wall(rng), log_uniform(rng, 6, 70)
    ball = _layer(_disc(rng, 9, wall, True), lambda t: (20 + speed_px * t, 70 + speed_px * t / 20))
    cover = cv2.cvtColor(
        surface([], Size(2 * int(rng.uniform(20, 45)), 200), rng), cv2.COLOR_RGB2RGBA
    )
    layers = [wall, ball, _layer(cover, lambda _: MIDDLE)]
    return Staged(layers, int(200 / speed_px) + 2, int(speed_px) + 4)


def covered(rng: np.random.Generator) -> Staged:
    """A still mark, before which something passes."""
    wall, speed_px = _wall(rng), log_uniform(rng, 6, 70)
    mark = _layer(_disc(rng, 8, wall, True), lambda _: MIDDLE)
    passer = _layer(_disc(rng, 25, wall, True), lambda time: (20 + speed_px * time, 70))
    return Staged([wall, mark, passer], int(180 / speed_px) + 1, int(speed_px) + 4)


def large(rng: np.random.Generator) -> Staged:
    """The middle of a plain ball that is larger than the tracker's patch."""
    wall, speed_px = _wall(rng), log_uniform(rng, 10, 60)
    ball = _layer(_disc(rng, rng.uniform(18, 26), wall, False), _bouncing(rng, speed_px))
    return Staged([wall, ball], 8, int(speed_px) + 4)


def receding(rng: np.random.Generator) -> Staged:
    """A point near the rim of a ball that shrinks to half its size."""
    wall, path = _wall(rng), _bouncing(rng, rng.uniform(4, 20))
    ball = _layer(_disc(rng, 20, wall, True), lambda time: (*path(time), -time / 35))
    return Staged([wall, ball], 24, 24, (14, 0))


KINDS = {
    kind.__name__: kind
    for kind in (flight, long, rotor, vibration, hidden, covered, large, receding)
}


def recorded(
    staged: Staged, rng: np.random.Generator, exposure_us: int = 0, **pixels: float
) -> Truth:
    """Noisy key frames at 25 fps, and the events of a good sensor; `pixels` changes its fields."""
    scene, keys_us = Scene(SIZE, staged.layers), GAP_US * np.arange(staged.gaps + 1)
    looks = 1 + exposure_us * staged.steps // GAP_US
    images = [scene.expose(t / GAP_US, exposure_us / GAP_US, looks) for t in keys_us]
    images = np.rint(images + rng.normal(0, 1.5, np.shape(images))).clip(0, 255).astype(np.uint8)
    moments_us = np.arange(-GAP_US / 4, keys_us[-1] + GAP_US / 4, GAP_US / staged.steps)
    lights = filmed(lambda time_us: scene.draw(time_us / GAP_US, colour=False), SIZE, moments_us)
    events = Events.concatenate(sensed(lights, replace(Sensor.sensitive(rng), **pixels)))
    recording = Recording.from_arrays(images, keys_us, events, exposures_us=exposure_us)

    times = np.arange(staged.gaps * SAMPLES + 1) / SAMPLES
    x, y, turn, zoom = np.array([staged.layers[staged.layer].path(time)[:4] for time in times]).T
    places = x + 1j * y + np.exp(zoom + 1j * turn) * complex(*staged.offset)
    places = np.column_stack([places.real, places.imag])
    hidden = 1.0 * (np.abs(places + 0.5 - MIDDLE) > MIDDLE).any(1)
    for layer in staged.layers[staged.layer + 1 :]:
        middle = (np.array(layer.texture.shape[1::-1]) - 1) / 2
        texels = middle + TEXELS * (places - [layer.path(time)[:2] for time in times])
        opacity = cv2.remap(layer.texture[..., 3], np.float32([texels]), None, cv2.INTER_LINEAR)
        hidden = np.maximum(hidden, opacity[0] / 255)
    times_us = np.rint(times * GAP_US).astype(int)
    return Truth(replace(recording, aligned=True), times_us, places, hidden)
