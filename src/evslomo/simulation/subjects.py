"""Training clips of what people film in slow motion: things that fly, spin, vibrate and spray.

Time counts in gaps, as in `scenes`. Every layer is rigid, so each point's path is known exactly.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from evslomo.core import Clip, Frame, Size
from evslomo.imaging.images import LUMA, as_rgb8, blur
from evslomo.simulation.clips import GAP_US, Shape, random_sensor, record
from evslomo.simulation.scenes import TEXELS, Layer, Path, Scene, random_path
from evslomo.simulation.sensor import Sensor, log_uniform
from evslomo.simulation.textures import clouds, outline, surface

_TIMES = np.linspace(-1.25, 2.25, 2689)  # at which paths are worked out: 768 a gap
_FASTEST_PX = 300  # a gap
_STEP_PX = 1.3  # that anything moves between two looks of the sensor
_MOST_CYCLES = 40  # a gap, which is 1 kHz

Actor = tuple[np.ndarray, np.ndarray]
"""An RGBA texture, and its centre's x, y and turn at `_TIMES`."""


class _Paints(NamedTuple):
    """What subjects are made of, and the brightness of the background that they stand out from."""

    photos: Sequence[np.ndarray]
    behind: float


@dataclass(frozen=True, eq=False)
class SubjectClip(Clip):
    """A clip with the scene that it shows. Its events are `latency` late, as a share of the gap."""

    scene: Scene | None = None
    latency: float = 0.0


def subject_clip(
    photos: Sequence[np.ndarray], shape: Shape, rng: np.random.Generator
) -> SubjectClip:
    """Fast subjects before a still or hand-held camera."""
    size = Size(shape.side, shape.side)
    kinds = rng.choice(4, rng.choice([1, 2, 3], p=[0.55, 0.3, 0.15]), p=[0.34, 0.17, 0.33, 0.16])
    makers = [_flier, _rotor, _vibrator, _spray]
    rigid = np.zeros((*size.shape, 2), np.float32)
    background = _background(photos, rigid, rng)
    paints = _Paints(photos, background.glow * float(np.median(background.grey[::8, ::8, 0])))
    actors = [actor for kind in kinds for actor in makers[kind](paints, size, rng)]
    if rng.random() < 0.15:
        actors += _obstacle(paints, size, rng)
    glow = log_uniform(rng, 1.2, 3) if rng.random() < 0.1 else 1
    layers = [Layer(texture, _path(poses), rigid, glow) for texture, poses in actors]
    scene = Scene(size, [background, *layers])

    fastest_px = max(_top_speed(*actor) for actor in actors)
    steps = int(np.clip(fastest_px / _STEP_PX, 32, 320))
    exposure = log_uniform(rng, 0.02, 0.3) * (rng.random() < 0.25)
    looks = int(np.clip(exposure * fastest_px / 1.5 + 1, 1, 24))
    expose = partial(scene.expose, exposure=exposure, looks=looks, colour=shape.colour)
    moments = np.sort(rng.uniform(0.02, 0.98, shape.truths))
    sensor = _sensor(rng)
    clip = record(expose, partial(scene.draw, colour=False), steps, moments, shape, sensor, rng)
    colourless = shape.colour and rng.random() < 0.25  # as most DAVIS cameras are

    def finished(frame: Frame) -> Frame:
        image = frame.image
        if colourless:
            image = as_rgb8(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))
        return Frame(frame.time_us, image, round(exposure * GAP_US))

    gap, truths = clip.gap.map_frames(finished), [finished(truth) for truth in clip.truths]
    return SubjectClip(gap, truths, scene=scene, latency=(sensor.delay_us + sensor.lag_us) / GAP_US)


def _sensor(rng: np.random.Generator) -> Sensor:
    """Fast subjects are mostly filmed in good light, where pixels are quick."""
    if rng.random() < 0.22:
        return random_sensor(rng)
    delay_us = round(log_uniform(rng, 50, 1000)) * (rng.random() < 0.4)
    return replace(Sensor.sensitive(rng), lag_us=log_uniform(rng, 20, 350), delay_us=delay_us)


def _background(photos: Sequence[np.ndarray], rigid: np.ndarray, rng: np.random.Generator) -> Layer:
    size = Size.of(rigid)
    side = TEXELS * (max(size) + 60)
    texture = cv2.cvtColor(surface(photos, Size(side, side), rng), cv2.COLOR_RGB2RGBA)
    speed_px = log_uniform(rng, 1.5, 30) * (rng.random() < 0.42)
    speeds = [speed_px, speed_px, speed_px * 1e-3, speed_px * 3e-4, 0]
    path = random_path([size.width / 2, size.height / 2, rng.normal(0, 0.1)], speeds, rng)
    return Layer(texture, path, rigid, rng.choice([1, rng.uniform(0.4, 1)]))


