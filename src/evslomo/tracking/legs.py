"""A point's path through one gap, put together from the passes that were made over it."""

from typing import NamedTuple

import numpy as np

from evslomo.models.tracker.smoothing import resampled

WORST_ERROR_PX = 3.0  # A place that is less certain is not given.
UNSEEN_PX = 1e3  # a spread that counts for nothing
_ARRIVED_PX = 2.5  # within which a pass must end to have followed the point all the way
_LOST_PX = 4.0  # of spread, after which a pass that never arrives is not believed again
_STRAIGHT_STEPS = 16
# How the error is made up. With these, nine in ten true errors of the benchmark are under twice it.
_SPREAD_SHARE = 0.6  # The network's spread is that of one look, and a curve averages several.
_DISCORD_SHARE = 0.4  # of the distance between the two passes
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
    tied = [_tied(each, end) for each in passes if (end := ends[1 - each.key])]
    passes = [each for each in tied if each] or [_until_lost(each) for each in passes]

    places = np.array([each.places for each in passes])
    spreads = np.array([each.spreads for each in passes])
    weights = (spreads**2 + 1e-6) ** -1 + 1e-12
    mean = (weights[..., None] * places).sum(0) / weights.sum(0)[:, None]
    believed = (spreads < _LOST_PX).sum(0) == 2
    # The pass that counts for less says less against the mean.
    discord = np.hypot(*(places[0] - places[-1]).T) * 2 * weights.min(0) / weights.sum(0)
    spread = _SPREAD_SHARE * spreads.min(0) * np.where(believed, 1, _UNCHECKED)
    of_ends = np.interp(shares, (0, 1), [(ends[k] or ends[1 - k]).error for k in (0, 1)])  # type: ignore[union-attr]
    errors = np.sqrt(spread**2 + (_DISCORD_SHARE * believed * discord) ** 2 + of_ends**2)
    errors[~(errors < WORST_ERROR_PX)] = np.nan
    return Leg(mean, errors)


def _tied(followed: Pass, end: End) -> Pass | None:
    """The pass bent to end exactly where the other key frame shows the point, if it got there."""
    miss = end.place - followed.places[followed.key - 1]
    if np.hypot(*miss) > _ARRIVED_PX:
        return None
    way = np.abs(np.linspace(0, 1, len(followed.places)) - followed.key)
    return followed._replace(places=followed.places + way[:, None] * miss)


def _until_lost(followed: Pass) -> Pass:
    order = slice(None, None, 1 - 2 * followed.key)
    lost = np.maximum.accumulate(followed.spreads[order] > _LOST_PX)[order]
    return followed._replace(spreads=np.where(lost, UNSEEN_PX, followed.spreads))
