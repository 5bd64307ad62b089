"""Step points through a gap: predict where each is, look there, and correct."""

from typing import NamedTuple

import numpy as np
import torch

from evslomo.core.compiled import compiled
from evslomo.events.index import EventIndex
from evslomo.models.precision import half_precision
from evslomo.models.tracker.model import Tracker
from evslomo.models.tracker.network import ARM_PX
from evslomo.models.tracker.patches import SYMMETRIES, Queries, TrackedGap, patches, pose_axes

SEEN_PX = 14  # from a point, within which the network sees edges
STRIDE_PX = 4.0  # that a point moves from one look to the next
_LONGEST_STEP, _SHORTEST_STEP = 1 / 12, 1 / 512  # of the gap
_STEP_GROWTH = 1.5  # a slow moment may be a turning point, so steps lengthen gradually
_LOOKS_A_REVERSAL = 4  # a vibrating edge reverses its events twice a cycle
# The speed is not known at first, so the first step lasts until this many events come nearby.
_FIRST_EVENTS, _FIRST_STEPS = 15, (1 / 128, 1 / 32)
# From one look to the next, the motion may change by a share of itself and by a few tenths of a
# pixel. Spin changes far less.
_CHANGE, _CHANGE_PX, _SPIN_CHANGE = 0.25, 0.3, 0.15
_UNSEEN_TURN_PX, _SPIN_KEPT = 0.7, 0.6  # Beyond this error of the turn, spin fades at each look.
_JOLT = 9.0  # squared standard deviations from the prediction, beyond which a look is a bounce
_MOST_WIDENING = 4.0  # of the prediction's variance, at a bounce
_LOOK_AGAIN_PX = 2.5  # the network is less precise when the guess is further off
_LOST_PX = 12.0  # of doubt, beyond which a patch may no longer hold the point
_OUT_OF_VIEW_PX = 8.0
_BATCH = 32  # patches; more would leave the cache


class Looks(NamedTuple):
    """What was seen of some points, one row a look, in the picture's axes.

    A pose is x, y and the turn since the key frame times `ARM_PX`. `information` (N, 3, 3) is the
    inverse of its covariance.
    """

    times: np.ndarray
    poses: np.ndarray
    information: np.ndarray

    def take(self, rows: np.ndarray) -> "Looks":
        return Looks(*(column[rows] for column in self))

    def unturned(self) -> "Looks":
        """What they show of a point that is known not to turn."""
        information = self.information + np.diag([0, 0, 400])
        pulls = self.information @ self.poses[..., None]
        return Looks(self.times, np.linalg.solve(information, pulls)[..., 0], information)


def look(
    tracker: Tracker,
    gap: TrackedGap,
    queries: Queries,
    symmetry: int | np.ndarray = 0,
    matching: bool = False,
    source: TrackedGap | None = None,
) -> Looks:
    """One look at each query. Errors differ with the `symmetry`, and so average out."""
    axes = SYMMETRIES[np.broadcast_to(symmetry, queries.times.shape) % len(SYMMETRIES)]
    parts = []
    for start in range(0, max(len(axes), 1), _BATCH):
        rows = slice(start, start + _BATCH)
        planes = patches(gap, Queries(*(q[rows] for q in queries)), axes[rows], matching, source)
        with torch.inference_mode(), half_precision(tracker.device):
            seen = tracker.net(torch.from_numpy(planes).to(tracker.device))
        parts.append([column.cpu().numpy() for column in seen])
    shifts, information = map(np.concatenate, zip(*parts, strict=True))
    turned, guesses = pose_axes(axes), np.column_stack([queries.guesses, ARM_PX * queries.angles])
    return Looks(queries.times, guesses + _apply(turned, shifts), turned @ information @ turned.mT)