def _path(poses: np.ndarray) -> Path:
    poses = np.pad(poses, ((0, 0), (0, 2)))
    start, step = _TIMES[0], _TIMES[1] - _TIMES[0]

    def at(time: float) -> np.ndarray:
        n, share = divmod(min(max((time - start) / step, 0), len(poses) - 2), 1)
        return poses[int(n)] * (1 - share) + poses[int(n) + 1] * share

    return at


def _top_speed(texture: np.ndarray, poses: np.ndarray) -> float:
    """Pixels a gap, of the fastest point; at least enough to resolve the path's swings."""
    x, y, turn = np.diff(poses[(_TIMES >= 0) & (_TIMES <= 1)], axis=0).T / (_TIMES[1] - _TIMES[0])
    reversals = max(np.count_nonzero(np.diff(np.sign(rate))) for rate in (x, y, turn))
    speed = np.hypot(x, y) + np.abs(turn) * len(texture) / TEXELS / 2
    return max(float(speed.max()), 4 * _STEP_PX * reversals)


def _flight(size: Size, speed_px: float, spin: float, rng: np.random.Generator) -> np.ndarray:
    """Poses along a line, an arc or a parabola, with kicks, and perhaps off the view's edges."""
    bearing = rng.uniform(0, 2 * np.pi) + _TIMES * rng.normal(0, 1.5) * (rng.random() < 0.35)
    for _ in range(rng.poisson(0.6)):
        bearing = bearing + rng.uniform(-np.pi, np.pi) * (rng.uniform(-0.5, 1.5) < _TIMES)
    pull = rng.normal(0, 0.35, 2) * (rng.random() < 0.5)
    velocity = np.column_stack([np.cos(bearing), np.sin(bearing)]) + pull * (_TIMES[:, None] - 0.5)
    places = np.cumsum(velocity, 0) * speed_px * (_TIMES[1] - _TIMES[0])
    in_view_at = np.searchsorted(_TIMES, rng.choice([0, 0.5, 0.5, 1]))
    places += rng.uniform(0.1, 0.9, 2) * size - places[in_view_at]
    if rng.random() < 0.35:
        low, room = 0.08 * np.array(size), 0.84 * np.array(size)
        places = low + room - np.abs((places - low) % (2 * room) - room)
    return np.column_stack([places, rng.uniform(0, 2 * np.pi) + spin * _TIMES])


def _flier(paints: _Paints, size: Size, rng: np.random.Generator) -> list[Actor]:
    across_px = log_uniform(rng, 7, 64)
    speed_px = log_uniform(rng, 40, _FASTEST_PX) if rng.random() < 0.75 else log_uniform(rng, 3, 40)
    spin = rng.normal(0, 1.5) * (rng.random() < 0.45)
    shape = _ellipse if rng.random() < 0.4 else outline
    texture = _texture(paints, shape(int(TEXELS * across_px) + 6, rng), rng)
    return [(texture, _flight(size, speed_px, spin, rng))]


def _rotor(paints: _Paints, size: Size, rng: np.random.Generator) -> list[Actor]:
    across_px = log_uniform(rng, 40, 220)
    spin = rng.choice([-1, 1]) * min(log_uniform(rng, 0.6, 5), 2 * _FASTEST_PX / across_px)
    shape = _petals if rng.random() < 0.55 else outline
    texture = _texture(paints, shape(int(TEXELS * across_px), rng), rng)
    drift_px = log_uniform(rng, 2, 40) * (rng.random() < 0.3)
    return [(texture, _flight(size, drift_px, spin, rng))]


def _vibrator(paints: _Paints, size: Size, rng: np.random.Generator) -> list[Actor]:
    """A part that shakes or rocks, at one frequency and a little of a second."""
    across_px, cycles = (
        log_uniform(rng, 12, 200),
        log_uniform(rng, 1.2, rng.choice([15, _MOST_CYCLES])),
    )
    swing_px = min(log_uniform(rng, 1, 8), 2 * _FASTEST_PX / (2 * np.pi * cycles))
    axes = rng.normal(0, 1, (2, 3)) * [1, 1, 2 * (rng.random() < 0.3)]
    axes *= swing_px / np.linalg.norm(axes[0]) * np.array([1, 1, 2 / across_px])
    axes[1] *= rng.uniform(0, 0.4) * (rng.random() < 0.4)
    rates = 2 * np.pi * cycles * np.array([1, rng.choice([1, rng.uniform(0.2, 2)])])
    swings = np.sin(_TIMES[:, None] * rates + rng.uniform(0, 2 * np.pi, 2))
    shape = [outline, _ellipse, _petals][rng.integers(3)]
    poses = _flight(size, log_uniform(rng, 1, 15) * (rng.random() < 0.2), 0, rng) + swings @ axes
    actors = [(_texture(paints, shape(int(TEXELS * across_px), rng), rng), poses)]
    for _ in range(rng.poisson(0.8)):  # Parts of other paints are fixed to it.
        part = (_ellipse if rng.random() < 0.6 else outline)(
            int(TEXELS * log_uniform(rng, 8, 60)), rng
        )
        arm = complex(*rng.normal(0, across_px / 5, 2)) * np.exp(1j * poses[:, 2])
        actors.append(
            (
                _texture(paints, part, rng),
                poses + np.column_stack([arm.real, arm.imag, 0 * arm.real]),
            )
        )
    return actors


