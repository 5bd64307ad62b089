"""A point's path through one gap, put together from the passes that were made over it."""

from typing import Any, NamedTuple

import numpy as np

from evslomo.models.tracker.smoothing import resampled

WORST_ERROR_PX = 3.0  # A place that is less certain is not given.
UNSEEN_PX = 1e3  # a spread that counts for nothing
_ARRIVED_PX = 2.5  # within which a pass must end to have followed the point all the way
_ASTRAY_PX = 6.0  # the spread at the end of a pass that found no point there
_LOST_PX = 2.0  # of spread, after which a pass that never arrives is not believed again
_STRAIGHT_STEPS = 16
# How the error is made up. With these, nine in ten true errors of the benchmark are under twice it.
_SPREAD_SHARE = 0.75  # The network's spread is that of one look, and a curve averages several.
_DISCORD_SHARE = 0.4  # of the distance between the two passes
_SWING_SHARE = 0.15  # of quick swings, which late events and smoothing distort
_UNCHECKED = 1.5  # times the spread, for a pass that no other confirms
_UNSENSED_PX = 0.1  # of motion that fires no events


class Pass(NamedTuple):
    """A point followed from one key frame (0 or 1): (T, 2) places and (T,) spreads over the gap."""

    key: int
    places: np.ndarray
    spreads: np.ndarray


class End(NamedTuple):
    """Where a key frame shows the point, and the error of that."""

    place: np.ndarray
    error: float


class Leg(NamedTuple):
    """(T, 2) places and (T,) errors at even times from key frame to key frame; NaN is unknown."""

    places: np.ndarray
    errors: np.ndarray


def straight(first: End, last: End) -> Leg:
    """For a point that moves too little to fire events."""
    shares = np.linspace(0, 1, _STRAIGHT_STEPS + 1)
    errors = np.interp(shares, (0, 1), (first.error, last.error))
    unsensed = 4 * shares * (1 - shares) * _UNSENSED_PX
    return Leg(resampled(np.array([first.place, last.place]), shares), np.hypot(errors, unsensed))


def fused(passes: list[Pass], ends: tuple[End | None, End | None]) -> Leg:
    """The mean of one or two passes, each as far as it can be believed."""
    shares = np.linspace(0, 1, max(len(each.places) for each in passes))
    passes = [Pass(key, *(resampled(curve, shares) for curve in rest)) for key, *rest in passes]
    tied = [_tied(each, ends[1 - each.key]) for each in passes]
    passes = list(filter(None, tied)) or [_doubted(each, ends[1 - each.key]) for each in passes]

    places = np.array([each.places for each in passes])
    spreads = np.array([each.spreads for each in passes])
    weights = 1 / (spreads**2 + 1e-6)
    weights /= weights.sum(0)
    mean = (weights[..., None] * places).sum(0)
    # A pass that counts for little says little against the mean.
    discord = np.hypot(*(places[0] - places[-1]).T) * 2 * weights.min(0)
    known = [end.error for end in ends if end]
    terms = [
        _SPREAD_SHARE * spreads.min(0) * (1 if len(passes) == 2 else _UNCHECKED),
        _DISCORD_SHARE * discord,
        _SWING_SHARE * _swing(mean),
        np.interp(shares, (0, 1), (known[0], known[-1])),
    ]
    errors = np.linalg.norm(terms, axis=0)
    return Leg(mean, np.where(errors < WORST_ERROR_PX, errors, np.nan))


def _tied(followed: Pass, end: End | None) -> Pass | None:
    """The pass bent to end exactly where the other key frame shows the point, if it got there."""
    if not end or np.hypot(*(miss := end.place - followed.places[followed.key - 1])) > _ARRIVED_PX:
        return None
    return followed._replace(places=followed.places + _way(followed)[:, None] * miss)


def _doubted(followed: Pass, end: End | None) -> Pass:
    """A pass that never arrived counts until it felt lost. If it never did, it went astray
    unawares, and is the less certain the further it went."""
    order = slice(None, None, 1 - 2 * followed.key)
    lost = np.maximum.accumulate(followed.spreads[order] > _LOST_PX)[order]
    miss_px = np.hypot(*(end.place - followed.places[followed.key - 1])) if end else _ASTRAY_PX
    astray_px = 0 if lost.any() else miss_px
    spreads = np.hypot(followed.spreads, astray_px * _way(followed))
    return followed._replace(spreads=np.where(lost, UNSEEN_PX, spreads))


def _way(followed: Pass) -> np.ndarray:
    """From 0 where a pass starts to 1 where it ends."""
    return np.abs(np.linspace(0, 1, len(followed.places)) - followed.key)


def _swing(places: np.ndarray) -> np.ndarray:
    """How far a path strays from its own average around each time, as in a bounce or a buzz."""
    reach = len(places) // 8
    window = np.hanning(2 * reach + 1) / reach

    def averaged(values: np.ndarray, mode: Any) -> np.ndarray:
        return np.convolve(np.pad(values, reach, "reflect", reflect_type=mode), window, "valid")

    squares = sum((axis - averaged(axis, "odd")) ** 2 for axis in places.T)
    return np.sqrt(averaged(np.asarray(squares), "even"))
