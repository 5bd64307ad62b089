"""The demo's scene, which frames alone cannot tell: a ball that bounces and a fast wheel."""

import cv2
import numpy as np

from evslomo.core import Size
from evslomo.imaging.images import blur
from evslomo.simulation.scenes import TEXELS, Layer, Path, Scene
from evslomo.simulation.textures import clouds

SIZE = Size(320, 240)
_FLOOR_PX = 208
_BALL_PX = 17


def wheel(radius_px: int, spokes: int = 5) -> np.ndarray:
    """An RGBA texture of a tyre on spokes."""
    radius = TEXELS * radius_px
    texture = np.zeros((2 * radius + 9, 2 * radius + 9, 4), np.uint8)
    texture[..., :3] = steel = (40, 48, 66)
    hub = np.full(2, radius + 4)
    for angle in np.arange(spokes) * 2 * np.pi / spokes:
        tip = hub + 0.9 * radius * np.array([np.cos(angle), np.sin(angle)])
        cv2.line(
            texture, hub.tolist(), tip.astype(int).tolist(), (*steel, 255), radius // 8, cv2.LINE_AA
        )
    cv2.circle(texture, hub.tolist(), radius * 11 // 12, (*steel, 255), radius // 7, cv2.LINE_AA)
    cv2.circle(texture, hub.tolist(), radius // 6, (230, 180, 60, 255), -1, cv2.LINE_AA)
    return blur(texture, 1)


def _ball() -> np.ndarray:
    radius = TEXELS * _BALL_PX
    y, x = np.mgrid[-radius - 3 : radius + 4, -radius - 3 : radius + 4]
    shade = 1 - 0.45 * np.hypot(x + radius / 3, y + radius / 3) / radius
    opacity = (radius - np.hypot(x, y)).clip(0, 2) * 127.5
    return np.dstack([shade[..., None].clip(0) * (235, 70, 45), opacity]).astype(np.uint8)


def _room() -> np.ndarray:
    size = Size(TEXELS * SIZE.width, TEXELS * SIZE.height)
    rng = np.random.default_rng(0)
    room = np.full((*size.shape, 4), (196, 204, 210, 255), np.float32)
    room[:: 40 * TEXELS, :, :3] = room[:, :: 40 * TEXELS, :3] = 130
    room[TEXELS * _FLOOR_PX :, :, :3] = (150, 125, 95)
    room[..., :3] += (4 * clouds(size, 8, 1, rng) + 3 * clouds(size, 90, 1, rng))[..., None]
    return blur(room, 1).clip(0, 255).astype(np.uint8)


def _bouncing(time: float) -> np.ndarray:
    phase = (time - 0.5) / 3 % 1
    return np.array([182 + 12 * time, _FLOOR_PX - _BALL_PX - 400 * phase * (1 - phase), 0, 0, 0])


def showcase() -> Scene:
    """The ball lands between key frames. The wheel turns so far that it seems to go backwards."""
    parts: list[tuple[np.ndarray, Path]] = [
        (_room(), lambda _: np.array([SIZE.width / 2, SIZE.height / 2, 0, 0, 0])),
        (wheel(68), lambda time: np.array([84, 112, np.radians(47) * time, 0, 0])),
        (_ball(), _bouncing),
    ]
    rigid = np.zeros((*SIZE.shape, 2), np.float32)
    return Scene(SIZE, [Layer(texture, path, rigid) for texture, path in parts])
