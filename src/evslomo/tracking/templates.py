"""Knowing a point again in a later key frame, by how it looked in an earlier one.

A point that its first template always finds cannot drift. Places are in a `SizedGap`'s pixels.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from evslomo.imaging.images import blur
from evslomo.models.tracker import Tracker
from evslomo.models.tracker.follow import match
from evslomo.models.tracker.network import ARM_PX
from evslomo.models.tracker.patches import SIDE, Queries
from evslomo.tracking.footage import SizedGap
from evslomo.tracking.registration import Patch, patch_of

STALE_PX = 0.3  # A template that gives a wider spread gets a newer one beside it.
_CLEAR_PX = 0.2  # With a wider spread, other poses of the template are tried.
_ZOOM_STEP = 1.08
_LITTLE_TURN = 0.25  # radians, which the network corrects by itself
_REACH_PX = 3 * SIDE // 4 + 1  # of a patch's corners as it turns
_KEPT_PX = 2 * _REACH_PX  # enough for a thing that shrinks to half
_ABSENT_PX = 1.5  # The network's spread is above this where the point is not.
_GOOD_MISFIT = 0.2  # A patch that fits so well lies on one body.
_FAIR_MISFIT = 0.35  # It may still refine what the network found, and tell its size.
_CAPTURE_PX = 3.0  # that registration may move from its guess
_SAME_PX = 1.0  # within which registration and the network mean the same place
_PRECISE_PX = 0.15  # A registration this good needs no second opinion.
_LEAST_SPREAD_PX = 0.03
# The pixels at the point may differ by so many levels, and by a share of their contrast. Beyond
# that something covers the point, although its surroundings still show.
_SPOT_PX, _SPOT_LEVELS, _SPOT_SHARE = 2, 18, 0.6
_UNCHANGED_LEVELS = 2.5  # on average, once noise is blurred away
_SEARCHED_PX = 6  # the radius of the patch that is slid over a frame
_LIKENESSES, _UNLIKE_LEVELS = 4, 50  # the most places to try, and how much they may differ


class Sighting(NamedTuple):
    """A point in a key frame. `angle` and `zoom` count from where it was named.

    `spread` is the uncertainty of this sighting alone, and `error` includes that of the template.
    """

    place: np.ndarray
    angle: float = 0
    zoom: float = 1
    spread: float = 0
    error: float = 0


class Template:
    """The surroundings of a point where it was `seen` in a gap's first (0) or last (1) frame."""

    def __init__(self, gap: SizedGap, key: int, seen: Sighting) -> None:
        self.seen = seen
        self._patch = Patch(gap.image(key), gap.to_frame(seen.place), gap.scale)
        self._spot = _spot(gap, key, seen.place)
        self._searched = _pixels(gap, key, seen.place, _SEARCHED_PX)
        corner = np.rint(seen.place).astype(int) - _KEPT_PX
        columns, rows = (
            np.arange(start, start + 2 * _KEPT_PX + 1).clip(0, side - 1)
            for start, side in zip(corner, gap.size, strict=True)
        )
        self._keys = gap.tracked.keys[np.ix_(np.array([key, 1 - key]), rows, columns)]
        self._point = seen.place - corner

    def planes(self, zoom: float) -> tuple[np.ndarray, np.ndarray]:
        """`TrackedGap.keys` about the point, at the size it has at `zoom`; and its place there."""
        shrink = self.seen.zoom / zoom
        point = self._point + _REACH_PX - _KEPT_PX
        matrix = np.column_stack([shrink * np.eye(2), self._point - shrink * point])
        size, how = (2 * _REACH_PX + 1,) * 2, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        keys = [
            cv2.warpAffine(k, matrix, size, None, how, cv2.BORDER_REPLICATE) for k in self._keys
        ]
        return np.stack(keys), point

    def registered(self, gap: SizedGap, key: int, guess: Sighting) -> tuple[Sighting, float]:
        """The point near a guess by Lucas-Kanade, and the misfit; 1 if it slid off."""
        turn, zoom = guess.angle - self.seen.angle, guess.zoom / self.seen.zoom
        fit = self._patch.fit(gap.image(key), gap.to_frame(guess.place), turn, zoom)
        place = gap.from_frame(fit.place)
        seen = Sighting(place, self.seen.angle + fit.angle, self.seen.zoom * fit.zoom)
        held = distance(seen, guess) < _CAPTURE_PX and gap.shows(place)
        return self.sure_to(seen, fit.spread / gap.scale), fit.misfit if held else 1

    def unmoved(self, gap: SizedGap, key: int, last: Sighting) -> Sighting | None:
        """The point, if a key frame shows all the same where it `last` was."""
        fit, misfit = self.registered(gap, key, last)
        if misfit < _GOOD_MISFIT and fit.spread < _PRECISE_PX:
            return fit
        # Stripes or a faint pattern cannot be placed afresh, but can be seen not to have changed.
        pixels = _pixels(gap, key, last.place, _SEARCHED_PX, self._turn(last))
        return last if np.abs(blur(pixels - self._searched, 1)).mean() < _UNCHANGED_LEVELS else None

    def _turn(self, seen: Sighting) -> complex:
        return seen.zoom / self.seen.zoom * np.exp(1j * (seen.angle - self.seen.angle))

    def sure_to(self, seen: Sighting, spread: float) -> Sighting:
        spread = max(spread, _LEAST_SPREAD_PX)
        return seen._replace(spread=spread, error=np.hypot(spread, self.seen.error))

    def confirmed(self, gap: SizedGap, key: int, matched: Sighting) -> Sighting | None:
        """What the network found, made more precise; None if the point itself does not show."""
        if matched.spread > _ABSENT_PX or not self.shows(gap, key, matched):
            return None
        fit, misfit = self.registered(gap, key, matched)
        if misfit < _FAIR_MISFIT and distance(fit, matched) < _SAME_PX:
            share = matched.spread**2 / (matched.spread**2 + fit.spread**2)
            place = matched.place + share * (fit.place - matched.place)
            angle = matched.angle + share * (fit.angle - matched.angle)
            return self.sure_to(Sighting(place, angle, fit.zoom), min(fit.spread, matched.spread))
        return matched

    def shows(self, gap: SizedGap, key: int, seen: Sighting) -> bool:
        """Whether the point itself is there, and not only its surroundings."""
        spot = _spot(gap, key, seen.place, self._turn(seen))
        allowed = _SPOT_LEVELS + _SPOT_SHARE * self._spot.std((0, 1)).mean()
        return bool(gap.shows(seen.place) and np.abs(spot - self._spot).mean() < allowed)

    def likenesses(
        self, gap: SizedGap, key: int, near: np.ndarray, reach_px: float
    ) -> list[np.ndarray]:
        """The few places within reach that look most like the point, as guesses."""
        low = np.maximum(np.rint(near - reach_px), 0)
        high = np.minimum(np.rint(near + reach_px), np.subtract(gap.size, 1))
        if (high < low).any():
            return []
        radius_px = int(np.ceil((high - low).max() / 2))
        area = _pixels(gap, key, low + radius_px, radius_px + _SEARCHED_PX)
        width, height = (high - low + 1).astype(int)
        differences = cv2.matchTemplate(area, self._searched, cv2.TM_SQDIFF)[:height, :width]
        lowest = differences == cv2.erode(differences, np.ones((4 * _SEARCHED_PX + 1,) * 2))
        rows, columns = np.nonzero(lowest & (differences < _UNLIKE_LEVELS**2 * self._searched.size))
        best = np.argsort(differences[rows, columns])[:_LIKENESSES]
        return list(low + np.column_stack([columns, rows])[best])