def follow(
    tracker: Tracker,
    gap: TrackedGap,
    keys: np.ndarray,
    points: np.ndarray,
    stride_px: float = STRIDE_PX,
    share: float = 1,
    turning: bool = True,
) -> list[Looks]:
    """Each point's looks, from its key frame (0 or 1) through a `share` of the gap, or until lost.

    Every point has its own clock, whose steps follow its speed. Where the network is unsure, as
    behind an obstacle or along a plain edge, the point coasts.
    """
    count, direction, times = len(keys), 1.0 - 2 * keys, keys.astype(float)
    longest = 1 / np.maximum(
        _LOOKS_A_REVERSAL * reversals(gap.events, points, SEEN_PX), 1 / _LONGEST_STEP
    )
    steps, looked_again = (
        _first_steps(gap.events, keys, points) / _STEP_GROWTH,
        np.zeros(count, bool),
    )
    motion, active = _Filter(points), np.arange(count)
    owners: list[np.ndarray] = []
    kept: list[Looks] = []
    guesses = motion.poses.copy()

    while len(n := active):
        queries = Queries(keys[n], points[n], guesses[n, :2], guesses[n, 2] / ARM_PX, times[n])
        seen = look(tracker, gap, queries, symmetry=len(kept))
        seen = seen if turning else seen.unturned()
        shift = _trusted(seen, guesses[n])
        looked_again[n] = again = (np.hypot(*shift.T[:2]) > _LOOK_AGAIN_PX) & ~looked_again[n]
        guesses[n] += shift
        owners.append(n[~again])
        kept.append(seen.take(~again))
        motion.correct(owners[-1], kept[-1])

        held = (motion.doubt(n) < _LOST_PX) & gap.shows(motion.poses[n, :2], _OUT_OF_VIEW_PX)
        going = held & (np.abs(times[n] - keys[n]) < share) & ~again
        active, n = n[going | again], n[going]
        most = np.minimum(longest[n], _STEP_GROWTH * steps[n])
        steps[n] = np.minimum(stride_px / (motion.speed(n) + 1), most).clip(_SHORTEST_STEP)
        later = (times[n] + direction[n] * steps[n]).clip(0, 1)
        motion.predict(n, later - times[n], steps[n])
        times[n], guesses[n] = later, motion.poses[n]

    looks = Looks(*map(np.concatenate, zip(*kept, strict=True)))
    owner = np.concatenate(owners)
    return [looks.take(owner == n) for n in range(count)]


def match(
    tracker: Tracker, gap: TrackedGap, queries: Queries, source: TrackedGap | None = None
) -> Looks:
    """Find points in the key frames at their times, 0 or 1, by their looks alone.

    The templates may come from another gap, the `source`. The first looks bring the guess close,
    and the last is the mean over all symmetries.
    """
    for symmetry in range(2):
        seen = look(tracker, gap, queries, symmetry, True, source)
        guesses = np.column_stack([queries.guesses, ARM_PX * queries.angles])
        guesses += _trusted(seen, guesses)
        queries = queries._replace(guesses=guesses[:, :2], angles=guesses[:, 2] / ARM_PX)
    ways = len(SYMMETRIES)
    repeated = Queries(*(np.repeat(column, ways, 0) for column in queries))
    seen = look(tracker, gap, repeated, np.arange(len(repeated.times)), True, source)
    return Looks(*(column.reshape(-1, ways, *column.shape[1:]).mean(1) for column in seen))


