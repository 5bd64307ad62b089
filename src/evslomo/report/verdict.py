"""An evaluation in plain words."""

import math
from itertools import groupby

from evslomo.scoring.results import Evaluation, Row

_GRADES = {38: "very close to", 32: "close to", 27: "visibly unlike, in places,", 0: "far from"}
_FRAMES_ALONE = ("flow", "fade")
_ALIKE_DB = 0.2


def verdict(evaluation: Evaluation) -> list[str]:
    """For each skip: how good the first method is, and how it compares with the others."""
    lines = []
    for skip, group in groupby(evaluation.overall(), lambda row: row.skip):
        subject, *others = group
        results = [r for r in evaluation.results if (r.skip, r.method) == (skip, subject.method)]
        scores = subject.scores
        grade = next(words for least_db, words in _GRADES.items() if scores.psnr >= least_db)
        worst_db = min(result.per_frame["psnr"].min() for result in results)
        line = (
            f"Keeping 1 frame in {skip + 1}, {subject.method.name} rebuilds frames that are "
            f"{grade} the real ones: {scores.psnr:.1f} dB on average, {worst_db:.1f} dB at worst."
        )
        baselines = [row for row in others if row.method.name in _FRAMES_ALONE]
        gaps, fallbacks = scores.frames // skip, sum(result.fallback_gaps for result in results)
        if baselines and subject.method.name not in _FRAMES_ALONE:
            best = max(baselines, key=lambda row: row.scores.psnr)
            line += " " + _gain(subject, best, subject.method.uses_events and fallbacks < gaps)
        if rivals := [row for row in others if row.method.name not in _FRAMES_ALONE]:
            best = max(rivals, key=lambda row: row.scores.psnr)
            line += " " + _gain(subject, best, from_events=False)
        if subject.method.uses_events and fallbacks:
            line += f" In {fallbacks} of {gaps} gaps the events were missing or could not be used."
        lines.append(line)
    return lines


def _gain(subject: Row, baseline: Row, from_events: bool) -> str:
    gain_db = subject.scores.psnr - baseline.scores.psnr
    name, score = baseline.method.name, f"{baseline.scores.psnr:.1f} dB"
    rival = f"frames alone ({name}, {score})" if name in _FRAMES_ALONE else f"{name} ({score})"
    if abs(gain_db) < _ALIKE_DB:
        words = f"It scores about the same as {rival}"
    elif gain_db < 0:
        words = f"It scores {-gain_db:.1f} dB worse than {rival}"
    elif from_events:
        words = f"The events add {gain_db:.1f} dB over {rival}"
    else:
        words = f"It scores {gain_db:.1f} dB better than {rival}"
    moving_db = subject.scores.moving_psnr - baseline.scores.moving_psnr
    if not math.isnan(moving_db):
        words += f"; where things move, the difference is {moving_db:+.1f} dB"
    return f"{words}."
