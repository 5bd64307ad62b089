"""Check the first pass's frames against every event of the gap.

From one event of a pixel to its next, the light changed by exactly one threshold. Unlike a sum of
events, that does not depend on where between two thresholds the pixel stood at the key frame, so
it shows errors of motion well below a tenth of a pixel.
"""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np
import torch

from evslomo.core import Size
from evslomo.core.compiled import compiled
from evslomo.events.contrast import DARKS
from evslomo.events.levels import neighbours
from evslomo.events.sums import splat
from evslomo.imaging.flow import backward_warp, dis_flow, resize_flow
from evslomo.imaging.images import resize
from evslomo.models.guided.features import GapFeatures
from evslomo.models.layers import sample

_REACHES = (0.07, 0.2)  # shares of the gap, on each side of the target, over which events count
_INSTANT = 0.015  # the share of the gap over which rates of change are measured
_MOST_LAG = 0.25


class EventResiduals:
    """`knots` is luminance at even times through the gap, from key frame to key frame."""

    def __init__(self, features: GapFeatures, knots: Sequence[np.ndarray]) -> None:
        self.features, gap, events = features, features.gap, features.events
        self.knots = [resize(knot, gap.shared_size) for knot in knots]
        half = Size(*(max(n // 2, 1) for n in features.size))
        self.steps = [dis_flow(*pair) for pair in pairwise(resize(k, half) for k in knots)]
        self.points = (np.column_stack([events.x, events.y]) + 0.5) * 2 / gap.grid - 1

        # On a grid that a rig has turned, two pixels of the sensor can share a cell.
        before = neighbours(events, gap.grid)[:, 0]
        paired = (before >= 0) & (self.points == self.points[before]).all(1)
        self.later = np.flatnonzero(paired)
        self.earlier, self.rising = before[paired], events.p[paired] > 0

        self.lag, self.edge_lag, self.spread = 0.0, 0.0, 1.0
        self.errors = np.zeros((3, len(events)), np.float32)
        if len(self.later) >= 16:
            self._measure()
        self.doubt = self._sums(np.abs(self.errors[1:2]))[0]

    def _sums(self, values: np.ndarray, among: slice = slice(None)) -> np.ndarray:
        """Each row of values of these events, added up on their grid."""
        events, grid = self.features.events[among], self.features.gap.grid
        sums = np.zeros((len(values), *grid.shape), np.float32)
        _scatter(events.x, events.y, values, sums)
        return sums

    def _light(self, times: np.ndarray) -> np.ndarray:
        """The luminance at each event's pixel, at these rising shares of the gap."""
        position = times.clip(0, 1) * len(self.steps)
        cuts = [0, *np.searchsorted(position, range(1, len(self.steps))), len(times)]
        light = np.empty(len(times), np.float32)
        for n, (start, end) in enumerate(pairwise(cuts)):
            points, share = self.points[start:end], position[start:end, None] - n
            step = _read(self.steps[n], points, "bilinear") * 2 / Size.of(self.steps[n])
            a = _read(self.knots[n], points - share * step, "bicubic")
            b = _read(self.knots[n + 1], points + (1 - share) * step, "bicubic")
            light[start:end] = (a + share * (b - a))[:, 0]
        return light.clip(0, 255)

    def _between(self, values: np.ndarray) -> np.ndarray:
        return values[self.later] - values[self.earlier]

    def _misfits(self, light: np.ndarray, dark: float) -> tuple[np.ndarray, float]:
        """How much more the log light changed between events than the knots say, and its mean
        size as a share of the threshold."""
        change = self._between(np.log(light + dark))
        on, off = (np.median(change[k]) if k.any() else 0 for k in (self.rising, ~self.rising))
        step = max((on - off) / 2, 0.01)
        misfit = (np.where(self.rising, on, off) - change).clip(-step, step)
        return misfit, float(np.abs(misfit).mean() / step)

    def _measure(self) -> None:
        """Find how late the events are against the knots, then what else the knots get wrong.

        Next to the key frames the knots cannot be late, so `edge_lag`, the extra lag there, tells
        how early the rest of them are.
        """
        times = self.features.times
        light = self._light(times)
        dark = min(DARKS, key=lambda dark: self._misfits(light, dark)[1])
        for _ in range(2):
            rate = np.log((light + dark) / (self._light(times - self.lag - _INSTANT) + dark))
            near = (1 - len(self.steps) * np.minimum(times - self.lag, 1 - times)).clip(0, 1)
            design = np.stack([self._between(rate), self._between(near * rate)]) / -_INSTANT
            gram = design @ design.T
            misfit = self._misfits(light, dark)[0]
            more, self.edge_lag = np.linalg.solve(gram + 100 * np.eye(2), design @ misfit)
            self.lag = float(np.clip(self.lag + more, -_MOST_LAG, _MOST_LAG))
            light = self._light(times - self.lag)
        misfit, self.spread = self._misfits(light, dark)
        _share_out(self.earlier, self.later, misfit, self.errors)
        self.errors[1:] *= (light + dark) / 255

    def at(self, fraction: float) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
        """The knots' luminance at `fraction`; for each reach, the sums of the weights of events
        and of both their errors; and the velocity, as a flow over a whole gap."""
        position = fraction * len(self.steps)
        n = min(int(position), len(self.steps) - 1)
        share, step = position - n, resize_flow(self.steps[n], Size.of(self.knots[n]))
        a = backward_warp(self.knots[n], -share * step, cv2.INTER_CUBIC)
        b = backward_warp(self.knots[n + 1], (1 - share) * step, cv2.INTER_CUBIC)

        sums, times = [], self.features.times - self.lag
        for reach in _REACHES:
            near = slice(*np.searchsorted(times, [fraction - reach, fraction + reach]))
            values = self.errors[:, near] * (1 - np.abs(times[near] - fraction) / reach)
            sums.append(self._sums(values, near))

        around = {int(np.clip(position + side, 0, len(self.steps) - 1)) for side in (-0.4, 0.4)}
        velocity = np.mean([self.steps[k] for k in around], 0) * len(self.steps)
        return a + share * (b - a), sums, velocity


def _read(image: np.ndarray, points: np.ndarray, mode: str) -> np.ndarray:
    """(N, channels): an image at points of a view that spans -1 to 1."""
    planes = torch.from_numpy(np.atleast_3d(image)).permute(2, 0, 1)[None]
    return sample(planes, torch.from_numpy(points).float()[None, None], mode)[0, :, 0].T.numpy()


@compiled
def _share_out(
    earlier: np.ndarray, later: np.ndarray, misfit: np.ndarray, errors: np.ndarray
) -> None:
    """Fill `errors` (3, events): a weight, then weighted errors against the event's neighbours
    in time and against all events of its pixel."""
    count = errors.shape[1]
    first, level = np.arange(count), np.zeros(count, np.float32)
    total, members = np.zeros(count, np.float32), np.ones(count, np.float32)
    for k in range(len(later)):
        i, j = earlier[k], later[k]
        errors[0, i] += 1
        errors[0, j] += 1
        errors[1, i] -= misfit[k]
        errors[1, j] += misfit[k]
        first[j], level[j] = first[i], level[i] + misfit[k]
        total[first[j]] += level[j]
        members[first[j]] += 1
    for i in range(count):
        errors[2, i] = errors[0, i] * (level[i] - total[first[i]] / members[first[i]])


@compiled
def _scatter(x: np.ndarray, y: np.ndarray, values: np.ndarray, planes: np.ndarray) -> None:
    for i in range(len(x)):
        for n in range(len(values)):
            splat(planes, n, x[i], y[i], values[n, i])
