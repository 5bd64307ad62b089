"""All that can be worked out about a gap in closed form, before any network runs."""

import math
from itertools import accumulate, pairwise
from typing import Generic, NamedTuple, TypeVar

import cv2
import numpy as np

from evslomo.core import Gap, Size
from evslomo.core.compiled import compiled
from evslomo.events.contrast import fit_contrast, lateness, moments, solve
from evslomo.events.levels import neighbours
from evslomo.events.sums import counts, splat
from evslomo.imaging.flow import backward_warp, dis_flow, linear_flows, resize_flow
from evslomo.imaging.images import blur, luminance, resize, within
from evslomo.models.guided.compose import Planar
from evslomo.models.guided.trajectories import Trajectories

STRIDE = 4  # of the network's features; planes are padded to a multiple of it
_STEPS = 5  # of the trajectories through a gap
_CHAIN_PIXELS = 34_000  # the most at which they are followed
_NEAR = 0.15  # the share of the gap, on each side of the target, in which events count as near

Array = TypeVar("Array")
Inputs = dict[str, np.ndarray]


class Planes(NamedTuple, Generic[Array]):
    """What is known at each pixel of the new frame. Brightness and its changes are 0 to 1."""

    guide: Array  # brightness by integrating events, tied to both key frames
    first: Array
    last: Array
    active: Array  # 0 where nothing changes throughout the gap, else 1
    seen: Array  # 1 where there are events to go by
    before: Array  # log of one plus the events before the target
    after: Array
    closing: Array  # the change between the key frames that events do not explain
    pending: Array  # the change since a pixel's latest event, judged by its next
    recent: Array  # the change just before the target
    coming: Array
    quieting: Array  # what averaging in the outer key frames would add, where all four are alike


