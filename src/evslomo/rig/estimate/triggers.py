"""Clocks from the pulses that the frame camera sends to the event camera's trigger input."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from evslomo.core import FrameStream, Triggers
from evslomo.core.compiled import compiled
from evslomo.rig.clock import Clock, Pulses
from evslomo.rig.estimate.propose_clocks import EventRate

_SLACK = 0.25
"""How far a pulse may be from its due time, in frame intervals: half way to being ambiguous."""
_LEAST_PAIRED = 0.7
"""The share of the frames that must have a pulse. Pulses of another device pair fewer."""
_LEAST_EXPOSURE = 0.05
"""Pulses shorter than this many frame intervals are taken to mark only the start of a frame."""
_LONGEST_PULSE = 0.98
"""In frame intervals. An edge with no partner makes a "pulse" that lasts a whole one."""
_RATE_ERROR = 0.01
"""The share by which a video's stated rate may be off; 29.97 called 30 is a tenth of this."""
_SKIPPED = 1.5
"""A wait of more frame intervals than this means that a frame or an edge is missing."""
_MOST_DROPS = 3
"""Lost frames that can be placed; the ways to place them grow as a power of this."""
_SPARE_JUMPS = 5
"""Jumps in the picture that are tried as places of a loss, beyond one for each lost frame."""
_PLACINGS = 3
"""Ways to place the lost frames that go on to be matched with the content."""
_MOST_KNOTS = 2_000_000
"""Paired frames over all pairings. It bounds memory where pulses far outlast the frames."""


def pairings(
    triggers: Triggers, frames: FrameStream, activity: np.ndarray, rate: EventRate
) -> list[Pulses]:
    """The ways that pair the most frames, if that is most of them; short pulses come first.

    Even pulses fit even frames at several shifts. Only the content can choose among those.
    """
    found = []
    trains = _trains(triggers, frames.interval_us)
    for starts, widths in sorted(trains, key=lambda train: np.median(train[1])):
        found += _pair(starts, widths, frames, frames.times_us)
        for unhidden in _with_hidden_drops(starts, frames, activity, rate):
            found += _pair(starts, widths, frames, unhidden)
    most = max([p.paired for p in found] + [_LEAST_PAIRED * len(frames), 2])
    return [p for p in found if p.paired == most]


def likeliest(
    pulses: list[Pulses], times_us: np.ndarray, activity: np.ndarray, rate: EventRate, count: int
) -> list[Pulses]:
    """The `count` pairings under which the events' rate follows the frames' activity best."""
    times = np.array([each.clock.to_events(times_us) for each in pulses])
    return [pulses[n] for n in np.sort(np.argsort(-rate.likeness(times, activity))[:count])]


