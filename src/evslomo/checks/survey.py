"""What is estimated once over a recording, from a fixed sample of its gaps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from evslomo.checks.agreement import CoarseGap, agreement, completeness
from evslomo.checks.flicker import flicker_hz, without_flicker
from evslomo.checks.hot_pixels import HotPixels
from evslomo.checks.mosaic import Mosaic, pooled
from evslomo.core import Contrast, EventStream, Gap, Recording, Span, gaps
from evslomo.events.cells import without
from evslomo.events.contrast import fit_contrast, sample_gaps

LONG_SILENCE = 0.2  # as a share of a gap
_STRETCHES = 8


@dataclass(frozen=True, eq=False)
class Survey:
    """A recording's defects, and how its events relate to its frames once they are removed.

    `hot` is (H, W) bool on the event grid, or None if no pixel is hot. `agreement` and
    `completeness` are those of `signal.agreement`.
    """

    hot: np.ndarray | None = None
    mosaic: bool = False
    flicker_hz: float | None = None
    contrast: Contrast = Contrast()  # noqa: RUF009
    agreement: float | None = None
    completeness: float | None = None

    def clean(self, gap: Gap) -> Gap | None:
        """The gap without hot pixels, flicker and mosaic; None if flicker leaves nothing of use."""
        if self.hot is not None:
            gap = replace(gap, events=without(gap.events, gap.grid, self.hot))
        if self.flicker_hz:
            steady = without_flicker(gap, self.flicker_hz)
            if steady is None:
                return None
            gap = steady
        return pooled(gap) if self.mosaic else gap


def survey(recording: Recording) -> Survey:
    """Reads the sample twice, so that only two gaps are ever in memory."""
    if recording.events is None:
        return Survey()
    sample, times = sample_gaps(recording), recording.key_frames.times_us
    defects = survey_events(recording.events, [Span(*times[i : i + 2].tolist()) for i in sample])
    sketches: list[CoarseGap] = []

    def sound_gaps() -> Iterator[Gap]:
        for gap in filter(None, map(defects.clean, gaps(recording, sample))):
            sketch = CoarseGap.of(gap)
            if sketch.count:
                sketches.append(sketch)
                yield gap

    contrast = fit_contrast(sound_gaps())
    unbroken = [sketch for sketch in sketches if sketch.silence < LONG_SILENCE] or sketches
    shares = [share for sketch in unbroken if (share := completeness([sketch], contrast))]
    return replace(
        defects,
        contrast=contrast,
        agreement=agreement(sketches, contrast),
        completeness=float(np.median(shares)) if shares else None,
    )


def survey_events(stream: EventStream, spans: Sequence[Span]) -> Survey:
    """The defects that show in events alone, from rising spans that do not overlap."""
    hot, mosaic, flickers = HotPixels(stream.size), Mosaic(stream.size), []
    # Flicker is sought over twice a span, which holds two cycles if it is as fast as the frames.
    longest_us = max(span.duration_us for span in spans)
    end_us = spans[-1].end_us
    starts = (max(min(span.start_us, end_us - 2 * longest_us), spans[0].start_us) for span in spans)
    wide = [Span(start, min(start + 2 * longest_us, end_us)) for start in starts]
    for span, around, nearby in zip(spans, wide, stream.windows(wide), strict=True):
        if len(events := nearby.during(span)):
            edges = np.linspace(0, span.duration_us, _STRETCHES // len(spans) + 1).astype(np.int64)
            for stretch in pairwise(edges + span.start_us):
                hot.add(events.during(Span(*stretch)))
            mosaic.add(events)
            flickers.append(flicker_hz(nearby, around))
    if not flickers:
        return Survey()
    hot_pixels, found_hz = hot.found(), sorted(hz for hz in flickers if hz)
    return Survey(
        hot_pixels if hot_pixels.any() else None,
        mosaic.found(),
        found_hz[len(found_hz) // 2] if len(found_hz) >= len(flickers) / 4 else None,
    )