class _Filter:
    """A Kalman filter of each point's pose and its rate of change."""

    def __init__(self, points: np.ndarray) -> None:
        self.states = np.pad(points.astype(float), ((0, 0), (0, 4)))
        spreads = np.array([1.5, 1.5, 0.3, 150, 150, 20])
        self.covariances = np.tile(np.diag(spreads**2), (len(points), 1, 1))
        self.poses = self.states[:, :3]

    def speed(self, n: np.ndarray) -> np.ndarray:
        return np.hypot(self.states[n, 3], self.states[n, 4])

    def doubt(self, n: np.ndarray) -> np.ndarray:
        return np.sqrt((self.covariances[n, 0, 0] + self.covariances[n, 1, 1]) / 2)

    def predict(self, n: np.ndarray, elapsed: np.ndarray, step: np.ndarray) -> None:
        change = _CHANGE * self.speed(n) + _CHANGE_PX / step
        changes = np.column_stack([change, change, _SPIN_CHANGE * change])
        self.covariances[n[:, None], [3, 4, 5], [3, 4, 5]] += changes**2
        advance = np.eye(6) + elapsed[:, None, None] * np.eye(6, k=3)
        self.states[n] = _apply(advance, self.states[n])
        self.covariances[n] = advance @ self.covariances[n] @ advance.mT

    def correct(self, n: np.ndarray, seen: Looks) -> None:
        covariances, miss = self.covariances[n], seen.poses - self.poses[n]
        noise = np.linalg.inv(seen.information)
        weighting = np.linalg.inv(covariances[:, :3, :3] + noise)
        # A clear look far from the prediction is a bounce, so the prediction counts for less.
        surprise = (miss * _apply(weighting, miss)).sum(1)
        covariances *= np.clip(surprise / _JOLT, 1, _MOST_WIDENING)[:, None, None]
        gain = covariances[:, :, :3] @ np.linalg.inv(covariances[:, :3, :3] + noise)
        self.states[n] += _apply(gain, miss)
        self.covariances[n] = covariances - gain @ covariances[:, :3]
        # A plain round thing shows no turn, and each look would only confirm the guess.
        turn, place = noise[:, 2, 2], noise[:, 0, 0] + noise[:, 1, 1]
        self.states[n, 5] *= np.where(
            (turn > _UNSEEN_TURN_PX**2) & (place < 4 * turn), _SPIN_KEPT, 1
        )


def _trusted(seen: Looks, guesses: np.ndarray) -> np.ndarray:
    """As much of the way from each guess to its look as the look's precision warrants."""
    gain = np.linalg.inv(seen.information + np.eye(3) / 3**2) @ seen.information
    return _apply(gain, seen.poses - guesses)


def _apply(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[..., None])[..., 0]


@compiled
def _first_steps(events: EventIndex, keys: np.ndarray, places: np.ndarray) -> np.ndarray:
    steps = np.empty(len(places))
    for n in range(len(places)):
        waits = [1.0] * _FIRST_EVENTS
        for pixel in _pixels_near(events, places[n], SEEN_PX // 2):
            for time in events.times[events.starts[pixel] : events.starts[pixel + 1]]:
                if abs(time - keys[n]) < _FIRST_STEPS[1]:
                    waits.append(abs(time - keys[n]))
        steps[n] = np.sort(np.array(waits))[_FIRST_EVENTS - 1]
    return steps.clip(*_FIRST_STEPS)


@compiled
def _pixels_near(events: EventIndex, place: np.ndarray, reach_px: int) -> list[int]:
    (height, width), column, row = events.weights.shape, int(place[0]), int(place[1])
    return [
        y * width + x
        for y in range(max(row - reach_px, 0), min(row + reach_px + 1, height))
        for x in range(max(column - reach_px, 0), min(column + reach_px + 1, width))
    ]


@compiled
def reversals(events: EventIndex, places: np.ndarray, reach_px: int) -> np.ndarray:
    """How often the busier pixels near each place change between ON and OFF during the gap."""
    found, weights = np.zeros(len(places)), events.weights.ravel()
    for n in range(len(places)):
        counts = [0] * 8
        for pixel in _pixels_near(events, places[n], reach_px):
            count = 0
            for i in range(events.starts[pixel] + 1, events.starts[pixel + 1]):
                count += events.signs[i] != events.signs[i - 1]
            counts.append(int(count * np.sqrt(weights[pixel])))
        found[n] = np.sort(np.array(counts))[-8]
    return found
