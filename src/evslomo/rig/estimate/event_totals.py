"""The events' side of a match: running totals that can be read at any time."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from evslomo.core import EventStream, Size, Span
from evslomo.core.compiled import compiled
from evslomo.rig.geometry import lattice

IMBALANCE = 4
"""The largest ratio of the ON and OFF thresholds that a working sensor is taken to have."""
_AHEAD_GAPS = 30
"""How long to wait for a pixel's next event. By then nearly all in a moving scene have fired."""
_HOT = 8
"""A pixel is hot if it fires this many times as often as its neighbours; an edge excites all."""
_UNSEEN = 0.15
"""The share of a gap that may lie outside the stream, as the first event comes after its start."""


@compiled
def _add(
    x: np.ndarray,
    y: np.ndarray,
    t: np.ndarray,
    p: np.ndarray,
    ticks_us: np.ndarray,
    cell_of: np.ndarray,
    ahead: bool,
    last: np.ndarray,
    fired: np.ndarray,
    out: np.ndarray,
) -> None:
    """Count events into `out` by tick and cell, and into `fired` by pixel.

    `last` holds each pixel's latest event as its polarity times one more than its tick.
    """
    tick = 0
    for i in range(len(t)):
        while ticks_us[tick] <= t[i]:
            tick += 1
        u, v = int(x[i] + 0.5), int(y[i] + 0.5)
        column, row = cell_of[u], cell_of[v]
        sign, before = 1 if p[i] < 0 else 0, last[v, u]
        if not ahead:
            out[tick, sign, row, column] += 1
            out[tick, 2, row, column] += p[i] - np.sign(before)
        elif before * p[i] > 0:
            out[abs(before) - 1, sign, row, column] += 1
        last[v, u] = (tick + 1) * p[i]
        fired[v, u] += 1


@dataclass(frozen=True, eq=False)
class EventTotals:
    """Sums over cells of `cell_px` squared pixels, up to each of the times `ticks * tick_us`.

    `planes` is (ticks, 3, h, w): ON events, OFF events, and the polarity of each pixel's latest
    event. `seen` runs from the first event to the last.

    After each reversal, the light must pass a whole threshold before a pixel fires. That makes
    sums seem late, even with the latest polarity added. Totals that look `ahead` count only events
    whose successor has the same polarity: they are noisier, but neither late nor early.
    """

    planes: np.ndarray
    ticks: np.ndarray
    tick_us: int
    cell_px: int
    seen: Span

    @classmethod
    def around(
        cls,
        stream: EventStream,
        gaps_us: np.ndarray,
        reach_us: float,
        tick_us: int,
        cell_px: int,
        ahead: bool = False,
    ) -> "EventTotals":
        """Totals that serve the (..., 2) starts and ends of gaps, each give or take `reach_us`."""
        reach = int(np.ceil(reach_us / tick_us)) + 2
        ticks = np.unique(np.add.outer(gaps_us // tick_us, np.arange(-reach, reach + 2)))
        longest_us = np.diff(gaps_us).max()
        if ahead:
            ticks = np.append(ticks, ticks[-1] + _AHEAD_GAPS * longest_us // tick_us + 1)
        ticks_us = ticks * tick_us
        cell_of = np.arange(max(stream.size) + 1) // cell_px
        shape = [-(-side // cell_px) for side in stream.size.shape]
        planes = np.zeros((len(ticks), 3, *shape), np.float32)
        last, fired = np.zeros(stream.size.shape, np.int32), np.zeros(stream.size.shape, np.float32)
        first_us, last_us = int(ticks_us[-1]), int(ticks_us[0])

        holes = np.flatnonzero(np.diff(ticks_us) > longest_us) + 1
        for run in np.split(ticks_us, holes) if stream.seekable and not ahead else [ticks_us]:
            for e in filter(len, stream.read(Span(int(run[0]), int(run[-1])))):
                _add(e.x, e.y, e.t, e.p, ticks_us, cell_of, ahead, last, fired, planes)
                first_us, last_us = min(first_us, int(e.t[0])), int(e.t[-1])

        rows, columns = np.nonzero(fired > _HOT * (cv2.medianBlur(fired, 3) + 2))
        hot = np.zeros(shape, np.float32)
        np.add.at(hot, (cell_of[rows], cell_of[columns]), fired[rows, columns])
        planes[..., 2 * hot > planes[:, :2].sum(axis=(0, 1))] = 0
        planes[holes] = 0  # No gap spans a hole, and small totals keep their precision.
        for n in range(1, len(planes)):
            planes[n] += planes[n - 1]
        return cls(planes, ticks, tick_us, cell_px, Span(first_us, last_us))

    @property
    def size(self) -> Size:
        return Size.of(self.planes[0, 0])

    @cached_property
    def net(self) -> np.ndarray:
        """A first guess at the planes' gains: over time, light rises about as much as it falls."""
        on, off = self.planes[-1, :2].sum(axis=(1, 2)) + 1
        return np.array([1, -np.clip(on / off, 1 / IMBALANCE, IMBALANCE), 0], np.float32)

    @property
    def centres(self) -> np.ndarray:
        """The middle of each cell in event pixels: (h, w, 2)."""
        return (lattice(self.size) + 0.5) * self.cell_px - 0.5

    def at(
        self, time_us: int, gains: np.ndarray, delay_us: np.ndarray | float = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """The planes times `gains`, summed, and their rate per microsecond: both (h, w).

        `delay_us` may differ from cell to cell. A quadratic B-spline blurs all times alike.
        """
        tick, rest = divmod(int(time_us), self.tick_us)
        position = np.float32((rest + delay_us) / self.tick_us)
        level, rate = np.zeros((2, *self.size.shape), np.float32)
        for n in range(round(position.min()) - 1, round(position.max()) + 2):
            index = min(int(np.searchsorted(self.ticks, tick + n)), len(self.ticks) - 1)
            plane = (gains @ self.planes[index].reshape(3, -1)).reshape(level.shape)
            away = position - np.float32(n)
            outer, inner = np.maximum(1.5 - abs(away), 0), np.maximum(0.5 - abs(away), 0)
            level += (outer**2 - 3 * inner**2) / 2 * plane
            rate += np.sign(away) * (3 * inner - outer) / self.tick_us * plane
        return level, rate

    def between(
        self, gap_us: np.ndarray, gains: np.ndarray, delay_us: np.ndarray | float = 0.0
    ) -> np.ndarray:
        """The change over a gap, and its derivative by the gap's time: (2, h, w)."""
        return np.subtract(self.at(gap_us[1], gains, delay_us), self.at(gap_us[0], gains, delay_us))

    def covers(self, gaps_us: np.ndarray) -> np.ndarray:
        """Which of the (..., 2) gaps the event camera was running for, all but a little."""
        slack = _UNSEEN * (gaps_us[..., 1] - gaps_us[..., 0])
        first, last = self.seen
        return (gaps_us[..., 0] + slack >= first) & (gaps_us[..., 1] - slack <= last)
