"""The record of what a repair did, and where."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from evslomo.core import Size

HOT_PIXELS = "hot pixels"
FLICKER = "lamp flicker"
MOSAIC = "colour mosaic"


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @classmethod
    def around(cls, region: np.ndarray, size: Size) -> "Box":
        """What holds all that is true in an (H, W) image, in the pixels of one of `size`."""
        x, y, width, height = cv2.boundingRect(region.astype(np.uint8))
        scale = np.divide(size, Size.of(region))
        left, top = np.floor(scale * (x, y)).astype(int).tolist()
        right, bottom = np.minimum(np.ceil(scale * (x + width, y + height)), size).tolist()
        return cls(left, top, int(right) - left, int(bottom) - top)

    def joined(self, other: "Box") -> "Box":
        left, top = min(self.x, other.x), min(self.y, other.y)
        right = max(self.x + self.width, other.x + other.width)
        bottom = max(self.y + self.height, other.y + other.height)
        return Box(left, top, right - left, bottom - top)

    def __str__(self) -> str:
        return f"x {self.x}-{self.x + self.width - 1}, y {self.y}-{self.y + self.height - 1}"


@dataclass(frozen=True)
class Repair:
    """A repair that removed or merged so many `events`, all within `box` of the frames."""

    name: str
    events: int
    box: Box

    def __str__(self) -> str:
        return f"{self.name}: {self.events} events at {self.box}"


def combined(repairs: Iterable[Repair]) -> list[Repair]:
    """The repairs of many gaps as one for each name."""
    totals: dict[str, Repair] = {}
    for repair in repairs:
        if before := totals.get(repair.name):
            repair = Repair(
                repair.name, before.events + repair.events, before.box.joined(repair.box)
            )
        totals[repair.name] = repair
    return list(totals.values())
