"""Surfaces and outlines for simulated scenes."""

from collections.abc import Sequence
from typing import TypeVar

import cv2
import numpy as np

from evslomo.core import Size
from evslomo.imaging.images import blur, resize
from evslomo.simulation.sensor import log_uniform

Item = TypeVar("Item")


def pick(items: Sequence[Item], rng: np.random.Generator) -> Item:
    return items[int(rng.integers(len(items)))]


def clouds(size: Size, cells: int, channels: int, rng: np.random.Generator) -> np.ndarray:
    """Smooth noise of about unit spread, with `cells` bumps a side."""
    coarse = rng.standard_normal((cells, cells, channels), np.float32)
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)


def procedural(rng: np.random.Generator, side: int = 512) -> np.ndarray:
    """A stand-in for a photograph: clouds under discs, boxes and lines of many sizes."""
    size = Size(side, side)
    image = np.zeros((side, side, 3), np.uint8)
    palette = rng.uniform(20, 235, (6, 1)) + rng.normal(0, 30, (6, 3))
    image[:] = palette[0].clip(0, 255)
    for radius in np.sort(rng.pareto(1.2, 300) * 6 + 3)[::-1].clip(max=side / 4).astype(int):
        colour = (palette[rng.integers(6)] + rng.normal(0, 18)).tolist()
        a = rng.integers(side, size=2)
        b = (a + rng.integers(-2 * radius, 2 * radius + 1, 2)).tolist()
        match rng.integers(3):
            case 0:
                cv2.circle(image, a.tolist(), int(radius), colour, -1, cv2.LINE_AA)
            case 1:
                cv2.rectangle(image, a.tolist(), b, colour, -1)
            case _:
                cv2.line(image, a.tolist(), b, colour, int(rng.integers(1, 5)), cv2.LINE_AA)
    grain = sum(clouds(size, cells, 1, rng) * rng.uniform(0, 10) for cells in (6, 30, 150))
    return (image + np.atleast_3d(grain)).clip(0, 255).astype(np.uint8)


def surface(
    photos: Sequence[np.ndarray], size: Size, rng: np.random.Generator, zoom: float = 1
) -> np.ndarray:
    """A random part of a random RGB photograph, at random zoom and sharpness: (H, W, 3) uint8."""
    photo = pick(photos, rng) if len(photos) else procedural(rng)
    whole = Size.of(photo)
    zoom = max(
        zoom * log_uniform(rng, 0.7, 2.4), size.width / whole.width, size.height / whole.height
    )
    width, height = (max(1, int(n / zoom)) for n in size)
    left, top = rng.integers(whole.width - width + 1), rng.integers(whole.height - height + 1)
    part = resize(photo[top : top + height, left : left + width], size)
    return blur(part, log_uniform(rng, 0.45, 1.3))


def outline(side: int, rng: np.random.Generator) -> np.ndarray:
    """The opacity of an object, (side, side) uint8: a blob, a polygon, rods or a spoked ring."""
    alpha = np.zeros((side, side), np.uint8)
    centre, radius = side // 2, side // 2 - 3
    kind = rng.choice(["blob", "polygon", "rods", "ring"], p=[0.45, 0.3, 0.17, 0.08])
    corners = 40 if kind == "blob" else rng.integers(3, 9)
    angles = (np.arange(corners) + rng.uniform(0, 0.9, corners)) * 2 * np.pi / corners
    if kind == "blob":
        bumps = sum(
            rng.normal(0, 0.3 / k) * np.cos(k * angles + rng.uniform(0, 7)) for k in range(2, 7)
        )
        reach = np.exp(bumps - np.max(bumps))
    else:
        reach = np.ones(corners) if kind == "ring" else rng.uniform(0.5, 1, corners)
    points = centre + radius * reach[:, None] * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    points = points.astype(np.int32)
    thickness = int(log_uniform(rng, 2, 3 + side / 10))
    if kind in ("blob", "polygon"):
        cv2.fillPoly(alpha, [points], [255], cv2.LINE_AA)
    else:
        for point in points.tolist():
            cv2.line(alpha, (centre, centre), point, [255], thickness, cv2.LINE_AA)
    if kind == "ring":
        cv2.circle(
            alpha, (centre, centre), max(radius - thickness, 1), [255], thickness, cv2.LINE_AA
        )
    return blur(alpha, rng.uniform(0.7, 1.5))
