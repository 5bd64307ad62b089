"""All that can be worked out about a gap in closed form, before any network runs."""

import math
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Generic, NamedTuple

import cv2
import numpy as np

from evslomo.core import Contrast, Gap, Size
from evslomo.core.compiled import compiled
from evslomo.events.contrast import fit_contrast, lateness, moments, plausible, solve
from evslomo.events.dulling import dulled
from evslomo.events.sums import counts, reversals, splat, vibrates
from evslomo.imaging.flow import backward_warp, dis_flow, linear_flows, resize_flow, turned_back
from evslomo.imaging.images import blur, luminance, resize, within
from evslomo.models.guided.compose import Array
from evslomo.models.guided.still import outer_weights
from evslomo.models.guided.trajectories import Trajectories

STRIDE = 4  # of the network's features
_PADDING = 2 * STRIDE  # Planes are padded to a multiple of this, so that they can be halved.
_STEPS = 5  # of the trajectories through a gap
_CHAIN_PIXELS = 34_000  # the most at which they are followed
_SMOOTH_REVERSALS = 4  # of a pixel's events in a gap, which smooth motion may give
_USUAL_STEP = 0.2  # of log brightness at an event, where no fit can tell
_NEAR = 0.15  # the share of the gap, on each side of the target, in which events count as near


class Calibration(NamedTuple):
    """How a whole gap's events relate to its key frames."""

    contrast: Contrast
    usual_fit: float  # that of the whole recording
    lateness: float  # of the events, as a share of the gap

    @classmethod
    def of(cls, gap: Gap) -> "Calibration":
        prior = gap.contrast or fit_contrast([gap])
        if vibrates(gap.events.during(gap.span), gap.grid):
            return cls(Contrast(_USUAL_STEP, _USUAL_STEP, fit=prior.fit), prior.fit, 0.0)
        products = moments(gap, [prior.dark])[0]
        return cls(plausible(solve(products, prior), prior), prior.fit, lateness(products))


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


class Scalars(NamedTuple, Generic[Array]):
    """What holds for the whole new frame, each from about 0 to 1."""

    fraction: Array
    fit: Array
    usual_fit: Array
    lateness: Array
    coarseness: Array  # how many times the events' grid must be doubled to reach the working size
    step: Array  # the change that an event stands for


class Evidence(NamedTuple, Generic[Array]):
    """A `Moment` for the network: a window of H x W pixels, or a batch of windows."""

    keys: Array  # (2, any, any): both key frames' luminance, around the window too
    origin: Array  # (2, 1, 1): the window's corner in `keys`
    planes: Array  # `Planes`, stacked
    scalars: Array  # `Scalars`, stacked as (6, 1, 1)
    gains: Array  # (2, 1, 1): what each key frame has been multiplied by


class Inputs(NamedTuple, Generic[Array]):
    """`Evidence`, and the flows from which the network finds the motion."""

    keys: Array
    origin: Array
    planes: Array
    scalars: Array
    gains: Array
    guide_flows: Array  # (4, H/2, W/2): from the guide to the first key frame, then to the last
    even_flows: Array  # the same at constant speed, from the key frames alone


class Moment(NamedTuple):
    """What events and key frames say of one new frame, without any flow."""

    planes: Planes[np.ndarray]
    scalars: Scalars[float]
    gains: np.ndarray  # (2,): what brings each key frame to its overall brightness


class EventSums(NamedTuple):
    """Sums of events around a moment, at the padded working size."""

    change: np.ndarray  # of log brightness since the first key frame
    so_far: np.ndarray  # the number of events
    pending: np.ndarray
    recent: np.ndarray
    coming: np.ndarray


