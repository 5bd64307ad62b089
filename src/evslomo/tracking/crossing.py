"""Taking points from one key frame to the next, forwards or backwards in time.

Events say which way a point went, and its templates say exactly where it arrived. It is then
followed back from there, and the two passes check each other.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from evslomo.models.tracker import Tracker
from evslomo.models.tracker.tracks import track
from evslomo.tracking.footage import SizedGap
from evslomo.tracking.legs import UNSEEN_PX, End, Leg, Pass, fused, straight
from evslomo.tracking.templates import STALE_PX, Sighting, Template, distance, recognised

_FORESEEN_PX = 6.0  # A point that arrives so near to where it was expected may do so again.
_SAME_PX = 1.5  # between two estimates of one place
_SPEED_CHANGE = 0.15  # from one gap to the next, in smooth motion
_STILL_PX = 1.0  # a gap; a point that moves further must show in the events
_SURE_PX = 0.35  # the spread within which a likeness is the point, with no events to say so
_CLEAR_PX = 0.1  # the spread of a sighting that leaves no doubt
_PATIENCE_GAPS = 50  # for which a lost point is sought
_SEARCH_PX = (12, 320)  # the least and the most around where a lost point should be
_RETURN_PX = 48  # around the place at which a point left the view
_LEAVING_PX = 2.0  # A pass with a wider spread did not leave the view; it got lost.


@dataclass(eq=False)
class Follower:
    """A point on its way through a recording.

    `last` is where it was last seen, which was `missed` gaps ago. `step` is how far it is expected
    to move in a gap, and `steady` says that this came true the last time. If it is lost, it is
    sought no further than `room_px` from where it is expected.
    """

    templates: list[Template]
    last: Sighting
    missed: int = 0
    step: np.ndarray = field(default_factory=lambda: np.zeros(2))
    turn: float = 0.0
    steady: bool = True
    room_px: float = np.inf
    outside: bool = False

    @property
    def given_up(self) -> bool:
        return self.missed > _PATIENCE_GAPS

    @property
    def expected(self) -> Sighting:
        """In the next key frame."""
        gaps, (place, angle, *_) = self.missed + 1, self.last
        return self.last._replace(place=place + gaps * self.step, angle=angle + gaps * self.turn)

    def carries_on_to(self, seen: Sighting) -> bool:
        """Whether it has kept its speed. What comes to cover it has another."""
        return distance(seen, self.expected) < _SAME_PX + _SPEED_CHANGE * np.hypot(*self.step)

    def is_nudged_to(self, seen: Sighting) -> bool:
        """Whether it was clear and at rest, and is now vague and a little off: half covered."""
        rested = 0 < self.last.spread < _SURE_PX and np.hypot(*self.step) < _STILL_PX
        near = _SAME_PX < distance(seen, self.last) < 2 * _FORESEEN_PX
        return bool(rested and near and seen.spread > _SURE_PX)

    def give_up(self) -> None:
        self.missed = _PATIENCE_GAPS + 1

    def arrive(self, gap: SizedGap, key: int, seen: Sighting | None) -> None:
        if seen is None:
            self.missed += 1
            return
        if seen.spread > STALE_PX and self.carries_on_to(seen):
            self.templates = [self.templates[0], Template(gap, key, seen)]
        self.steady = distance(seen, self.expected) < _FORESEEN_PX
        self.step = (seen.place - self.last.place) / (self.missed + 1)
        self.turn = (seen.angle - self.last.angle) / (self.missed + 1)
        self.last, self.missed, self.outside = seen, 0, False


@dataclass(frozen=True)
class Crossing:
    """One gap, entered at its first (`start` 0) or its last (1) key frame."""

    tracker: Tracker
    gap: SizedGap
    start: int

    def cross(self, followers: Sequence[Follower]) -> dict[Follower, Leg]:
        """Move the followers to the other key frame. Those whose way there is known get a leg."""
        starts = {each: each.last for each in followers if not each.missed}
        quiet = [each for each, seen in starts.items() if self.gap.is_quiet(seen.place)]
        ends = self._unmoved(quiet)
        ends |= self._recognised({f: f.expected for f in starts if f.steady and f not in ends})
        legs = {
            each: straight(*self._in_time_order(starts[each], ends[each]))  # type: ignore[arg-type]
            for each in quiet
            if each in ends and distance(starts[each], ends[each]) < _STILL_PX
        }
        sensed = not self.gap.checked.fallback
        moving = {each: seen for each, seen in starts.items() if sensed and each not in legs}

        # Where the end could be foreseen, both passes are made at once, at little more cost.
        there, back = self._followed(moving, {each: ends[each] for each in moving if each in ends})
        exits = {each: self._exit(followed) for each, (followed, _) in there.items()}
        for each in [each for each in back if exits[each] is not None]:
            # Only a very clear sighting outweighs events that show the point leaving.
            if ends[each].spread > _CLEAR_PX and distance(there[each][1], ends[each]) > _SAME_PX:
                del ends[each], back[each]
        found = self._surprises({each: arrival for each, (_, arrival) in there.items()}, ends)
        for each in [each for each in starts if each not in ends | found]:
            self._lose(each, exits.get(each))
        found |= self._sought([each for each in followers if each not in ends | found])
        ends |= found
        back |= self._followed({}, found if sensed else {})[1]

        for each in there | back:
            passes = [made[each][0] for made in (there, back) if each in made]
            legs[each] = fused(passes, self._in_time_order(starts.get(each), ends.get(each)))
        for each in followers:
            each.arrive(self.gap, 1 - self.start, ends.get(each))
        return legs

    def _unmoved(self, quiet: list[Follower]) -> dict[Follower, Sighting]:
        """The way of still points, which needs no network and no work on whole frames."""
        seen = {f: f.templates[-1].unmoved(self.gap, 1 - self.start, f.last) for f in quiet}
        return {each: end for each, end in seen.items() if end}

    def _in_time_order(
        self, start: Sighting | None, end: Sighting | None
    ) -> tuple[End | None, End | None]:
        first, last = (seen and End(seen.place, seen.error) for seen in (start, end))
        return (last, first) if self.start else (first, last)

    def _followed(
        self, starts: dict[Follower, Sighting], ends: dict[Follower, Sighting]
    ) -> list[dict[Follower, tuple[Pass, Sighting]]]:
        """The passes from the starts and those from the ends, each with where it arrived."""
        made: list[dict[Follower, tuple[Pass, Sighting]]] = [{}, {}]
        asked = [(way, *item) for way, given in enumerate((starts, ends)) for item in given.items()]
        if not asked:
            return made
        keys = np.array([way ^ self.start for way, _, _ in asked])
        places = np.array([seen.place for _, _, seen in asked])
        tracks = track(self.tracker, self.gap.tracked, keys, places)
        for n, (way, each, seen) in enumerate(asked):
            far, places = keys[n] - 1, tracks.places[n]
            arrival = seen._replace(place=places[far], angle=seen.angle + tracks.angles[n, far])
            shown = self.gap.senses(places)
            if not tracks.found[n] or self.gap.is_quiet(seen.place):
                shown &= ~self.gap.unheard(places)
            spreads = np.where(shown, tracks.errors[n], UNSEEN_PX)
            made[way][each] = Pass(int(keys[n]), places, spreads), arrival
        return made

    def _surprises(
        self, arrivals: dict[Follower, Sighting], foreseen: dict[Follower, Sighting]
    ) -> dict[Follower, Sighting]:
        """The points that are where their events led, and not where they were foreseen."""
        guesses = {
            each: arrival
            for each, arrival in arrivals.items()
            if each not in foreseen or distance(arrival, foreseen[each]) > _SAME_PX
        }
        found = self._recognised(guesses)
        # One that its templates do not find may have changed, yet still look as it just did.
        changed = [each for each in guesses if each not in found | foreseen]
        asked = [([Template(self.gap, self.start, f.last)], guesses[f]) for f in changed]
        latest = recognised(self.tracker, self.gap, 1 - self.start, asked)
        for each, ([template], _), seen in zip(changed, asked, latest, strict=True):
            if seen and seen.spread < _SURE_PX and each.carries_on_to(seen):
                found[each], each.templates = seen, [each.templates[0], template]
        return {
            each: seen
            for each, seen in found.items()
            if each not in foreseen or seen.spread < max(2 * foreseen[each].spread, _SURE_PX)
        }

    def _recognised(self, guesses: dict[Follower, Sighting]) -> dict[Follower, Sighting]:
        """Those that the far key frame shows near their guess."""
        found = recognised(
            self.tracker, self.gap, 1 - self.start, [(f.templates, g) for f, g in guesses.items()]
        )
        pairs = zip(guesses, found, strict=True)
        return {each: seen for each, seen in pairs if seen and not each.is_nudged_to(seen)}

    def _lose(self, lost: Follower, left_at: np.ndarray | None) -> None:
        """Settle where to seek a point, so that nothing which looks the same is taken for it."""
        alike = self._all_like(lost, self.start, lost.last, _SEARCH_PX[1])
        distances = [distance(other, lost.last) for other in alike]
        lost.room_px = min([np.inf, *(d / 2 for d in distances if d > _FORESEEN_PX)])
        if left_at is not None:
            lost.last, lost.step = lost.last._replace(place=left_at), np.zeros(2)
            lost.room_px, lost.outside = min(lost.room_px, _RETURN_PX), True

    def _exit(self, followed: Pass) -> np.ndarray | None:
        """Where a pass left the view, if it was still sure of the point."""
        order = slice(None, None, 1 - 2 * self.start)
        places, spreads = followed.places[order], followed.spreads[order]
        outside = np.flatnonzero(~self.gap.shows(places))
        sure = len(outside) and np.median(spreads[: outside[0] + 1][-9:]) < _LEAVING_PX
        return places[outside[0]] if sure else None

    def _sought(self, lost: list[Follower]) -> dict[Follower, Sighting]:
        """Those of which the far key frame shows just one likeness, within their reach."""
        found = {}
        for each in lost:
            travel_px = _RETURN_PX if each.outside else 2 * distance(each.expected, each.last)
            if not (each.missed or each.outside):
                travel_px = _SEARCH_PX[1]  # It may have been lost for being fast.
            reach_px = min(_SEARCH_PX[0] + travel_px, _SEARCH_PX[1], each.room_px)
            alike = self._all_like(each, 1 - self.start, each.expected, reach_px)
            alone = all(distance(alike[0], other) < _FORESEEN_PX for other in alike)
            if alike and alone and alike[0].spread < _SURE_PX:
                found[each] = alike[0]
        return found

    def _all_like(
        self, each: Follower, key: int, near: Sighting, reach_px: float
    ) -> list[Sighting]:
        places = each.templates[-1].likenesses(self.gap, key, near.place, reach_px)
        asked = [(each.templates, near._replace(place=place)) for place in places]
        return list(filter(None, recognised(self.tracker, self.gap, key, asked)))
