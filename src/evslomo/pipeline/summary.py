"""What a run reports: of each frame in the frame log, and of them all in its summary."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from evslomo.checks.fallback import CheckedGap
from evslomo.checks.repairs import Box, Repair, combined
from evslomo.core import Frame, Span
from evslomo.events.explained import Explanation
from evslomo.io.scene_time import SceneTime, seconds

LOG_HEADER = "frame,time_us,time_s,key_frame,fallback,repairs,explained\n"
_PLACES_SHOWN = 3  # for each reason; the frame log has them all


@dataclass(frozen=True, eq=False)
class OutputFrame(Frame):
    """A frame of slow motion, with the `fallback` reason and the `repairs` of its gap.

    The `explanation` is there if it was asked for and the gap's events were used.
    """

    is_key: bool = False
    fallback: str | None = None
    repairs: tuple[Repair, ...] = ()
    explanation: Explanation | None = None


def logged(
    frames: Iterable[OutputFrame], path: Path, origin_us: int, first_number: int = 0
) -> Iterator[OutputFrame]:
    """The same frames, each leaving its row of the frame log in a file, without the header."""
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = csv.writer(file, lineterminator="\n")
        for number, frame in enumerate(frames, first_number):
            share = frame.explanation.share if frame.explanation else None
            when = [number, frame.time_us, seconds(frame.time_us - origin_us)]
            how = [int(frame.is_key), frame.fallback, "; ".join(map(str, frame.repairs))]
            rows.writerow([*when, *how, "" if share is None else f"{share:.3f}"])
            yield frame


@dataclass
class Summary:
    """What a run has done so far.

    `fallbacks` counts the gaps made without events, by reason, and `fallback_spans` says when they
    were. `repairs` has one total for each kind of repair. `advice` names an option to try.
    """

    scene: SceneTime | None = None
    advice: str | None = None
    frames: int = 0
    new_frames: int = 0
    gaps: int = 0
    seconds: float = 0.0
    fallbacks: Counter[str] = field(default_factory=Counter)
    fallback_spans: dict[str, list[Span]] = field(default_factory=dict)
    repairs: list[Repair] = field(default_factory=list)

    def add_gap(self, checked: CheckedGap) -> None:
        self.gaps += 1
        self.repairs = combined([*self.repairs, *checked.repairs])
        if checked.fallback:
            self.fallbacks[checked.fallback] += 1
            self._add_span(checked.fallback, checked.gap.span)

    def add(self, later: "Summary") -> None:
        """Take in the summary of the next part of the run."""
        self.frames += later.frames
        self.new_frames += later.new_frames
        self.gaps += later.gaps
        self.fallbacks += later.fallbacks
        self.repairs = combined([*self.repairs, *later.repairs])
        for reason, spans in later.fallback_spans.items():
            for span in spans:
                self._add_span(reason, span)

    def as_json(self) -> dict[str, Any]:
        """Without `scene`, which belongs to the whole run."""
        return vars(self) | {"scene": None, "repairs": list(map(asdict, self.repairs))}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Summary":
        spans = stored["fallback_spans"].items()
        typed: dict[str, Any] = {
            "fallbacks": Counter(stored["fallbacks"]),
            "fallback_spans": {reason: [Span(*ends) for ends in each] for reason, each in spans},
            "repairs": [Repair(**r | {"box": Box(*r["box"])}) for r in stored["repairs"]],
        }
        return cls(**stored | typed)

    def __str__(self) -> str:
        reasons = ", ".join(f"{reason}: {count}" for reason, count in self.fallbacks.most_common())
        parts = [
            f"{self.frames} frames ({self.new_frames} new) in {self.seconds:.1f} s",
            *([f"scene time {self.scene}"] if self.scene else []),
            f"{self.fallbacks.total()} of {self.gaps} gaps fell back to frames alone"
            + (f" ({reasons})" if reasons else ""),
            *(
                f"{reason} at {self._places(spans)}"
                for reason, spans in self.fallback_spans.items()
            ),
            *(f"repaired {repair}" for repair in self.repairs),
        ]
        return "; ".join(parts) + (f". {self.advice.rstrip('.')}" if self.advice else "")

    def _add_span(self, reason: str, span: Span) -> None:
        spans = self.fallback_spans.setdefault(reason, [])
        adjoins = spans and spans[-1].end_us == span.start_us
        spans.append(Span(spans.pop().start_us, span.end_us) if adjoins else span)

    def _places(self, spans: list[Span]) -> str:
        origin_us = self.scene.origin_us if self.scene else 0
        shown = [
            "-".join(f"{(time_us - origin_us) / 1e6:.3f}" for time_us in span)
            for span in spans[:_PLACES_SHOWN]
        ]
        more = len(spans) - len(shown)
        return ", ".join(shown) + " s" + (f" and {more} more" if more else "")
