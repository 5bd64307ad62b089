"""Decides, gap by gap, whether the events are safe to use and the frames safe to blend."""

from dataclasses import replace

import numpy as np

from evslomo.checks.agreement import CoarseGap, agreement, completeness
from evslomo.checks.cuts import unrelated
from evslomo.checks.survey import LONG_SILENCE, Survey, survey
from evslomo.checks.timing import scrambled
from evslomo.core import Gap

__all__ = [
    "CUT",
    "DISAGREE",
    "DROP_OUT",
    "FLICKER",
    "NO_EVENTS",
    "SCRAMBLED",
    "Survey",
    "check_gap",
    "survey",
]

NO_EVENTS = "no events"
DROP_OUT = "events drop out"
FLICKER = "lamp flicker"
DISAGREE = "events disagree with frames"
SCRAMBLED = "event times are scrambled"
CUT = "scene cut"

_NO_AGREEMENT, _GOOD_AGREEMENT = 0.1, 0.5
_BURST = 0.125  # as a share of a gap


def check_gap(gap: Gap, survey: Survey) -> tuple[Gap, str | None]:
    """The gap with clean events; or with none, and the reason. After `CUT`, do not blend.

    Either way its `contrast` is set. Cleaning may narrow its `mask` and halve its `grid`.
    """
    gap = replace(gap, contrast=survey.contrast)
    bare, clean = replace(gap, events=gap.events[:0]), survey.clean(gap)
    if clean is None:
        return bare, CUT if _is_cut(bare, CoarseGap.of(bare), survey) else FLICKER
    sketch = CoarseGap.of(clean)
    reason = CUT if _is_cut(clean, sketch, survey) else _fault(clean, sketch, survey)
    return (bare, reason) if reason else (clean, None)


def _fault(gap: Gap, sketch: CoarseGap, survey: Survey) -> str | None:
    if not sketch.count:
        return NO_EVENTS
    if sketch.silence >= LONG_SILENCE and survey.completeness:
        # Silence is a drop-out only if change went unrecorded; things may just have stopped.
        share = completeness([sketch], survey.contrast)
        if share is not None and share < (1 - sketch.silence / 2) * survey.completeness:
            return DROP_OUT
    score = agreement([sketch], survey.contrast)
    if score is not None and score < _NO_AGREEMENT and not _is_flash(sketch, survey):
        return DISAGREE
    if score is not None and scrambled(gap.events.during(gap.span), gap.grid):
        return SCRAMBLED
    return None


def _is_flash(sketch: CoarseGap, survey: Survey) -> bool:
    return (agreement([sketch], survey.contrast, centred=False) or 0) > _GOOD_AGREEMENT


def _is_cut(gap: Gap, sketch: CoarseGap, survey: Survey) -> bool:
    if not unrelated(sketch.first, sketch.last):
        return False
    explained = (agreement([sketch], survey.contrast) or 0) > _GOOD_AGREEMENT
    if not (explained or _is_flash(sketch, survey)):
        return True
    # Events that lead from one frame to the other over time show motion, however fast. If most
    # come at once, they show either a flash or a cut in the video that they were simulated from.
    t = gap.events.during(gap.span).t
    half = len(t) // 2
    sudden = np.min(t[half:] - t[: len(t) - half]) < _BURST * gap.span.duration_us
    return bool(sudden) and unrelated(sketch.first, sketch.last, flash=True)
