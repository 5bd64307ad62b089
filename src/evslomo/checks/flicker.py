"""Lamps that flicker faster than the frame rate: events see them and frames do not."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from evslomo.checks.light_or_motion import Causes, swings
from evslomo.checks.rhythm import is_mains, rhythm_hz
from evslomo.checks.sampling import thinned
from evslomo.core import Events, Gap, Size, Span
from evslomo.imaging.images import resize

_SAMPLE_EVENTS = 400_000  # several in each cell and time bin of a lit region
_CYCLES = 4  # Longer gaps are folded onto so many cycles, which bounds time and memory.
_NEAR_CELLS = 13  # Within a square of this side, what swings may be a faint part of the same edge.
_LIT_VIEW = 0.25  # Flicker over this share of the view is the room's lighting.
_LEAST_SHARE = 0.05  # of all events; fewer are stragglers of whatever made the others
_OTHER_SHARE = 0.5  # the same, for a rhythm that is not that of mains lighting


class Flicker(NamedTuple):
    """A flicker's frequency, and where it shows: a coarse (H, W) bool image of the view."""

    hz: float
    lamps: np.ndarray


def find_flicker(events: Events, span: Span, grid: Size) -> Flicker | None:
    """The rhythm that is left in the events once moving edges are set aside, if there is one."""
    events = thinned(events, _SAMPLE_EVENTS)
    if (hz := rhythm_hz(events, span)) is None:
        return None
    # With all cycles folded onto one, even a faint edge stands out.
    causes = Causes(events, span, grid, hz, cycles=1)
    moving = causes.moving | causes.smeared(events)
    near_motion = cv2.dilate(moving.astype(np.uint8), np.ones((_NEAR_CELLS, _NEAR_CELLS)))
    still = events[causes.at(near_motion, events) == 0]
    if (hz := rhythm_hz(still, span)) is None:
        return None
    if len(still) < (_LEAST_SHARE if is_mains(hz) else _OTHER_SHARE) * len(events):
        return None
    return Flicker(hz, Causes(events, span, grid, hz, _CYCLES).lit)


def without_flicker(gap: Gap, hz: float) -> tuple[Gap, np.ndarray]:
    """The gap with the lamps' events removed and their regions masked; and those regions.

    Whatever moves keeps its events, also in flickering light.
    """
    events = thinned(gap.events.during(gap.span), _SAMPLE_EVENTS)
    causes = Causes(events, gap.span, gap.grid, hz, _CYCLES)
    lamps = causes.lit
    rest = events[~causes.at(lamps | causes.moving, events)]
    if lamps.mean() > _LIT_VIEW or swings(rest, hz):
        lamps = ~causes.moving  # The light reaches everywhere, if too faintly to tell by cell.
    if not lamps.any():
        return gap, lamps
    on_subject = causes.at(causes.moving, gap.events) & causes.only_light(gap.events)
    kept = gap.events[~(causes.at(lamps, gap.events) | on_subject)]
    seen = resize(lamps.astype(np.float32), gap.grid) < 0.5
    return replace(gap, events=kept, mask=seen if gap.mask is None else seen & gap.mask), lamps
