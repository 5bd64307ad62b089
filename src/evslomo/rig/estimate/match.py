"""How well events match frame differences under a rig, and the rig nearby that does best."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import cv2
import numpy as np

from evslomo.core import Size
from evslomo.imaging.images import blur, resize
from evslomo.rig.clock import Clock
from evslomo.rig.estimate.event_totals import IMBALANCE, EventTotals
from evslomo.rig.estimate.frame_changes import FrameChanges, band_pass
from evslomo.rig.estimate.pose import DRIFT, PERSPECTIVE, READOUT, SPATIAL, Pose, flow_px
from evslomo.rig.geometry import inside, rescale

_SIGMA = 1.0
"""The blur of both sides, in cells. It averages out the steps of single events."""
_SPARSE = np.s_[..., ::2, ::2]
"""After the blur, every second cell says as much as all do."""
_CELLS_A_SAMPLE = 12 * _SIGMA**2
"""The cells that the blur merges into one independent value: about 4 pi sigma squared."""
_OVERSAMPLING = 1.5
"""Frame pixels kept across a cell: enough to interpolate, and few enough not to alias."""
_MOST_OVERSHOOT = 0.6
"""In thresholds. On average, light has moved half a threshold past a pixel's latest event."""
_TRUSTED = 0.7
"""Gaps that correlate at least this share as well as the best have full weight."""
_LEAST_TRUST = 0.05
"""The weight of gaps that do not correlate: a better pose may still win them over."""
_STILL_WORTH = 0.1
"""The worth of a place where the frames do not change, as a share of the mean place's."""
_USUAL_PERSPECTIVE, _USUAL_DRIFT_PPM = 0.05, 200
"""Sizes that cameras side by side, and quartz clocks, seldom exceed. Fits are drawn to within."""
_LONGEST_STEP, _SHORTEST_STEP = 1.5, 0.004
"""The optimiser's limits, in units over which the loss is about quadratic."""


