"""Layered scenes that can be drawn at any time, with their true motion.

Time counts in gaps: neighbouring key frames are 1 apart.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from evslomo.core import Size
from evslomo.core.compiled import compiled
from evslomo.imaging.flow import backward_warp, pixel_grid
from evslomo.simulation.sensor import log_uniform
from evslomo.simulation.textures import clouds, outline, surface

TEXELS = 2  # per pixel, so that sharpness hardly depends on where samples fall

Path = Callable[[float], np.ndarray]
"""Time to pose: the centre's x and y in pixels, turn in radians, log zoom, and amount of bend."""


def pose_matrix(pose: np.ndarray, texture: Size, texels: float) -> np.ndarray:
    """The 2x3 map from a picture's pixels to those of a texture at this pose."""
    x, y, turn, zoom = pose[:4].tolist()
    cos, sin = math.exp(-zoom) * texels * math.cos(turn), math.exp(-zoom) * texels * math.sin(turn)
    u, v = (texture.width - 1) / 2, (texture.height - 1) / 2
    return np.array([[cos, sin, u - cos * x - sin * y], [-sin, cos, v + sin * x - cos * y]])


@dataclass(frozen=True, eq=False)
class Layer:
    """An RGBA uint8 texture on a path. `bend` (H, W, 2) shifts where it is sampled, in pixels.

    `glow` multiplies its brightness, which may then be beyond a frame camera's white.
    """

    texture: np.ndarray
    path: Path
    bend: np.ndarray
    glow: float = 1

    @cached_property
    def grey(self) -> np.ndarray:
        return np.dstack([cv2.cvtColor(self.texture, cv2.COLOR_RGBA2GRAY), self.texture[..., 3]])

    def paint(self, canvas: np.ndarray, time: float, mirrored: bool) -> None:
        pose = self.path(time)
        matrix = pose_matrix(pose, Size.of(self.texture), TEXELS).astype(np.float32)
        texture = self.texture if canvas.shape[2] == 3 else self.grey
        amount, glow = np.float32(pose[4] * TEXELS), np.float32(self.glow)
        _paint(canvas, texture, matrix, self.bend, amount, glow, mirrored)

    def cover(self, time: float) -> np.ndarray:
        """Its opacity at each pixel, (H, W) from 0 to 1."""
        over_black, over_white = probes = np.zeros((2, *self.bend.shape[:2], 1), np.float32)
        over_white += 1
        for canvas in probes:
            self.paint(canvas, time, mirrored=False)
        return 1 - (over_white - over_black)[..., 0]

    def flow(self, time: float, to: float) -> np.ndarray:
        """Where the point of this layer that is under each pixel at `time` is at time `to`."""
        now, then = self.path(time), self.path(to)
        forward, back = (pose_matrix(pose, Size(1, 1), 1) for pose in (now, then))
        back = cv2.invertAffineTransform(back)
        pixels = pixel_grid(Size.of(self.bend))
        texels = cv2.transform(pixels, forward) + np.float32(now[4]) * self.bend
        flow = np.zeros_like(pixels)
        for _ in range(2 if now[4] or then[4] else 1):
            flow = (
                cv2.transform(texels - np.float32(then[4]) * backward_warp(self.bend, flow), back)
                - pixels
            )
        return flow


