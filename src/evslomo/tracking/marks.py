"""The points to follow, as users name them."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from evslomo.core import FrameStream, InputError

_FORM = "Give X,Y in pixels from the top left, or X,Y@S to name it S seconds after the first frame."


class Mark(NamedTuple):
    """A place in the pixels of the key frame with the index `frame`."""

    x: float
    y: float
    frame: int


def marks_of(points: Any, frames: FrameStream) -> list[Mark]:
    """From one point or several, each "X,Y", "X,Y@S", (x, y) or (x, y, seconds)."""
    alone = isinstance(points, str) or not np.iterable(points)
    alone = alone or all(isinstance(part, int | float | np.number) for part in points)
    return [_mark(point, frames) for point in ([points] if alone else points)]


def _mark(point: str | Sequence[float], frames: FrameStream) -> Mark:
    x, y, seconds = _numbers(point)
    width, height = frames.size
    if not (-0.5 <= x <= width - 0.5 and -0.5 <= y <= height - 0.5):
        raise InputError(
            f"The point {x:g},{y:g} lies outside the picture, which is {frames.size} pixels.",
            f"Give an X from 0 to {width - 1} and a Y from 0 to {height - 1}, from the top left.",
        )
    times_s = (frames.times_us - frames.times_us[0]) / 1e6
    nearest = int(np.abs(times_s - seconds).argmin())
    if seconds < 0 or seconds > times_s[-1] + frames.interval_us / 2e6:
        raise InputError(
            f"The point {x:g},{y:g} is named at {seconds:g} s, but the frames run from 0 to "
            f"{times_s[-1]:g} s.",
            "After the @, give seconds from the first frame.",
        )
    return Mark(x, y, nearest)


def _numbers(point: Any) -> tuple[float, float, float]:
    parts = point
    if isinstance(point, str):
        typed = re.fullmatch(r"\(?([^,@()]+),([^,@()]+)\)?\s*(?:@([^@s]+)s?)?", point.strip())
        parts = typed.groups("0") if typed else ()
    try:
        numbers = [float(part) for part in parts]
    except (TypeError, ValueError):
        numbers = []
    if len(numbers) not in (2, 3) or not all(map(math.isfinite, numbers)):
        raise InputError(f"{point!r} is not a point.", _FORM)
    x, y, seconds, *_ = *numbers, 0.0
    return x, y, seconds