def distance(one: Sighting, other: Sighting) -> float:
    return float(np.hypot(*(one.place - other.place)))


def recognised(
    tracker: Tracker, gap: SizedGap, key: int, asked: Sequence[tuple[list[Template], Sighting]]
) -> list[Sighting | None]:
    """Each point in a key frame by the best of its templates, from a guess within a few pixels."""
    found: list[Sighting | None] = [None] * len(asked)
    unsure = []
    for n, (templates, guess) in enumerate(asked):
        if not gap.shows(guess.place):
            continue
        fit, misfit = templates[0].registered(gap, key, guess)
        if misfit < _GOOD_MISFIT and fit.spread < _PRECISE_PX and templates[0].shows(gap, key, fit):
            found[n] = fit
        else:
            unsure += [(n, template, guess) for template in templates]
    _improve(found, tracker, gap, key, unsure)
    # The turn of something round is easily mistaken, and the network tells no size.
    others = [
        (n, template, other)
        for n, template, guess in unsure
        if not ((seen := found[n]) and seen.spread < _CLEAR_PX)
        for other in _other_poses(template, seen or guess)
    ]
    _improve(found, tracker, gap, key, others)
    return found


def _other_poses(template: Template, guess: Sighting) -> list[Sighting]:
    others = [guess._replace(zoom=guess.zoom * _ZOOM_STEP**way) for way in (-1, 1)]
    turned = abs(guess.angle - template.seen.angle) > _LITTLE_TURN
    return others + [guess._replace(angle=template.seen.angle)] * int(turned)