@dataclass(frozen=True, eq=False)
class Scene:
    """Layers from back to front. The first is mirrored at its edges, to fill any view."""

    size: Size
    layers: Sequence[Layer]

    def draw(self, time: float, colour: bool = True) -> np.ndarray:
        """(H, W, 3) or (H, W) float32, with white at 255."""
        canvas = np.zeros((*self.size.shape, 3 if colour else 1), np.float32)
        for n, layer in enumerate(self.layers):
            layer.paint(canvas, time, mirrored=n == 0)
        return canvas if colour else canvas[..., 0]

    def expose(self, time: float, exposure: float, looks: int, colour: bool = True) -> np.ndarray:
        """The mean of several looks over an exposure whose middle is at `time`."""
        offsets = ((np.arange(looks) + 0.5) / looks - 0.5) * exposure
        return np.mean([self.draw(time + offset, colour) for offset in offsets], axis=0)

    def flows(self, time: float, to: Sequence[float]) -> np.ndarray:
        """The true flow from `time` to each of the other times: (2 * len(to), H, W)."""
        result = [self.layers[0].flow(time, other) for other in to]
        for layer in self.layers[1:]:
            covered = (layer.cover(time) > 0.5).astype(np.uint8)
            for flow, other in zip(result, to, strict=True):
                cv2.copyTo(layer.flow(time, other), covered, flow)
        return np.concatenate([flow.transpose(2, 0, 1) for flow in result])


@compiled
def _paint(
    canvas: np.ndarray,
    texture: np.ndarray,
    matrix: np.ndarray,
    bend: np.ndarray,
    amount: np.float32,
    glow: np.float32,
    mirrored: bool,
) -> None:
    """Lay a texture, whose last channel is opacity, over the canvas by bilinear sampling."""
    right, bottom = np.float32(texture.shape[1] - 1.01), np.float32(texture.shape[0] - 1.01)
    channels, (ux, uy, u0, vx, vy, v0) = canvas.shape[2], matrix.ravel()
    left, top, width, height = 0, 0, canvas.shape[1], canvas.shape[0]
    if not mirrored and not amount:  # Only a circle around the texture's middle can be covered.
        du, dv, squared = right / 2 - u0, bottom / 2 - v0, ux * ux + uy * uy
        middle_x, middle_y = (ux * du + vx * dv) / squared, (uy * du + vy * dv) / squared
        reach = np.hypot(right, bottom) / 2 / np.sqrt(squared) + 1
        left, width = max(int(middle_x - reach), 0), min(int(middle_x + reach), width)
        top, height = max(int(middle_y - reach), 0), min(int(middle_y + reach), height)
    for y in range(top, height):
        for x in range(left, width):
            u = ux * x + uy * y + u0 + amount * bend[y, x, 0]
            v = vx * x + vy * y + v0 + amount * bend[y, x, 1]
            if not (0 <= u <= right and 0 <= v <= bottom):
                if not mirrored:
                    continue
                u, v = right - abs(u % (2 * right) - right), bottom - abs(v % (2 * bottom) - bottom)
            i, j = int(v), int(u)
            a, b = u - j, v - i
            alpha = 1.0
            for c in range(channels - mirrored, -1, -1):
                upper = (1 - a) * texture[i, j, c] + a * texture[i, j + 1, c]
                lower = (1 - a) * texture[i + 1, j, c] + a * texture[i + 1, j + 1, c]
                value = upper + b * (lower - upper)
                if c == channels:
                    alpha = value / 255
                else:
                    canvas[y, x, c] += alpha * (glow * value - canvas[y, x, c])


def wandering(stops: Sequence[np.ndarray], position: float) -> np.ndarray:
    """A value that moves evenly from each stop to the next, and from the last to the first."""
    n, share = divmod(float(position), 1)
    return (1 - share) * stops[int(n) % len(stops)] + share * stops[int(n + 1) % len(stops)]


