"""An evaluation in plain words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from evslomo.scoring.results import Evaluation, Result, Row

_GRADES = {38: "very close to", 32: "close to", 27: "in places far from", 0: "far from"}
_FRAMES_ALONE = ("flow", "fade")
_ALIKE_DB = 0.2  # A smaller difference cannot be seen.
_MOST_SCENES = 8  # With more, a terminal gets only the means and the scenes that lose.


@dataclass(frozen=True)
class Verdict:
    """How good the first method is on one scene at one skip; `scene` is None for the mean.

    It reads `opening`, `worst`, then `comparison`. `gain_db` is over the best frames-only
    `baseline`, or without one over the best other method.
    """

    scene: str | None
    skip: int
    opening: str
    worst: str
    worst_frame: int
    comparison: str
    baseline: str | None
    gain_db: float

    @property
    def outcome(self) -> str:
        return "alike" if abs(self.gain_db) < _ALIKE_DB else "wins" if self.gain_db > 0 else "loses"

    def __str__(self) -> str:
        return f"{self.opening}, {self.worst}. {self.comparison}".strip()


def verdict(evaluation: Evaluation) -> list[str]:
    """Lines for a terminal: one for each scene and skip, then the means."""
    each, count = scene_verdicts(evaluation), len(evaluation.scenes)
    if count == 1:
        return list(map(str, each))
    shown = [one for one in each if count <= _MOST_SCENES or one.outcome == "loses"]
    return [
        f"{one.scene or f'Mean of {count} scenes'}: {one}"
        for one in shown + mean_verdicts(evaluation)
    ]


def scene_verdicts(evaluation: Evaluation) -> list[Verdict]:
    groups: dict[tuple[str, int], list[Result]] = {}
    for result in evaluation.results:
        groups.setdefault((result.scene, result.skip), []).append(result)
    return [
        _judged([Row(r.scene, r.skip, r.method, r.scores, {}) for r in group], group)
        for group in groups.values()
    ]


def mean_verdicts(evaluation: Evaluation) -> list[Verdict]:
    """One for each skip, if there are several scenes."""
    rows = evaluation.overall() if len(evaluation.scenes) > 1 else []
    skips = dict.fromkeys(row.skip for row in rows)
    return [
        _judged([row for row in rows if row.skip == skip], evaluation.results) for skip in skips
    ]


def _judged(rows: Sequence[Row], results: Sequence[Result]) -> Verdict:
    """The first of the rows against the others; `results` hold at least its frames."""
    subject, *others = rows
    skip, method, scores = subject.skip, subject.method, subject.scores
    own = [result for result in results if (result.skip, result.method) == (skip, method)]
    worst = min((r.per_frame[r.per_frame["psnr"].argmin()] for r in own), key=lambda f: f["psnr"])
    grade = next(words for least_db, words in _GRADES.items() if scores.psnr >= least_db)
    gaps, fallbacks = scores.frames // skip, sum(result.fallback_gaps for result in own)

    frames_alone = [row for row in others if row.method.name in _FRAMES_ALONE]
    rivals = [row for row in others if row.method.name not in _FRAMES_ALONE]
    best = [
        max(group, key=lambda row: row.scores.psnr) for group in (frames_alone, rivals) if group
    ]
    used_events = method.uses_events and fallbacks < gaps
    sentences = [
        _gain(subject, row, used_events and row.method.name in _FRAMES_ALONE) for row in best
    ]
    if method.uses_events and fallbacks:
        sentences += [
            f"In {fallbacks} of {gaps} gaps the events were missing or could not be used."
        ]
    return Verdict(
        subject.scene,
        skip,
        f"Keeping 1 frame in {skip + 1}, {method.name} rebuilds frames that are {grade} the real "
        f"ones: {scores.psnr:.1f} dB on average",
        f"{worst['psnr']:.1f} dB at worst",
        int(worst["frame"]),
        " ".join(sentences),
        best[0].method.name if best else None,
        scores.psnr - best[0].scores.psnr if best else 0.0,
    )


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