def _improve(
    found: list[Sighting | None],
    tracker: Tracker,
    gap: SizedGap,
    key: int,
    trials: list[tuple[int, Template, Sighting]],
) -> None:
    """Each trial is an index into `found`, a template and a guess."""
    matches = _matched(tracker, gap, key, [trial[1:] for trial in trials])
    for (n, template, _), seen in zip(trials, matches, strict=True):
        both = filter(None, (found[n], template.confirmed(gap, key, seen)))
        found[n] = min(both, key=lambda sighting: sighting.error, default=None)


def _matched(
    tracker: Tracker, gap: SizedGap, key: int, asked: Sequence[tuple[Template, Sighting]]
) -> list[Sighting]:
    """Where the network finds each template in a key frame."""
    if not asked:
        return []
    # The templates stand one below the other, as the key frames of a made-up gap.
    planes, points = zip(*(each.planes(guess.zoom) for each, guess in asked), strict=True)
    source = gap.tracked._replace(keys=np.concatenate(planes, axis=1))
    queries = Queries(
        np.zeros(len(asked), int),
        np.array(points) + np.outer(np.arange(len(asked)), (0, planes[0].shape[1])),
        np.array([guess.place for _, guess in asked]),
        np.array([guess.angle - each.seen.angle for each, guess in asked]),
        np.full(len(asked), float(key)),
    )
    seen = match(tracker, gap.tracked, queries, source)
    spreads = np.sqrt(np.linalg.inv(seen.information)[:, [0, 1], [0, 1]].sum(1))
    return [
        each.sure_to(Sighting(pose[:2], each.seen.angle + pose[2] / ARM_PX, guess.zoom), spread)
        for (each, guess), pose, spread in zip(asked, seen.poses, spreads, strict=True)
    ]


def _spot(gap: SizedGap, key: int, place: np.ndarray, turn: complex = 1) -> np.ndarray:
    """Nearly as fine as the frames: in a shrunken picture, a small thing is mostly background."""
    return _pixels(gap, key, place, _SPOT_PX, turn * max(1 / gap.scale, 1 / 4))


def _pixels(
    gap: SizedGap, key: int, place: np.ndarray, radius_px: int, turn: complex = 1
) -> np.ndarray:
    """float32 from 0 to 255, in colour if the frames are."""
    image = gap.image(key)
    patch = patch_of(image, gap.to_frame(place), radius_px, gap.scale, turn)
    return patch.astype(np.float32) * np.float32(255 / np.iinfo(image.dtype).max)
