"""Smooth motion needs the network only at a few *knots* of a gap, with fields interpolated between.

How many is decided from the gap alone, so a frame never depends on which others were asked for.
"""

import threading
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from evslomo.imaging.images import resize
from evslomo.models.guided.compose import Fields, compose_image
from evslomo.models.guided.features import GapFeatures

# Steps a gap, and the largest miss at the probes, over the frames' own error, that they suit.
_STEPS = {4: 0.25, 8: 0.7, 16: 3.0}
_MOST_ERROR = 50.0  # in squared grey levels; key frames may differ by more, but events mend that
_VIBRATING_PIXELS = 100
_MOST_JOLT_PX = 0.06  # root mean square
_FEWEST_EVENTS = 300  # Fewer come unevenly by chance.
PROBES = (0.25, 0.5, 0.75)
_EVERY_FRAME = 0  # in place of a number of steps
_SNAPPED_STEPS = 16
_SNAP = 1e-3  # a time this close to a knot, as a share of the gap, is that knot
_KEPT_PIXELS = 2_000_000  # of knots that earlier frames needed

Evaluate = Callable[[Sequence[float]], list[Fields[np.ndarray]]]
"""Runs the network for some fractions of a gap."""


class Knots:
    """A gap's fields at any time."""

    def __init__(self, features: GapFeatures) -> None:
        self.features = features
        self._steps: int | None = None
        self._kept: dict[float, Fields[np.ndarray]] = {}
        self._lock = threading.Lock()  # Threads share a gap, and should not repeat its probes.

    def at(self, fractions: Sequence[float], evaluate: Evaluate) -> list[Fields[np.ndarray]]:
        with self._lock:
            around = [self._around(fraction, evaluate) for fraction in fractions]
            times = {time for pair in around for time in pair} - {0, 1}
            knots = {time: self._kept[time] for time in times & self._kept.keys()}
        missing = sorted(times - knots.keys())
        knots |= zip(missing, evaluate(missing), strict=True)
        with self._lock:
            self._keep({time: knots[time] for time in missing if self._steps or time in PROBES})
        return [between(knots, *pair, time) for pair, time in zip(around, fractions, strict=True)]

    def _around(self, fraction: float, evaluate: Evaluate) -> tuple[float, float]:
        """The knots before and after a time; they are the same if it is one."""
        nearest = round(fraction * _SNAPPED_STEPS) / _SNAPPED_STEPS
        fraction = nearest if abs(fraction - nearest) < _SNAP and 0 < nearest < 1 else fraction
        if fraction in PROBES:
            return fraction, fraction
        if self._steps is None:
            missing = [time for time in PROBES if time not in self._kept]
            self._kept |= zip(missing, evaluate(missing), strict=True)
            self._steps = self._needed_steps(self._kept)
        if self._steps == _EVERY_FRAME or (0 < fraction < 1 and fraction * self._steps % 1 == 0):
            return (min(max(fraction, 1e-6), 1 - 1e-6),) * 2
        earlier = min(int(fraction * self._steps), self._steps - 1)
        return earlier / self._steps, (earlier + 1) / self._steps

    def _keep(self, knots: dict[float, Fields[np.ndarray]]) -> None:
        """Frames come in order, so knots before these are let go where memory matters."""
        passed = sorted(time for time in self._kept if time < min(knots, default=0))
        for time in passed[: -(_KEPT_PIXELS // self.features.padded.pixels) - 1]:
            del self._kept[time]
        self._kept |= knots

    def _needed_steps(self, probes: dict[float, Fields[np.ndarray]]) -> int:
        """Judged by how well each probe can be told from its neighbours.

        That miss is weighed against how much the two warped key frames differ, which is about the
        error that the frames have in any case.
        """
        features = self.features
        if np.count_nonzero(features.vibration > 1) > _VIBRATING_PIXELS:
            return _EVERY_FRAME  # The probes may all catch it at one phase.
        first, last = (cv2.convertScaleAbs(features.cut(key)) for key in features.keys)

        def distance(*pair: Fields[np.ndarray]) -> float:
            a, b = (compose_image(first, last, fields, features.size) for fields in pair)
            return cv2.norm(a, b, cv2.NORM_L2SQR)

        miss = np.mean(
            [distance(probes[t], between(probes, t - 0.25, t + 0.25, t)) for t in PROBES]
        )
        middle, sides = probes[0.5], np.eye(2, dtype=np.float32)[..., None, None]
        error = distance(*(middle._replace(warped=side * middle.warped.sum(0)) for side in sides))
        error = min(error, _MOST_ERROR * features.size.pixels)
        enough = (steps for steps, limit in _STEPS.items() if miss <= limit * error)
        return next(
            (steps for steps in enough if self._jolt_px(steps) < _MOST_JOLT_PX), _EVERY_FRAME
        )

    def _jolt_px(self, steps: int) -> float:
        """How far things get from an even pace between knots, which the probes cannot see.

        Events come in step with the way that is travelled.
        """
        features, times = self.features, np.linspace(0, 1, 65)
        if len(features.times) < _FEWEST_EVENTS:
            return 0
        done = np.searchsorted(features.times, times) / len(features.times)
        knots = np.s_[:: 64 // steps]
        uneven = done - np.interp(times, times[knots], done[knots])
        way_px = np.average(features.speeds, weights=resize(features.count, features.half))
        return float(uneven.std() * way_px)


def between(
    knots: dict[float, Fields[np.ndarray]], earlier: float, later: float, fraction: float
) -> Fields[np.ndarray]:
    """Fields at a time between two knots, of which one may be a key frame, at 0 or 1.

    Flows are interpolated as parabolas, which is exact for constant acceleration.
    """
    if earlier == later:
        return knots[earlier]
    share = (fraction - earlier) / (later - earlier)
    ends = [
        knots.get(time) or _at_key(knots[other], time)
        for time, other in ((earlier, later), (later, earlier))
    ]
    times = (earlier or later, later if later < 1 else earlier)

    to_first = to_last = np.zeros(1, np.float32)
    for fields, time, weight in zip(ends, times, (1 - share, share), strict=True):
        # Per unit of time, each flow changes evenly along a parabola.
        first_rate, last_rate = fields.to_first / time, fields.to_last / (1 - time)
        bend = (fraction - time) * (first_rate + last_rate)
        to_first = to_first + weight * fraction * (first_rate - bend)
        to_last = to_last + weight * (1 - fraction) * (last_rate + bend)
    rest = (_mixed(a, b, share) for a, b in zip(ends[0][2:], ends[1][2:], strict=True))
    return Fields(to_first, to_last, *rest)


def _at_key(nearest: Fields[np.ndarray], key: float) -> Fields[np.ndarray]:
    """The fields that give a key frame as it is, with the flows of the nearest knot."""
    both, none = np.zeros_like(nearest.warped), np.zeros_like(nearest.residual)
    warped, unmoved, moves = both, both.copy(), nearest.warped.sum(0).clip(0, 1)
    warped[int(key)], unmoved[int(key)] = moves, 1 - moves
    return Fields(nearest.to_first, nearest.to_last, warped, unmoved, none, none, none)


def _mixed(a: np.ndarray, b: np.ndarray, share: float) -> np.ndarray:
    rows = (-1, a.shape[-1])
    return cv2.addWeighted(a.reshape(rows), 1 - share, b.reshape(rows), share, 0).reshape(a.shape)
