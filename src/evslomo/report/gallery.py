"""The pictures of a report, within a fixed number of bytes however long the recording is."""

import base64
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from evslomo.core import Size
from evslomo.imaging.images import resize
from evslomo.report.pictures import error_map

BUDGET_BYTES = 24_000_000
"""For all the pictures of one report."""
_MOST_SHOTS = 64
_MOST_PIXELS, _FEWEST_PIXELS = 1280 * 720, 320 * 240
_LOSSLESS_PIXELS = 400 * 300  # as on a DAVIS, whose single pixels people zoom in on


class Picture(NamedTuple):
    """An 8-bit image. One that is no photograph keeps its colours when the viewer `brightens`."""

    image: np.ndarray
    note: str = ""
    brightens: bool = True


@dataclass(frozen=True)
class Layer:
    """One way to see a moment: a `Picture` and its error map, as data URIs."""

    name: str
    note: str
    brightens: bool
    picture: str
    errors: str | None = None


@dataclass(frozen=True)
class Shot:
    """One moment; the lower its `score`, the more it deserves a look."""

    frame: int
    time_s: float
    score: float
    layers: list[Layer]

    @property
    def bytes(self) -> int:
        return sum(len(layer.picture) + len(layer.errors or "") for layer in self.layers)


class Gallery:
    """Keeps as many of the offered moments as fit: half the worst ones, half evenly spread."""

    def __init__(self, budget_bytes: int = BUDGET_BYTES, lossless_if_small: bool = False) -> None:
        self._budget_bytes, self._lossless_if_small = budget_bytes, lossless_if_small
        self._pixels = min(max(budget_bytes // 8, _FEWEST_PIXELS), _MOST_PIXELS)
        self._room = _MOST_SHOTS
        self._offered = 0
        self._kept: dict[int, Shot] = {}

    def records(self) -> list[dict[str, Any]]:
        """The kept shots in time order, as plain data."""
        return [asdict(shot) for shot in sorted(self._kept.values(), key=lambda shot: shot.frame)]

    def offer(
        self,
        frame: int,
        time_s: float,
        score: float,
        pictures: Mapping[str, Picture],
        truth: np.ndarray | None = None,
    ) -> None:
        """`pictures` are the moment's layers, by name; a `truth` adds error maps."""
        self._offered += 1
        scores = {turn: shot.score for turn, shot in self._kept.items()} | {self._offered: score}
        if len(scores) > self._room and _least_wanted(scores) == self._offered:
            return
        layers = []
        for name, (image, note, brightens) in pictures.items():
            errors = None
            if truth is not None and image is not truth:
                errors = self._encode(error_map(image, truth), quality=70)
            layers.append(Layer(name, note, brightens, self._encode(image, quality=92), errors))
        self._kept[self._offered] = Shot(frame, time_s, score, layers)
        while len(self._kept) > self._room or self._bytes() > self._budget_bytes:
            del self._kept[_least_wanted({turn: shot.score for turn, shot in self._kept.items()})]
            self._room = len(self._kept)

    def _bytes(self) -> int:
        return sum(shot.bytes for shot in self._kept.values())

    def _encode(self, image: np.ndarray, quality: int) -> str:
        size = Size.of(image)
        scale = min(1.0, (self._pixels / size.pixels) ** 0.5)
        small = resize(image, Size(*(max(1, round(side * scale)) for side in size)))
        pixels = cv2.cvtColor(small, cv2.COLOR_RGB2BGR) if small.ndim == 3 else small
        kind = "png" if self._lossless_if_small and size.pixels <= _LOSSLESS_PIXELS else "jpeg"
        settings = [cv2.IMWRITE_JPEG_QUALITY, quality] if kind == "jpeg" else []
        encoded = cv2.imencode(f".{kind}", pixels, settings)[1]
        return f"data:image/{kind};base64,{base64.b64encode(encoded.data).decode()}"


def _least_wanted(scores: Mapping[int, float]) -> int:
    """Of moments by their turn, the one that is neither among the worst nor at a round turn.

    Turns with the most trailing zero bits are evenly spread, whatever their number will be.
    """
    by_score = sorted(scores, key=scores.__getitem__)
    by_roundness = sorted(scores, key=lambda turn: -(turn & -turn))
    alternating = [turn for pair in zip(by_score, by_roundness, strict=True) for turn in pair]
    return list(dict.fromkeys(alternating))[-1]
