"""Decides, gap by gap, whether the events are safe to use and the frames safe to blend."""

from dataclasses import dataclass, replace

import numpy as np

from evslomo.checks.agreement import LONG_SILENCE, CoarseGap, agreement, completeness
from evslomo.checks.cuts import unrelated
from evslomo.checks.repairs import FLICKER, Repair
from evslomo.checks.sampling import thinned
from evslomo.checks.survey import Survey
from evslomo.checks.timing import scrambled
from evslomo.core import Gap

NO_EVENTS = "no events"
DROP_OUT = "events drop out"
DISAGREE = "events disagree with frames"
SCRAMBLED = "event times are scrambled"
CUT = "scene cut"

# Correlations. Events of another scene stay below the first, and sound ones far above the second.
_NO_AGREEMENT, _GOOD_AGREEMENT = 0.1, 0.5
_BURST = 0.125  # the share of a gap in which half of the events of a flash or a cut come
_BURST_SAMPLE = 1000  # events


@dataclass(frozen=True, eq=False)
class CheckedGap:
    """A gap that is fit for a model, and the `repairs` that made it so.

    With a `fallback` reason the gap has no events left; after `CUT`, do not blend its frames.
    Its `contrast` is always set. Repairs may narrow its `mask` and halve its `grid`.
    """

    gap: Gap
    fallback: str | None
    repairs: tuple[Repair, ...]


def check_gap(gap: Gap, survey: Survey) -> CheckedGap:
    """Repair a gap, and see if its events can be used, as far as the survey's `checks` allow."""
    gap = replace(gap, contrast=survey.contrast)
    repaired, repairs = survey.repaired(gap)
    coarse = CoarseGap.of(repaired)
    score = agreement([coarse], survey.contrast)
    if survey.checks.cuts and _is_cut(repaired, coarse, score, survey):
        reason: str | None = CUT
    elif not coarse.count:
        reason = FLICKER if any(repair.name == FLICKER for repair in repairs) else NO_EVENTS
    elif score is None:  # The frames barely change, so they cannot speak against the events.
        reason = None
    else:
        reason = _fault(repaired, coarse, score, survey)
    usable = replace(gap, events=gap.events[:0]) if reason else repaired
    return CheckedGap(usable, reason, tuple(repairs))


def _fault(gap: Gap, coarse: CoarseGap, score: float, survey: Survey) -> str | None:
    checks = survey.checks
    if checks.drop_outs and _drops_out(coarse, survey) and not coarse.repeats():
        return DROP_OUT
    disagrees = score < _NO_AGREEMENT and not _is_flash(coarse, survey) and not coarse.repeats()
    if checks.disagreement and disagrees:
        return DISAGREE
    if checks.scrambled and scrambled(gap.events.during(gap.span), gap.grid):
        return SCRAMBLED
    return None


def _drops_out(coarse: CoarseGap, survey: Survey) -> bool:
    """Silence is a drop-out only if change went unrecorded; things may just have stopped."""
    if coarse.silence < LONG_SILENCE or not survey.completeness:
        return False
    share = completeness([coarse], survey.contrast)
    return share is not None and share < (1 - coarse.silence / 2) * survey.completeness


def _is_flash(coarse: CoarseGap, survey: Survey) -> bool:
    return (agreement([coarse], survey.contrast, centred=False) or 0) > _GOOD_AGREEMENT


def _is_cut(gap: Gap, coarse: CoarseGap, score: float | None, survey: Survey) -> bool:
    """Events that lead from one frame to the other over time show motion, however fast.

    If most come at once, they show a flash, or a cut in the video that they were simulated from.
    """
    if (score or 0) <= _GOOD_AGREEMENT:
        if not unrelated(coarse.first, coarse.last):
            return False
        if not (_is_flash(coarse, survey) or coarse.repeats()):
            return True
    return _sudden(gap) and unrelated(coarse.first, coarse.last, flash=True)


def _sudden(gap: Gap) -> bool:
    t = thinned(gap.events.during(gap.span), _BURST_SAMPLE).t
    half = len(t) // 2
    return bool(np.min(t[half:] - t[: len(t) - half]) < _BURST * gap.span.duration_us)
