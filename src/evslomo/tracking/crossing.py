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
from evslomo.tracking.templates import Sighting, Template, matched

_FORESEEN_PX = 6.0  # A point that arrives so near to where it was expected may do so again.
_SAME_PX = 1.5  # between two estimates of one place
_STILL_PX = 1.0  # a gap; a point that moves further must show in the events
_PRECISE_PX = 0.15  # A registration this good needs no second opinion.
_STALE_PX = 0.3  # A template that gives a wider spread gets a newer one beside it.
_PATIENCE_GAPS = 50  # for which a lost point is sought
_SEARCH_PX = (12, 48)  # the least and the most around where a lost point should be


@dataclass(eq=False)
class Follower:
    """A point on its way through a recording.

    `last` is where it was last seen, which was `missed` gaps ago. `step` is how far it is expected
    to move in a gap, and `steady` says that this came true the last time.
    """

    templates: list[Template]
    last: Sighting
    missed: int = 0
    step: np.ndarray = field(default_factory=lambda: np.zeros(2))
    turn: float = 0.0
    steady: bool = True

    @property
    def given_up(self) -> bool:
        return self.missed > _PATIENCE_GAPS

    @property
    def expected(self) -> Sighting:
        """In the next key frame."""
        gaps, (place, angle, *_) = self.missed + 1, self.last
        return self.last._replace(place=place + gaps * self.step, angle=angle + gaps * self.turn)

    def give_up(self) -> None:
        self.missed = _PATIENCE_GAPS + 1

    def arrive(self, gap: SizedGap, key: int, seen: Sighting | None) -> None:
        if seen is None:
            self.missed += 1
            return
        self.steady = _distance(seen, self.expected) < _FORESEEN_PX
        self.step = (seen.place - self.last.place) / (self.missed + 1)
        self.turn = (seen.angle - self.last.angle) / (self.missed + 1)
        self.last, self.missed = seen, 0
        if seen.spread > _STALE_PX:
            self.templates = [self.templates[0], Template(gap, key, seen)]


@dataclass(frozen=True)
class Crossing:
    """One gap, entered at its first (`start` 0) or its last (1) key frame."""

    tracker: Tracker
    gap: SizedGap
    start: int

    def cross(self, followers: Sequence[Follower]) -> dict[Follower, Leg]:
        """Move the followers to the other key frame. Those whose way there is known get a leg."""
        starts = {each: each.last for each in followers if not each.missed}
        ends = self._recognised({each: each.expected for each in starts if each.steady})
        legs = {
            each: straight(*self._in_time_order(starts[each], end))  # type: ignore[arg-type]
            for each, end in ends.items()
            if self._stays(starts[each], end)
        }
        sensed = not self.gap.checked.fallback
        moving = {each: seen for each, seen in starts.items() if sensed and each not in legs}

        # Where the end could be foreseen, both passes are made at once, at little more cost.
        there, back = self._followed(moving, {each: ends[each] for each in moving if each in ends})
        surprises = {
            each: arrival
            for each, (_, arrival) in there.items()
            if each not in ends or _distance(arrival, ends[each]) > _SAME_PX
        }
        found = self._recognised(surprises)
        found |= self._sought([each for each in followers if each not in ends | found])
        ends |= found
        back |= self._followed({}, found if sensed else {})[1]

        for each in there | back:
            passes = [made[each][0] for made in (there, back) if each in made]
            legs[each] = fused(passes, self._in_time_order(starts.get(each), ends.get(each)))
        for each in followers:
            each.arrive(self.gap, 1 - self.start, ends.get(each))
        return legs

    def _stays(self, start: Sighting, end: Sighting) -> bool:
        heard = self.gap.has_all_events and self.gap.senses(start.place)
        return bool(heard and _distance(start, end) < _STILL_PX and self.gap.is_quiet(start.place))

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
            spreads = np.where(self.gap.senses(places), tracks.errors[n], UNSEEN_PX)
            made[way][each] = Pass(int(keys[n]), places, spreads), arrival
        return made

    def _recognised(self, guesses: dict[Follower, Sighting]) -> dict[Follower, Sighting]:
        """Those that the far key frame shows near their guess, each by its best template."""
        gap, key = self.gap, 1 - self.start
        guesses = {each: guess for each, guess in guesses.items() if gap.shows(guess.place)}
        found, asked = {}, []
        for each, guess in guesses.items():
            fit = each.templates[0].registered(gap, key, guess)
            if fit and fit.spread < _PRECISE_PX and gap.shows(fit.place):
                found[each] = fit
            else:
                asked += [(each, template, guess) for template in each.templates]
        matches = matched(self.tracker, gap, key, [question[1:] for question in asked])
        for (each, template, _), match in zip(asked, matches, strict=True):
            seen = template.confirmed(gap, key, match)
            if seen and (each not in found or seen.error < found[each].error):
                found[each] = seen
        return found

    def _sought(self, lost: list[Follower]) -> dict[Follower, Sighting]:
        """Look around where each would be if it had kept its speed."""
        guesses = {}
        for each in lost:
            expected = each.expected
            reach_px = int(np.clip(_SEARCH_PX[0] + _distance(expected, each.last) / 3, *_SEARCH_PX))
            place = each.templates[0].likeliest(self.gap, 1 - self.start, expected.place, reach_px)
            if place is not None:
                guesses[each] = expected._replace(place=place)
        return self._recognised(guesses)


def _distance(one: Sighting, other: Sighting) -> float:
    return float(np.hypot(*(one.place - other.place)))
