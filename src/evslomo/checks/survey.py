"""What is estimated once over a recording, from a fixed sample of its gaps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from evslomo.checks.agreement import LONG_SILENCE, CoarseGap, agreement, completeness
from evslomo.checks.blur import Blur
from evslomo.checks.flicker import Flicker, find_flicker, without_flicker
from evslomo.checks.hot_pixels import HotPixels, without_hot
from evslomo.checks.mosaic import Mosaic, pooled
from evslomo.checks.pauses import is_pause
from evslomo.checks.repairs import FLICKER, HOT_PIXELS, MOSAIC, Box, Repair
from evslomo.checks.sampling import window_us
from evslomo.checks.switches import ALL_CHECKS, Checks
from evslomo.core import Contrast, Events, EventStream, Gap, Recording, Span, gaps
from evslomo.events.contrast import fit_contrast, sample_gaps

_SAMPLE_EVENTS = 8_000_000  # take about a tenth of a second to read
_FEWEST_GAPS = 3
_STRETCHES = 8  # in the whole sample; a hot pixel must fire in half of them
_FLICKER_SHARE = 0.25  # of the spans, in which a flicker must show


@dataclass(frozen=True, eq=False)
class Survey:
    """A recording's defects, and how its events relate to its frames once they are removed.

    `hot` is (H, W) bool on the event grid, or None if no pixel is hot. A defect whose switch is
    off in `checks` was not sought. `agreement` and `completeness` are those of `checks.agreement`.
    """

    checks: Checks = ALL_CHECKS
    hot: np.ndarray | None = None
    mosaic: bool = False
    flicker: Flicker | None = None
    contrast: Contrast = Contrast()  # noqa: RUF009
    agreement: float | None = None
    completeness: float | None = None
    blur: Blur = Blur(0, False)  # noqa: RUF009

    @property
    def flicker_hz(self) -> float | None:
        return self.flicker.hz if self.flicker else None

    def notes(self) -> list[str]:
        """A sentence on each defect, for the user."""
        notes = []
        if self.hot is not None:
            notes.append(f"Ignoring {self.hot.sum()} hot pixels.")
        if self.flicker:
            notes.append(f"Ignoring lamps that flicker at about {self.flicker.hz:.0f} Hz.")
        if self.mosaic:
            notes.append("Events come through a colour mosaic; merging each 2x2 block.")
        return notes

    def repaired(self, gap: Gap) -> tuple[Gap, list[Repair]]:
        """The gap without hot pixels, flicker and mosaic, and the repairs that changed it."""
        repairs, size, span = [], gap.size, gap.span

        def note(name: str, before: Gap, after: Gap, region: np.ndarray) -> Gap:
            if removed := len(before.events.during(span)) - len(after.events.during(span)):
                repairs.append(Repair(name, removed, Box.around(region, size)))
            return after

        if self.hot is not None:
            cooled = replace(gap, events=without_hot(gap.events, self.hot))
            gap = note(HOT_PIXELS, gap, cooled, self.hot)
        if self.flicker:
            gap = note(FLICKER, gap, *without_flicker(gap, self.flicker.hz))
        if self.mosaic:
            gap = pooled(gap)
            repairs.append(Repair(MOSAIC, len(gap.events.during(span)), Box(0, 0, *size)))
        return gap, repairs


def survey(recording: Recording, checks: Checks = ALL_CHECKS) -> Survey:
    """Reads the sample twice: short windows for the defects, then one repaired gap at a time."""
    if (stream := recording.events) is None:
        return Survey(checks)
    times_us = recording.key_frames.times_us
    paused = is_pause(times_us)
    sample = [i for i in sample_gaps(recording) if not paused[i]] or [int(paused.argmin())]
    first = Span(*times_us[sample[0] : sample[0] + 2].tolist())
    count = sum(map(len, stream.read(first)))
    sample, rate_hz = _fewer(sample, count), 1e6 * count / first.duration_us
    whole = (Span(*times_us[i : i + 2].tolist()) for i in sample)
    defects = survey_events(
        stream, [Span(a, a + window_us(rate_hz, b - a)) for a, b in whole], checks
    )
    coarse_gaps: list[CoarseGap] = []
    blurs: list[Blur] = []

    def examined(gap: Gap) -> Gap | None:
        gap, _ = defects.repaired(gap)
        coarse = CoarseGap.of(gap)
        if not coarse.count:
            return None
        coarse_gaps.append(coarse)
        blurs.append(Blur.of(gap))
        return gap

    contrast = fit_contrast(filter(None, map(examined, gaps(recording, sample))))
    unbroken = [coarse for coarse in coarse_gaps if coarse.silence < LONG_SILENCE] or coarse_gaps
    shares = [share for coarse in unbroken if (share := completeness([coarse], contrast))]
    return replace(
        defects,
        contrast=contrast,
        agreement=agreement(coarse_gaps, contrast),
        completeness=float(np.median(shares)) if shares else None,
        blur=Blur.usual(blurs, contrast),
    )


def _fewer(sample: list[int], gap_events: int) -> list[int]:
    """Some of a sample of gaps, where reading the events of them all would be slow."""
    count = min(max(_SAMPLE_EVENTS // max(gap_events, 1), _FEWEST_GAPS), len(sample))
    return [sample[round(turn)] for turn in np.linspace(0, len(sample) - 1, count)]


def survey_events(
    stream: EventStream, spans: Sequence[Span], checks: Checks = ALL_CHECKS
) -> Survey:
    """The defects that show in events alone, from rising spans that do not overlap."""
    if not (checks.hot_pixels or checks.mosaic or checks.flicker):
        return Survey(checks)
    hot, mosaic = HotPixels(stream.size), Mosaic(stream.size)
    flickers: list[Flicker | None] = []
    doubled = _doubled(spans)
    windows = stream.windows(doubled)

    def add(span: Span, around: Span, nearby: Events) -> None:
        if not len(events := nearby.during(span)):
            return
        parts = _STRETCHES // len(spans)
        ends_us = (span.start_us + span.duration_us * n // parts for n in range(parts + 1))
        for stretch in pairwise(ends_us):
            hot.add(events.during(Span(*stretch)))
        mosaic.add(events)
        flickers.append(find_flicker(nearby, around, stream.size) if checks.flicker else None)

    for span, around in zip(spans, doubled, strict=True):
        add(span, around, next(windows))  # Each window is freed before the next is read.
    hot_pixels = hot.found()
    return Survey(
        checks,
        hot_pixels if checks.hot_pixels and hot_pixels.any() else None,
        checks.mosaic and mosaic.found(),
        _usual(flickers),
    )


def _doubled(spans: Sequence[Span]) -> list[Span]:
    """Twice as long, so as to hold two cycles of a flicker that is as fast as the frames."""
    length_us = 2 * int(np.median([span.duration_us for span in spans]))
    first_us, last_us = spans[0].start_us, spans[-1].end_us
    starts = (max(min(span.start_us, last_us - length_us), first_us) for span in spans)
    return [Span(start, min(start + length_us, last_us)) for start in starts]


def _usual(flickers: Sequence[Flicker | None]) -> Flicker | None:
    """The median frequency, and every place that flickers, if enough of the spans show any."""
    found = list(filter(None, flickers))
    if not found or len(found) < _FLICKER_SHARE * len(flickers):
        return None
    hz = sorted(flicker.hz for flicker in found)[len(found) // 2]
    return Flicker(hz, np.any([flicker.lamps for flicker in found], axis=0))