class Match:
    """Frame differences and event sums, compared on the event camera's cells near one pose.

    What both cameras see, the worth of each kind of event and the weight of each cell are
    settled at that pose, so that the scores of poses close to it can be compared.
    """

    def __init__(self, changes: FrameChanges, totals: EventTotals, pose: Pose) -> None:
        geometry, frame = pose.geometry, pose.first_geometry.frame_size
        self.totals, self.centres = totals, totals.centres
        covered = totals.covers(pose.clock.to_events(changes.times_us))
        self.times_us, self.interval_us = changes.times_us[covered], changes.interval_us
        self.covered = covered
        shrink = max(
            geometry.scale * totals.cell_px / _OVERSAMPLING, frame.width / changes.images.shape[2]
        )
        self.size = Size(*(max(1, round(side / shrink)) for side in frame))
        self.images = [resize(image, self.size) for image in changes.images[covered]]
        self.spots = geometry.project(self.centres)
        self.shared = inside(self.spots, frame).astype(np.float32)

        frames = self._frames(pose)
        kinds = np.stack([self._events(pose, g)[:, 0] for g in np.eye(3, dtype=np.float32)], -1)
        self.gains = self._fit_gains(frames, kinds)
        self.weights = self._weigh(frames, kinds @ self.gains)

    def _stack(self, images: list[np.ndarray]) -> np.ndarray:
        passed = [band_pass(image * self.shared, _SIGMA) for image in images]
        return np.array(passed, np.float32).reshape(-1, *self.shared.shape) * self.shared

    def _frames(self, pose: Pose) -> np.ndarray:
        """(gaps, h, w): the frames' changes as the event camera would see them."""
        spots = pose.geometry.project(self.centres)
        table = rescale(spots, pose.first_geometry.frame_size, self.size).astype(np.float32)
        x, y = cv2.split(table)
        edge = cv2.BORDER_REPLICATE
        return self._stack([cv2.remap(i, x, y, cv2.INTER_LINEAR, None, edge) for i in self.images])

    def _events(self, pose: Pose, gains: np.ndarray, rate: bool = False) -> np.ndarray:
        """(gaps, 1, h, w): the events' sums; with `rate`, their derivative by time as well."""
        clock = pose.clock
        delay = self._delay_us(clock, pose) if any(clock.readout_us) else 0.0
        gaps = clock.to_events(self.times_us)
        planes = [p for gap in gaps for p in self.totals.between(gap, gains, delay)[: 1 + rate]]
        return self._stack(planes).reshape(len(gaps), 1 + rate, *self.shared.shape)

    def _delay_us(self, clock: Clock, pose: Pose) -> np.ndarray:
        size = pose.first_geometry.frame_size
        x, y = np.moveaxis(np.clip(self.spots, 0, size), -1, 0)
        return clock.delay_us(x, y, size)

    def _fit_gains(self, frames: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        """The worth of OFF events and of the latest polarity, within what sensors allow."""
        trust = np.maximum(correlations(frames, kinds @ self.totals.net), 0)[:, None, None] + 1e-3
        target = (frames * trust)[_SPARSE].ravel()
        design = (kinds[:, ::2, ::2] * trust[..., None]).reshape(-1, 3).astype(float)
        on, off, latest = np.linalg.lstsq(design.T @ design, design.T @ target)[0]
        if on <= 0:
            return self.totals.net
        off = np.clip(off / on, -IMBALANCE, -1 / IMBALANCE)
        return np.array([1, off, np.clip(latest / on, 0, _MOST_OVERSHOOT)], np.float32)

    def _weigh(self, frames: np.ndarray, events: np.ndarray) -> np.ndarray:
        """Trust a place in a gap more where the frames change much, and less where the two
        disagree, as at cuts, drop-outs, glare and parallax."""
        if not len(frames):
            return frames

        def local(values: np.ndarray) -> np.ndarray:
            energy = np.array([blur(image**2, 3) for image in values])
            return energy / (energy.mean() + 1e-12)

        gain = np.sum(frames * events) / (np.sum(events**2) + 1e-12)
        each = correlations(frames, events)
        full = _TRUSTED * max(each.max(), _LEAST_TRUST)
        trust = np.clip(each / full, _LEAST_TRUST, 1)[:, None, None]
        worth = (local(frames) + _STILL_WORTH) / (local(frames - gain * events) + 1)
        return (trust * np.sqrt(worth)).astype(np.float32)

    def pair(self, pose: Pose) -> tuple[np.ndarray, np.ndarray]:
        """The frames' changes and the events' sums, both (gaps, h, w)."""
        return self._frames(pose), self._events(pose, self.gains)[:, 0]

    def agreement(self, pose: Pose, share: float = 0.9) -> float:
        """The mean correlation of the best `share` of the gaps; the rest may be cuts or lost."""
        each = np.sort(correlations(*self.pair(pose)))
        return float(each[int(len(each) * (1 - share)) :].mean()) if len(each) else 0.0

    def slopes(self, pose: Pose) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Weighted changes and sums at unit length, each (gaps, h, w), and (3, gaps, h, w)
        derivatives: of the changes by x and y in event pixels, and of the sums by time."""
        frames = self._frames(pose)
        events, rate = self._events(pose, self.gains, rate=True).swapaxes(0, 1)
        edged = np.pad(frames, ((0, 0), (1, 1), (1, 1)), "edge") / (2 * self.totals.cell_px)
        by_x = edged[:, 1:-1, 2:] - edged[:, 1:-1, :-2]
        by_y = edged[:, 2:, 1:-1] - edged[:, :-2, 1:-1]
        by_frames = self.weights / (np.linalg.norm(frames * self.weights) + 1e-12)
        by_events = self.weights / (np.linalg.norm(events * self.weights) + 1e-12)
        slopes = np.stack([by_x * by_frames, by_y * by_frames, rate * by_events])
        return frames * by_frames, events * by_events, slopes

    def _linearise(self, pose: Pose, terms: list[int]) -> tuple[float, np.ndarray, np.ndarray]:
        """The log of the unexplained share, its gradient and its Gauss-Newton Hessian."""
        frames, events, slopes = self.slopes(pose)
        by_x, by_y, by_time = slopes[_SPARSE]
        jacobian = np.empty((len(terms), *by_time.shape))
        for column, term in zip(jacobian, terms, strict=True):
            if term in SPATIAL:
                flow = flow_px(term, self.centres[::2, ::2], pose.first_geometry.event_size)
                column[:] = by_x * flow[..., 0] + by_y * flow[..., 1]
            elif term in READOUT:
                unit = replace(
                    pose.first_clock, readout_us=(term == READOUT[0], term == READOUT[1])
                )
                column[:] = by_time * self._delay_us(unit, pose)[_SPARSE]
            else:
                elapsed_s = (self.times_us.mean(1) - pose.pivot_us) * 1e-6
                column[:] = by_time * (elapsed_s[:, None, None] if term in DRIFT else 1)
        jacobian = jacobian.reshape(len(terms), by_time.size)
        a, b = frames[_SPARSE].ravel(), events[_SPARSE].ravel()
        norm_a, norm_b = np.linalg.norm(a) + 1e-12, np.linalg.norm(b) + 1e-12
        a, b, spatial = a / norm_a, b / norm_b, np.isin(terms, SPATIAL)
        r = float(np.clip(a @ b, 1e-3, 0.9999))
        on_a, on_b = jacobian @ a, jacobian @ b
        slope = np.where(spatial, (on_b - r * on_a) / norm_a, (on_a - r * on_b) / norm_b)
        scale = np.where(spatial, r / norm_a, -1 / norm_b)
        hessian = 2 * np.outer(scale, scale) * (jacobian @ jacobian.T) / (1 - r * r)
        return np.log(1 - r * r), -2 * r * slope / (1 - r * r), hessian

    def improve(self, pose: Pose, free: Sequence[int], steps: int = 8) -> tuple[Pose, float]:
        """The best pose nearby that differs only in the `free` terms, and its unexplained share."""
        if not self.images:
            return pose, 1.0
        terms, size = list(free), pose.first_geometry.event_size
        unit, usual = np.array([self._scales(term, size) for term in terms]).reshape(-1, 2).T
        prior = 2 / (self.samples(pose) * usual**2) * unit**2

        def at(point: np.ndarray) -> Pose:
            return pose.without(terms).plus(terms, point * unit)

        def measure(point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
            loss, slope, hessian = self._linearise(at(point), terms)
            hessian = hessian * np.outer(unit, unit) + np.diag(prior + 1e-6)
            return loss + prior @ point**2 / 2, slope * unit + prior * point, hessian

        point, loss = _minimise(measure, pose.terms[terms] / unit, steps)
        return at(point), float(np.exp(loss))

    def _scales(self, term: int, size: Size) -> tuple[float, float]:
        """The step in a term that can be trusted, and the size that rigs seldom exceed."""
        tick_us = self.totals.tick_us
        if term in SPATIAL:
            cell = 2 * _SIGMA * self.totals.cell_px / np.hypot(*size)
            return cell, _USUAL_PERSPECTIVE if term in PERSPECTIVE else np.inf
        if term in DRIFT:
            span_s = max(np.ptp(self.times_us) * 1e-6, 1e-3)
            return 2 * tick_us / span_s, _USUAL_DRIFT_PPM
        return (2 * tick_us, self.interval_us) if term in READOUT else (tick_us, np.inf)

    def samples(self, pose: Pose) -> float:
        """About how many independent values carry the signal."""
        energy = (self._frames(pose) * self.weights).astype(float) ** 2
        return max(energy.sum() ** 2 / (np.sum(energy**2) + 1e-30) / _CELLS_A_SAMPLE, 1)


def correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of each pair of images in two (gaps, h, w) stacks of zero mean."""
    both, one, other = (
        np.einsum("khw,khw->k", a, b)
        for a, b in ((first, second), (first, first), (second, second))
    )
    return both / (np.sqrt(one) * np.sqrt(other) + 1e-12)


def _minimise(
    measure: Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]],
    start: np.ndarray,
    steps: int,
) -> tuple[np.ndarray, float]:
    """The best point found and its loss. `measure` gives loss, gradient and a rough Hessian.

    Variables are in units over which the loss is about quadratic. BFGS corrects the first Hessian:
    noise in the events inflates it, so that Gauss-Newton steps alone would crawl where a shift in
    time can stand in for one in space.
    """
    point, reach = start, _LONGEST_STEP
    loss, slope, hessian = measure(point)
    for _ in range(steps):
        step = -np.linalg.solve(hessian, slope)
        length = np.abs(step).max(initial=0)
        if min(length, reach) < _SHORTEST_STEP:
            break
        step *= min(1, reach / length)
        new_loss, new_slope, _ = measure(point + step)
        expected, found = hessian @ step, new_slope - slope
        curvature = step @ expected
        if step @ found < 0.2 * curvature:  # Powell's damping keeps the Hessian definite.
            found = expected + (found - expected) * 0.8 * curvature / (curvature - step @ found)
        hessian = hessian + np.outer(found, found) / (step @ found)
        hessian -= np.outer(expected, expected) / curvature
        if new_loss < loss + 1e-4:
            point, loss, slope = point + step, new_loss, new_slope
        else:
            reach = np.abs(step).max() / 2
    return point, loss
