"""Line plots, laid out for the reports' SVG."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

_MOST_POINTS = 400


@dataclass(frozen=True)
class Plot:
    """Positions are percentages of the plot's area, from its top left corner."""

    title: str
    x_label: str
    x_range: tuple[float, float]
    x_ticks: dict[str, float]
    y_ticks: dict[str, float]
    lines: dict[str, str]


def plot(
    title: str,
    x_label: str,
    x: ArrayLike,
    series: Mapping[str, ArrayLike],
    x_range: tuple[float, float] | None = None,
    broken: bool = False,
) -> Plot:
    """Lines over a shared, rising `x`. NaNs are left out, and long lines keep their extremes.

    A `broken` line stops at NaNs; a "|" stands between its parts.
    """
    x = np.asarray(x, float)
    ys = {name: np.asarray(y, float) for name, y in series.items()}
    x_range = x_range or (float(x[0]), float(x[-1] if x[-1] > x[0] else x[0] + 1))
    every = np.concatenate(list(ys.values()))
    known = every[np.isfinite(every)] if np.isfinite(every).any() else np.zeros(1)
    margin = 0.06 * np.ptp(known) or 1.0
    y_range = (known.min() - margin, known.max() + margin)

    lines = {}
    for name, y in ys.items():
        kept = _extremes(y)
        across, down = np.interp(x[kept], x_range, (0, 100)), np.interp(y[kept], y_range, (100, 0))
        points = [f"{u:.2f},{v:.1f}" for u, v in zip(across, down, strict=True)]
        breaks = np.flatnonzero(broken * np.diff(np.cumsum(np.isnan(y))[kept])) + 1
        parts = (points[start:end] for start, end in pairwise([0, *breaks, len(points)]))
        # A lone point shows only if it is doubled.
        lines[name] = "|".join(" ".join(part[:1] + part) for part in parts)
    x_ticks, y_ticks = _ticks(x_range, (0, 100)), _ticks(y_range, (100, 0))
    return Plot(title, x_label, x_range, x_ticks, y_ticks, lines)


def _extremes(y: np.ndarray) -> np.ndarray:
    known = np.flatnonzero(np.isfinite(y))
    if len(known) <= _MOST_POINTS:
        return known
    parts = np.array_split(known, _MOST_POINTS // 2)
    return np.unique([(part[y[part].argmin()], part[y[part].argmax()]) for part in parts])


def _ticks(values: tuple[float, float], positions: tuple[int, int]) -> dict[str, float]:
    """At most seven round values, by label."""
    low, high = values
    least = (high - low) / 6
    step = next(s for k in (1, 2, 5, 10) if (s := k * 10 ** math.floor(math.log10(least))) >= least)
    ticks = [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return {f"{t:g}": round(float(np.interp(t, values, positions)), 2) for t in ticks}