def _trains(triggers: Triggers, interval_us: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The starts and widths of the pulses on each channel, taken as high and as low."""
    for channel in np.unique(triggers.channel):
        for leading in (True, False):
            starts, ends = (
                np.sort(triggers.t[(triggers.channel == channel) & (triggers.rising == rising)])
                for rising in (leading, not leading)
            )
            widths = np.zeros_like(starts)
            if len(ends) > len(starts) / 2:
                widths = np.append(ends, 2**62)[np.searchsorted(ends, starts)] - starts
            whole = widths < _SKIPPED * interval_us
            if whole.sum() >= 2 and np.median(widths) < _LONGEST_PULSE * interval_us:
                yield starts[whole], widths[whole]


def _with_hidden_drops(
    starts: np.ndarray, frames: FrameStream, activity: np.ndarray, rate: EventRate
) -> list[np.ndarray]:
    """The frames' times with room for a few lost frames that those times do not show.

    Spare pulses may belong where the picture jumps; these are the likeliest few such places.
    """
    interval, elapsed = round(frames.interval_us), frames.times_us - frames.times_us[0]
    spare = round((np.ptp(starts) - elapsed[-1]) / interval)
    if not 1 <= spare <= _MOST_DROPS or len(activity) <= _SPARE_JUMPS:
        return []
    speed = activity / np.diff(elapsed)
    jumps = np.sort(np.argsort(-speed / (_running_median(speed) + 1e-15))[: spare + _SPARE_JUMPS])
    lost = [np.searchsorted(gaps, np.arange(len(frames))) for gaps in combinations(jumps, spare)]
    times = elapsed + np.array(lost) * interval
    pace = np.ptp(starts) / (elapsed[-1] + spare * interval)
    return list(times[np.argsort(-rate.likeness(starts[0] + times * pace, activity))[:_PLACINGS]])


def _running_median(values: np.ndarray) -> np.ndarray:
    return np.median(sliding_window_view(np.pad(values, 2, "reflect"), 5), axis=1)


@compiled
def _pulse_of_each_frame(
    starts: np.ndarray, times: np.ndarray, offset: int, slack: float
) -> np.ndarray:
    """Indices into `starts`, or -1. The offset is kept up to date, so that drift does no harm."""
    pulses, n = np.full(len(times), -1), np.searchsorted(starts, times[0] + offset - int(slack))
    for i in range(len(times)):
        due = times[i] + offset
        while n + 1 < len(starts) and abs(starts[n + 1] - due) <= abs(starts[n] - due):
            n += 1
        if n < len(starts) and abs(starts[n] - due) < slack:
            pulses[i], offset = n, starts[n] - times[i]
            n += 1
    return pulses


def _pair(
    starts: np.ndarray, widths: np.ndarray, frames: FrameStream, times_us: np.ndarray
) -> list[Pulses]:
    """`times_us` are the frames' times, with any frames that they hide counted in."""
    slack = _SLACK * np.diff(times_us).min(initial=round(frames.interval_us))
    if np.median(np.diff(starts)) < 2 * slack:  # So fast a signal would fit at any shift.
        return []
    # The first pulse may be a few frames late, and the last a few frames early.
    shortest_us = (1 - _RATE_ERROR) * np.ptp(times_us)
    room = starts + shortest_us <= starts[-1] + _MOST_DROPS * frames.interval_us
    offsets = np.append(starts[room] - times_us[0], starts[0] - times_us[1 : _MOST_DROPS + 1])
    most = 2
    best: dict[tuple[int, int], tuple[int, np.ndarray, np.ndarray]] = {}
    for offset in offsets:
        pulses = _pulse_of_each_frame(starts, times_us, offset, slack)
        paired = np.flatnonzero(pulses >= 0)
        if len(paired) > most:
            most, best = len(paired), {}
        if len(paired) == most and len(best) < _MOST_KNOTS // most + 2:
            # A spurious edge can stand in for the first pulse; the true one gives an even pace.
            uneven = np.abs(np.diff(starts[pulses[paired]] - times_us[paired])).sum()
            key = (paired[-1], pulses[paired[-1]])
            if key not in best or uneven < best[key][0]:
                best[key] = (uneven, paired, pulses[paired])
    return [_pulses(starts, widths, frames, paired, pulses) for _, paired, pulses in best.values()]


def _pulses(
    starts: np.ndarray,
    widths: np.ndarray,
    frames: FrameStream,
    paired: np.ndarray,
    pulses: np.ndarray,
) -> Pulses:
    width = _running_median(widths[pulses])
    exposures = bool(np.median(width) > _LEAST_EXPOSURE * frames.interval_us)
    halves = np.rint((width if exposures else frames.exposures_us[paired]) / 2).astype(np.int64)
    times = frames.times_us[paired]
    clock = Clock(times, (starts[pulses] + halves - times).astype(float))
    skipped = np.diff(starts[pulses]) / np.diff(paired) > _SKIPPED * frames.interval_us
    dropped = paired[:-1][skipped & (np.diff(pulses) > np.diff(paired))]
    exact = exposures or bool(frames.exposures_us.any())
    return Pulses(clock, len(paired), exposures, exact, tuple(dropped.tolist()))
