"""The network runs only at a few *knots* of a gap, and its results are interpolated between them.

Motion needs fewer knots than the blend does. How many is decided from the gap alone, so a frame
never depends on which others were asked for.
"""

import math
from typing import TypeVar

import cv2
import numpy as np

from evslomo.imaging.images import resize
from evslomo.models.guided.compose import Fields, compose_image
from evslomo.models.guided.features import GapFeatures
from evslomo.models.guided.network import Course

_EVERY_FRAME = math.inf  # in place of a number of steps
PROBES = (0.25, 0.5, 0.75)
_MOTION_STEPS = (4, 8, 16)
# A jolt is lost in the flow's own error up to this root mean square, plus a share of the way.
_MOST_JOLT_PX, _MOST_JOLT = 0.04, 0.005
_FEWEST_EVENTS = 300  # Fewer come unevenly by chance.
_VIBRATING_PIXELS = 100
# Steps a gap, and the largest miss at the probes, over the frames' own error, that they suit.
_BLEND_STEPS = {4: 0.25, 8: 0.7, 16: 3.0}
_MOST_ERROR = 50.0  # in squared grey levels; key frames may differ by more, but events mend that
_SNAPPED_STEPS = 16
_SNAP = 1e-3  # a time this close to a knot, as a share of the gap, is that knot

Knot = TypeVar("Knot", Course[np.ndarray], Fields[np.ndarray])


def snapped(fraction: float) -> float:
    nearest = round(fraction * _SNAPPED_STEPS) / _SNAPPED_STEPS
    return nearest if abs(fraction - nearest) < _SNAP and 0 < nearest < 1 else fraction


def around(fraction: float, steps: float) -> tuple[float, float]:
    """The knots or key frames before and after a time; they are the same if it is a knot."""
    if steps == _EVERY_FRAME or (0 < fraction < 1 and fraction * steps % 1 == 0):
        return (min(max(fraction, 1e-6), 1 - 1e-6),) * 2
    earlier = min(int(fraction * steps), steps - 1)
    return earlier / steps, (earlier + 1) / steps


def motion_steps(features: GapFeatures) -> float:
    """The fewest between which things keep an even pace.

    Events come in step with the way that is travelled.
    """
    if np.count_nonzero(features.vibration > 1) > _VIBRATING_PIXELS:
        return _EVERY_FRAME
    if len(features.times) < _FEWEST_EVENTS:
        return _MOTION_STEPS[0]
    times = np.linspace(0, 1, 65, dtype=np.float32)
    done = np.searchsorted(features.times, times) / len(features.times)
    way_px = np.average(features.speeds, weights=resize(features.count, features.half))
    for steps in _MOTION_STEPS:
        knots = np.s_[:: 64 // steps]
        uneven = done - np.interp(times, times[knots], done[knots])
        if uneven.std() * way_px < _MOST_JOLT_PX + _MOST_JOLT * way_px:
            return steps
    return _EVERY_FRAME


def blend_steps(features: GapFeatures, probes: dict[float, Fields[np.ndarray]]) -> float:
    """Judged by how well each probe can be told from its neighbours.

    That miss is weighed against how much the two warped key frames differ, which is about the
    error that the frames have in any case.
    """
    first, last = (cv2.convertScaleAbs(features.cut(key)) for key in features.keys)

    def distance(*pair: Fields[np.ndarray]) -> float:
        a, b = (
            compose_image(first, last, fields, features.size, mode=cv2.INTER_LINEAR)
            for fields in pair
        )
        return cv2.norm(a, b, cv2.NORM_L2SQR)

    miss = np.mean([distance(probes[t], between(probes, t - 0.25, t + 0.25, t)) for t in PROBES])
    middle, sides = probes[0.5], np.eye(2, dtype=np.float32)[..., None, None]
    error = distance(*(middle._replace(warped=side * middle.warped.sum(0)) for side in sides))
    error = min(error, _MOST_ERROR * features.size.pixels)
    return next((n for n, limit in _BLEND_STEPS.items() if miss <= limit * error), _EVERY_FRAME)


def between(knots: dict[float, Knot], earlier: float, later: float, fraction: float) -> Knot:
    """At a time between two knots, of which one may be a key frame, at 0 or 1.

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
    for end, time, weight in zip(ends, times, (1 - share, share), strict=True):
        # Per unit of time, each flow changes evenly along a parabola.
        first_rate, last_rate = end.to_first / time, end.to_last / (1 - time)
        bend = (fraction - time) * (first_rate + last_rate)
        to_first = to_first + weight * fraction * (first_rate - bend)
        to_last = to_last + weight * (1 - fraction) * (last_rate + bend)
    rest: list[np.ndarray] = [
        _mixed(a, b, share) for a, b in zip(ends[0][2:], ends[1][2:], strict=True)
    ]
    return type(ends[0])(to_first, to_last, *rest)


def _at_key(nearest: Knot, key: float) -> Knot:
    """What gives a key frame as it is, with the flows of the nearest knot."""
    if isinstance(nearest, Course):
        return nearest
    both, none = np.zeros_like(nearest.warped), np.zeros_like(nearest.residual)
    warped, unmoved, moves = both, both.copy(), nearest.warped.sum(0).clip(0, 1)
    warped[int(key)], unmoved[int(key)] = moves, 1 - moves
    return Fields(nearest.to_first, nearest.to_last, warped, unmoved, none, none, none)


def _mixed(a: np.ndarray, b: np.ndarray, share: float) -> np.ndarray:
    rows = (-1, a.shape[-1])
    return cv2.addWeighted(a.reshape(rows), 1 - share, b.reshape(rows), share, 0).reshape(a.shape)