class Evidence:
    """The per-gap work at the working size: calibration, event totals and motion."""

    def __init__(self, gap: Gap, size: Size) -> None:
        self.gap, self.size, self.frames = gap, size, [gap.first, gap.last]
        self.padded = Size(*(-(-n // STRIDE) * STRIDE for n in size))
        self.half, self.quarter = (Size(*(n // k for n in self.padded)) for k in (2, 4))
        self.keys = [self.fit(luminance(key.image, size)) for key in self.frames]
        first, last = self.keys

        self.halves = halves = [resize(key, self.half) for key in self.keys]
        self.forward, self.backward = dis_flow(*halves), dis_flow(*halves[::-1])
        ratios = (backward_warp(halves[1], self.forward) + 4)[::3, ::3] / (halves[0] + 4)[::3, ::3]
        self.gain = float(np.median(ratios).clip(0.5, 2))
        self.quieting = self._quieting()

        prior = gap.contrast or fit_contrast([gap])
        products = moments(gap, [prior.dark])[0]
        self.contrast = on, off, dark, fit = solve(products, prior)
        coarseness = max(np.log2(min(size, gap.size).width / gap.grid.width), 0)
        step = (on + off) / 2 * 4**coarseness
        self.scalars = [fit, prior.fit, 12 * lateness(products), coarseness, np.tanh(2 * step)]

        self.events = events = gap.events.during(gap.span)
        self.times = ((events.t - gap.first.time_us) / gap.span.duration_us).astype(np.float32)
        self.previous = neighbours(events, gap.grid)[:, 0]
        knots = np.searchsorted(self.times, np.linspace(0, 1, _STEPS + 1)[1:-1]).tolist()
        parts = (events[a:b] for a, b in pairwise([0, *knots, None]))
        running = list(accumulate(counts(part, gap.grid, size) for part in parts))
        changes = [self.fit(on * ons - off * offs) for ons, offs in running]
        totals = [blur(self.fit(ons + offs), 0.5) for ons, offs in running]
        self.count, self.log_first = totals[-1], np.log(first + dark)
        self.closing = np.log(last + dark) - self.log_first - changes[-1]

        mask = np.ones(gap.grid.shape, np.float32) if gap.mask is None else gap.mask
        self.seen = self.fit(mask.astype(np.float32, copy=False)) * bool(len(events))
        change = 4 * np.abs(last - first) + 5 * np.minimum(self.count, 1)
        self.active = (blur(change, 2) - 0.5).clip(0, 1)
        if len(events):
            guides = [
                self._guide(changes[n - 1], totals[n - 1], n / _STEPS) for n in range(1, _STEPS)
            ]
            small = min(self.half, within(self.padded, _CHAIN_PIXELS))
            self.trajectories = Trajectories([resize(i, small) for i in (first, *guides, last)])

    def fit(self, plane: np.ndarray) -> np.ndarray:
        """Any plane over the view, at the padded working size."""
        plane = resize(plane, self.size)
        right, below = self.padded.width - self.size.width, self.padded.height - self.size.height
        return cv2.copyMakeBorder(plane, 0, below, 0, right, cv2.BORDER_REPLICATE)

    def cut(self, planes: Planar) -> Planar:
        """Planes (..., H, W) without their padding."""
        return planes[..., : self.size.height, : self.size.width]

    def _quieting(self) -> np.ndarray:
        first, last = self.keys
        mean, noise = (first + last) / 2, np.median(blur((last - first) ** 2, 1.5)[::4, ::4]) + 0.1
        total, weights = np.zeros_like(mean), np.full_like(mean, 2)
        for frame in filter(None, (self.gap.before, self.gap.after)):
            difference = self.fit(luminance(frame.image, self.size)) - mean
            alike = 1 / (1 + np.square(np.square(blur(difference**2, 1.5) / (2 * min(noise, 50)))))
            total, weights = total + alike * difference, weights + alike
        return total / weights / 255

    def _guide(self, change: np.ndarray, count: np.ndarray, fraction: float) -> np.ndarray:
        """Integrate from the first key frame; share out the closing error by the events so far."""
        share, dark = (count + fraction / 2) / (self.count + 0.5), self.contrast.dark
        log_light = self.log_first + change + share * self.closing
        return np.exp(log_light.clip(math.log(dark), math.log(255 + dark))) - dark

    def _gains(self, guide: np.ndarray, fraction: float) -> np.ndarray:
        """What brings each key frame to the new frame's overall brightness.

        That changes evenly, unless most of the guide is brighter or darker than that: a flash.
        """
        gains = self.gain ** np.array([fraction, fraction - 1], np.float32)
        first, last = (key[::4, ::4] * gain for key, gain in zip(self.keys, gains, strict=True))
        ratios = (guide[::4, ::4] + 1) / (first + fraction * (last - first) + 1)
        low, middle, high = np.percentile(ratios, [25, 50, 75])
        certainty = min(10 * abs(np.clip(1, low, high) - 1), 1)
        return gains * np.float32(middle**certainty)

    def _flows(self, guide: np.ndarray, gains: np.ndarray, fraction: float) -> np.ndarray:
        """The guide's flows to both key frames, then the even ones: (8, H/2, W/2)."""
        even = list(linear_flows(self.forward, self.backward, fraction))
        guided, guide = even.copy(), resize(guide, self.half)
        small = resize(guide, self.quarter)
        for n, chained in enumerate(self.trajectories.at(fraction) if len(self.events) else ()):
            key = self.halves[n] * gains[n]
            direct = dis_flow(small, resize(key, self.quarter))
            direct, chained = resize_flow(direct, self.half), resize_flow(chained, self.half)
            # The direct flow is the more precise, where it has not lost a fast object.
            lost, found = (
                blur(cv2.absdiff(backward_warp(key, f), guide), 2) for f in (direct, chained)
            )
            guided[n] = cv2.copyTo(chained, (1.2 * found + 1 < lost).view(np.uint8), direct)
            if self.gap.mask is not None:
                guided[n] = even[n] + _continued(guided[n] - even[n], self.seen)
        return 2 * np.stack([plane for flow in guided + even for plane in cv2.split(flow)])

    def at(self, fraction: float) -> Inputs:
        """The network's inputs for one new frame (see `GuidedNet.forward`), and `gains`."""
        on, off, dark, _ = self.contrast
        events, sums = self.events, np.zeros((5, *self.gap.grid.shape), np.float32)
        _sum(events.x, events.y, events.p, self.times, self.previous, fraction, on, off, sums)
        change, count, pending, recent, coming = map(self.fit, sums)
        count = blur(count, 0.5)
        guide = self._guide(change, count, fraction)
        gains, slope = self._gains(guide, fraction), (guide + dark) / 255
        first, last = (key * (k / 255) for key, k in zip(self.keys, gains, strict=True))
        planes = Planes(
            guide=guide / 255,
            first=first,
            last=last,
            active=self.active,
            seen=self.seen,
            before=np.log(count + 1),
            after=np.log(np.abs(self.count - count) + 1),
            closing=self.closing * slope,
            pending=pending * slope,
            recent=recent * slope,
            coming=coming * slope,
            quieting=self.quieting,
        )
        stacked = np.stack(planes, dtype=np.float32)
        return {
            "keys": stacked[1:3],
            "gains": gains.reshape(2, 1, 1),
            "origin": np.zeros((2, 1, 1), np.float32),
            "planes": stacked,
            "flows": self._flows(guide, gains, fraction),
            "scalars": np.array([fraction, *self.scalars], np.float32).reshape(-1, 1, 1),
        }


def _continued(field: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The field where it is seen; beyond, its values nearby, which fade with distance.

    A shake that events show goes on past the edge of their view, so that edge leaves no seam.
    """
    size, small = Size.of(field), within(Size.of(field), 600)
    known = cv2.erode(resize(seen, size), np.ones((5, 5), np.uint8))
    weight, total = (blur(resize(plane, small), 1.5) for plane in (known, field * known[..., None]))
    nearby = resize(total / (weight[..., None] + 0.01), size)
    return nearby + known[..., None] * (field - nearby)


@compiled
def _sum(
    x: np.ndarray,
    y: np.ndarray,
    p: np.ndarray,
    times: np.ndarray,
    previous: np.ndarray,
    target: float,
    on: float,
    off: float,
    sums: np.ndarray,
) -> None:
    """Add up the change, the count, and the pending, recent and coming change at `target`."""
    for i in range(len(times)):
        step, ahead = on if p[i] > 0 else -off, times[i] - target
        if ahead <= 0:
            splat(sums, 0, x[i], y[i], step)
            splat(sums, 1, x[i], y[i], 1.0)
        elif (last := times[previous[i]] if previous[i] >= 0 else 0.0) <= target:
            splat(sums, 2, x[i], y[i], step * (target - last) / (times[i] - last))
        if abs(ahead) < _NEAR:
            splat(sums, 3 if ahead <= 0 else 4, x[i], y[i], step * (1 - abs(ahead) / _NEAR))