def _spray(paints: _Paints, size: Size, rng: np.random.Generator) -> list[Actor]:
    """Many small things that look alike."""
    across_px, speed_px = log_uniform(rng, 3.5, 12), log_uniform(rng, 20, 160)
    look = _texture(paints, (_ellipse if rng.random() < 0.7 else outline)(32, rng), rng)
    actors = []
    for _ in range(int(log_uniform(rng, 4, 26))):
        side = int(TEXELS * across_px * log_uniform(rng, 0.7, 1.5)) + 2
        texture = cv2.resize(look, (side, side), interpolation=cv2.INTER_AREA)
        actors.append((texture, _flight(size, speed_px * log_uniform(rng, 0.5, 1.4), 0, rng)))
    return actors


def _obstacle(paints: _Paints, size: Size, rng: np.random.Generator) -> list[Actor]:
    """Something still, in front of the subjects."""
    texture = _texture(paints, outline(int(TEXELS * rng.uniform(25, 110)), rng), rng)
    return [(texture, _flight(size, 0, 0, rng))]


def _ellipse(side: int, rng: np.random.Generator) -> np.ndarray:
    """The opacity of a disc or an oval."""
    y, x = np.indices((side, side), np.float32) - (side - 1) / 2
    squeeze = rng.choice([1, 1, log_uniform(rng, 1, 3 + side / 15)])
    inside = side / 2 - 2.5 - np.hypot(x, y * squeeze)
    return ((inside / rng.uniform(1, 3) / np.sqrt(squeeze) + 0.5).clip(0, 1) * 255).astype(np.uint8)


def _petals(side: int, rng: np.random.Generator) -> np.ndarray:
    """The opacity of a propeller, a gear or a cam: two to nine lobes on a hub."""
    count, radius = int(log_uniform(rng, 2, 10)), side / 2 - 3
    bearings = np.linspace(0, 2 * np.pi, 360, endpoint=False)
    lobes = (np.cos(count * bearings) - rng.uniform(-0.3, 0.9)) * log_uniform(rng, 2, 30)
    reach = np.interp(lobes, [-1, 1], [log_uniform(rng, 0.08, 0.8), 1])
    bearings += rng.normal(0, 0.4) * (rng.random() < 0.5) * reach
    corners = side / 2 + radius * reach * np.stack([np.cos(bearings), np.sin(bearings)])
    alpha = np.zeros((side, side), np.uint8)
    cv2.fillPoly(alpha, [(16 * corners.T).astype(np.int32)], [255], cv2.LINE_AA, shift=4)
    return blur(alpha, rng.uniform(0.5, 1.2))


def _texture(paints: _Paints, alpha: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """RGBA: a piece of a photograph, or paint that may be shaded, mottled and marked."""
    size = Size.of(alpha)
    if rng.random() < 0.25:
        return np.dstack([surface(paints.photos, size, rng, log_uniform(rng, 0.3, 1)), alpha])
    greys = rng.uniform(10, 255, (rng.choice([1, 3, 5]), 1))
    choices = greys + rng.uniform(0, 1.2) * (rng.uniform(0, 255, (len(greys), 3)) - greys)
    paint = max(
        choices.clip(0, 255), key=lambda rgb: abs(np.log((rgb @ LUMA + 25) / (paints.behind + 25)))
    )
    shading = rng.uniform(0, 0.25) * clouds(size, 2, 1, rng) * (rng.random() < 0.7)
    mottles = clouds(size, max(int(size.width / log_uniform(rng, 6, 40)), 2), 1, rng)
    shading += rng.uniform(0, 0.15) * mottles * (rng.random() < 0.5)
    colours = (paint * np.exp(shading)[..., None]).clip(0, 255).astype(np.uint8)
    for _ in range(rng.poisson(size.width / 60)):
        place, radius = rng.integers(size.width, size=2).tolist(), int(log_uniform(rng, 3, 24))
        cv2.circle(colours, place, radius, rng.uniform(0, 255, 3).tolist(), -1, cv2.LINE_AA)
    return np.dstack([blur(colours, 0.7), alpha])