class GapFeatures:
    """The per-gap work at the working size: event totals and motion."""

    def __init__(self, gap: Gap, size: Size, calibration: Calibration) -> None:
        self.gap, self.size, self.calibration = gap, size, calibration
        self.padded = Size(*(-(-n // _PADDING) * _PADDING for n in size))
        self.half, self.quarter = (Size(*(n // k for n in self.padded)) for k in (2, 4))
        self.keys = first, last = [
            self.fit(luminance(k.image, size)) for k in (gap.first, gap.last)
        ]
        outer = [self.fit(luminance(k.image, size)) for k in (gap.before, gap.after) if k]
        mean, weights = (first + last) / 2, outer_weights(first, last, outer)
        self.quieting = sum(
            (weight * (image - mean) / 255 for weight, image in zip(weights, outer, strict=True)),
            np.zeros_like(mean),
        )

        self.halves = halves = [resize(key, self.half) for key in self.keys]
        self.forward = dis_flow(halves[0], halves[1], rough=True)
        self.backward = turned_back(self.forward)
        ratios = (backward_warp(halves[1], self.forward) + 4)[::3, ::3] / (halves[0] + 4)[::3, ::3]
        self.gain = float(np.median(ratios).clip(0.5, 2))

        on, off, dark, _ = calibration.contrast
        self.events = events = gap.events.during(gap.span)
        self.times, self.previous_times = _times(events.x, events.y, events.t, gap.span, gap.grid)
        self.cuts = [0, *np.searchsorted(self.times, np.arange(1, _STEPS) / _STEPS), len(events)]
        parts = (counts(events[a:b], gap.grid) for a, b in pairwise(self.cuts))
        self.running = [np.stack([on * a - off * b, a + b]) for a, b in accumulate(parts)]
        changes = [self.fit(change) for change, _ in self.running]
        totals = [blur(self.fit(count), 0.5) for _, count in self.running]
        self.count, self.log_first = totals[-1], np.log(first + dark)
        self.closing = np.log(last + dark) - self.log_first - changes[-1]

        mask = np.ones(gap.grid.shape, np.float32) if gap.mask is None else gap.mask
        self.seen = self.fit(mask.astype(np.float32, copy=False)) * bool(len(events))
        change = 4 * np.abs(last - first) + 5 * np.minimum(self.count, 1)
        self.active = (blur(change, 2) - 0.5).clip(0, 1)
        if len(events):
            guides = [
                self.guide(changes[n - 1], totals[n - 1], n / _STEPS) for n in range(1, _STEPS)
            ]
            small = min(self.half, within(self.padded, _CHAIN_PIXELS))
            self.trajectories = Trajectories([resize(i, small) for i in (first, *guides, last)])

    def fit(self, plane: np.ndarray) -> np.ndarray:
        """Any plane over the view, at the padded working size."""
        plane = resize(plane, self.size)
        right, below = self.padded.width - self.size.width, self.padded.height - self.size.height
        return cv2.copyMakeBorder(plane, 0, below, 0, right, cv2.BORDER_REPLICATE)

    def cut(self, plane: np.ndarray) -> np.ndarray:
        """A plane without its padding."""
        return plane[: self.size.height, : self.size.width]

    @cached_property
    def speeds(self) -> np.ndarray:
        """At half size, how far each pixel of the first key frame moves, in working pixels."""
        return 2 * cv2.magnitude(*cv2.split(self.forward))

    @cached_property
    def dull_gap(self) -> Gap:
        return dulled(self.gap)

    @cached_property
    def vibration(self) -> np.ndarray:
        """Above 1 where events reverse far oftener than the flow explains."""
        turns = cv2.medianBlur(reversals(self.dull_gap.events, self.gap.grid), 3)
        turns = resize(self.fit(cv2.dilate(turns, np.ones((7, 7)))), self.half)
        speed = blur(self.speeds, 2)
        excess = np.square(turns / (_SMOOTH_REVERSALS + speed / 2))
        return resize(blur(np.square(excess), 1), self.padded)

    def sums(self, fraction: float) -> EventSums:
        on, off, _, _ = self.calibration.contrast
        events, sums = self.events, np.zeros((len(EventSums._fields), *self.gap.grid.shape), "f4")
        whole_steps = min(int(fraction * _STEPS), _STEPS - 1)
        if whole_steps:
            sums[:2] = self.running[whole_steps - 1]
        times = self.times, self.previous_times
        _sum(events.x, events.y, events.p, *times, self.cuts[whole_steps], fraction, on, off, sums)
        found = EventSums(*map(self.fit, sums))
        return found._replace(so_far=blur(found.so_far, 0.5))

    def guide(self, change: np.ndarray, so_far: np.ndarray, fraction: float) -> np.ndarray:
        """Integrate from the first key frame; share out the closing error by the events so far."""
        share, dark = (so_far + fraction / 2) / (self.count + 0.5), self.calibration.contrast.dark
        log_light = self.log_first + change + share * self.closing
        return np.exp(log_light.clip(math.log(dark), math.log(255 + dark))) - dark

    def moment(self, fraction: float) -> Moment:
        on, off, dark, fit = self.calibration.contrast
        sums = self.sums(fraction)
        guide = self.guide(sums.change, sums.so_far, fraction)
        gains, slope = self._gains(guide, fraction), (guide + dark) / 255
        planes = Planes(
            guide=guide / 255,
            first=self.keys[0] * (gains[0] / 255),
            last=self.keys[1] * (gains[1] / 255),
            active=self.active,
            seen=self.seen,
            before=np.log(sums.so_far + 1),
            after=np.log(np.abs(self.count - sums.so_far) + 1),
            closing=self.closing * slope,
            pending=sums.pending * slope,
            recent=sums.recent * slope,
            coming=sums.coming * slope,
            quieting=self.quieting,
        )
        coarseness = max(np.log2(min(self.size, self.gap.size).width / self.gap.grid.width), 0)
        scalars = Scalars(
            fraction=fraction,
            fit=fit,
            usual_fit=self.calibration.usual_fit,
            lateness=12 * self.calibration.lateness,
            coarseness=coarseness,
            step=np.tanh((on + off) * 4**coarseness),
        )
        return Moment(planes, scalars, gains)

    def evidence(self, fraction: float) -> Evidence[np.ndarray]:
        planes, scalars, gains = self.moment(fraction)
        stacked = np.stack(planes, dtype=np.float32)
        return Evidence(
            keys=stacked[1:3],  # `first` and `last`
            origin=np.zeros((2, 1, 1), np.float32),
            planes=stacked,
            scalars=np.array(scalars, np.float32).reshape(-1, 1, 1),
            gains=gains.reshape(2, 1, 1),
        )

    def at(self, fraction: float) -> Inputs[np.ndarray]:
        """The network's inputs for one new frame."""
        evidence = self.evidence(fraction)
        guided = even = linear_flows(self.forward, self.backward, fraction)
        if len(self.events):
            guide = Planes(*evidence.planes).guide
            guided = self._guide_flows(guide, evidence.gains.ravel(), even, fraction)
        pairs = ([plane for flow in pair for plane in cv2.split(flow)] for pair in (guided, even))
        return Inputs(*evidence, *(2 * np.stack(planes) for planes in pairs))

    def _gains(self, guide: np.ndarray, fraction: float) -> np.ndarray:
        """What brings each key frame to the new frame's overall brightness.

        That changes evenly, unless most of the guide is brighter or darker than that: a flash.
        """
        gains = self.gain ** np.array([fraction, fraction - 1], np.float32)
        first, last = (key[::4, ::4] * gain for key, gain in zip(self.keys, gains, strict=True))
        ratios = np.sort((guide[::4, ::4] + 1) / (first + fraction * (last - first) + 1), None)
        low, middle, high = (ratios[len(ratios) * quarter // 4] for quarter in (1, 2, 3))
        certainty = min(10 * abs(min(max(1, low), high) - 1), 1)
        return gains * np.float32(middle**certainty)

    def _guide_flows(
        self,
        guide: np.ndarray,
        gains: np.ndarray,
        even: tuple[np.ndarray, np.ndarray],
        fraction: float,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The flows from the guide to both key frames, at half size."""
        guide, flows = 255 * resize(guide, self.half), []
        small = resize(guide, self.quarter)
        for n, chained in enumerate(self.trajectories.at(fraction)):
            key = self.halves[n] * gains[n]
            direct = resize_flow(dis_flow(small, resize(key, self.quarter), rough=True), self.half)
            chained = resize_flow(chained, self.half)
            # The direct flow is the more precise, where it has not lost a fast object.
            lost, found = (
                blur(cv2.absdiff(backward_warp(key, f), guide), 2) for f in (direct, chained)
            )
            flow = cv2.copyTo(chained, (1.2 * found + 1 < lost).view(np.uint8), direct)
            if self.gap.mask is not None:
                flow = even[n] + _continued(flow - even[n], self.seen)
            flows.append(flow)
        return flows[0], flows[1]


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
def _times(
    x: np.ndarray, y: np.ndarray, t: np.ndarray, span: tuple[int, int], grid: Size
) -> tuple[np.ndarray, np.ndarray]:
    """The share of the gap at which each event comes, and at which its pixel fired before."""
    times, previous = np.empty(len(t), np.float32), np.empty(len(t), np.float32)
    latest = np.zeros((grid.height, grid.width), np.float32)
    for i in range(len(t)):
        row, column = min(int(y[i] + 0.5), grid.height - 1), min(int(x[i] + 0.5), grid.width - 1)
        times[i] = (t[i] - span[0]) / (span[1] - span[0])
        previous[i], latest[row, column] = latest[row, column], times[i]
    return times, previous


@compiled
def _sum(
    x: np.ndarray,
    y: np.ndarray,
    p: np.ndarray,
    times: np.ndarray,
    previous: np.ndarray,
    summed: int,
    target: float,
    on: float,
    off: float,
    sums: np.ndarray,
) -> None:
    """Fill the planes of `EventSums`. The first two already hold the first `summed` events."""
    change, so_far, pending, recent, coming = range(5)
    near, now, far = np.searchsorted(times, target + np.array([-_NEAR, 0, _NEAR]), side="right")
    steps = np.array([-off, 0, on], np.float32)  # by polarity, plus one
    for i in range(summed, now):
        splat(sums, change, x[i], y[i], steps[p[i] + 1])
        splat(sums, so_far, x[i], y[i], 1.0)
    for i in range(near, far):
        nearness = 1 - abs(times[i] - target) / _NEAR
        splat(sums, recent if i < now else coming, x[i], y[i], steps[p[i] + 1] * nearness)
    waiting, count = np.empty(len(times) - now + 1, np.int32), 0
    for i in range(now, len(times)):  # Picked without a branch, which would often be mispredicted.
        waiting[count] = i
        count += previous[i] <= target
    for i in waiting[:count]:
        share = (target - previous[i]) / (times[i] - previous[i])
        splat(sums, pending, x[i], y[i], steps[p[i] + 1] * share)