def random_path(start: Sequence[float], speeds: Sequence[float], rng: np.random.Generator) -> Path:
    """A path through `start` at time 0.5 whose five pose values change at about `speeds` a gap.

    It is steady, gently curved or shaken as by a hand, and now and then bounces or vibrates.
    """
    roughness = rng.choice(
        [0, log_uniform(rng, 0.03, 0.3), log_uniform(rng, 0.2, 1.2)], p=[0.2, 0.4, 0.4]
    )
    scale = np.asarray(speeds)
    velocity = scale * rng.normal(0, 0.7, 5)
    rates = np.array([log_uniform(rng, low, 2.2 * low) for low in (1.2, 3, 7, 18)])
    waves = roughness * scale[:, None] * rng.normal(0, 1, (5, 4)) / rates**1.4
    phases = rng.uniform(0, 2 * np.pi, (5, 4))
    kick, kick_time = scale * rng.normal(0, 0.6, 5) * (rng.random() < 0.08), rng.random()
    tremor = log_uniform(rng, 0.01, 0.12) / np.sqrt(1 + scale[0] / 2) * (rng.random() < 0.3)
    jolts, jolt_rate = list(tremor * scale * rng.normal(0, 1, (64, 5))), rng.uniform(5, 16)

    def travelled(time: float) -> np.ndarray:
        shake = wandering(jolts, time * jolt_rate) + (waves * np.sin(rates * time + phases)).sum(1)
        return velocity * time + shake + kick * abs(time - kick_time)

    origin = np.append(start, [0] * (5 - len(start))) - travelled(0.5)
    return lambda time: origin + travelled(time)


def random_scene(photos: Sequence[np.ndarray], size: Size, rng: np.random.Generator) -> Scene:
    """A background, still or moving, behind objects from a few pixels to most of the view.

    In a rigid scene most objects stand still, and the nearer ones pass the camera faster.
    """
    view = max(size)
    camera_px = log_uniform(rng, 0.7, 32) * (rng.random() < 0.68)
    side = TEXELS * (view + 60)
    back = cv2.cvtColor(surface(photos, Size(side, side), rng), cv2.COLOR_RGB2RGBA)
    turn, zoom, bend = camera_px * np.array([0.3 / view, 0.3 / view, 0.2]) * rng.random(3) ** 2
    start = [size.width / 2, size.height / 2, rng.normal(0, 0.1)]
    camera = random_path(start, [camera_px, camera_px, turn, zoom, bend], rng)
    layers = [Layer(back, camera, clouds(size, int(rng.integers(2, 6)), 2, rng))]

    small = rng.choice([0.3, 1], p=[0.85, 0.15] if camera_px else [0.4, 0.6])
    rigid, nearness = camera_px and rng.random() < 0.3, 1.0
    for _ in range(rng.integers(3, 9) if small == 1 else rng.integers(6)):
        across = log_uniform(rng, 8, 48) if rng.random() < small else view * rng.uniform(0.25, 1)
        side = int(TEXELS * across)
        colours = surface(photos, Size(side, side), rng, log_uniform(rng, min(across / 80, 1), 1))
        if rng.random() < 0.35:
            contrast, middle = rng.choice([0.4, 2, 4]), rng.uniform(30, 230)
            colours = (middle + contrast * (colours - colours.mean())).clip(0, 255).astype(np.uint8)
        speed = log_uniform(rng, 1, 50) if rng.random() < 0.97 else log_uniform(rng, 50, 200)
        if camera_px and rng.random() < 0.5:
            speed = camera_px * log_uniform(rng, 0.1, 0.8)
        spin = min(speed / across, 0.6) * rng.random() ** 2 * 1.5
        speeds = [speed, speed, spin, spin / 3, 0.35 * min(speed, 12) * rng.random() ** 2]
        share = rng.choice([0, 1, 1, 1])
        if rigid and rng.random() < 0.9:
            nearness *= log_uniform(rng, 1, 1 + 1 / np.sqrt(1 + camera_px * nearness / 4))
            speeds, share = [0] * 5, nearness
        own = random_path([*rng.uniform(0, size), rng.uniform(0, 7)], speeds, rng)
        texture = np.dstack([colours, outline(side, rng)])
        bends = clouds(size, int(rng.integers(3, 10)), 2, rng)
        glow = log_uniform(rng, 1.2, 4) if rng.random() < 0.25 else 1
        layers.append(Layer(texture, _carried(own, camera, share), bends, glow))
    return Scene(size, layers)


def _carried(own: Path, camera: Path, share: float) -> Path:
    """An object's path with a share of the camera's shift added."""
    shift, middle = share * np.array([1, 1, 0, 0, 0]), camera(0.5)
    return lambda time: own(time) + shift * (camera(time) - middle)
