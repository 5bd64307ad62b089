"""Training clips from real recordings, by withholding frames."""

from collections.abc import Iterator
from dataclasses import replace
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from evslomo.core import Clip, Events, EventStream, Frame, Gap, Recording, Size, Span, gaps
from evslomo.pipeline.screen import CUT, Survey, screen, survey
from evslomo.scoring.withhold import clips
from evslomo.signal.contrast import lateness, moments, sample_gaps
from evslomo.signal.images import as_rgb8
from evslomo.simulation.clips import Shape

_DRAWS = 8  # for a gap without a scene cut
_surveys: WeakKeyDictionary[Recording, tuple[Survey, float]] = WeakKeyDictionary()


def _surveyed(recording: Recording) -> tuple[Survey, float]:
    """The recording's survey and the microseconds by which its events are late, found once."""
    if recording not in _surveys:
        found = survey(recording)
        sample = (screen(gap, found)[0] for gap in gaps(recording, sample_gaps(recording)))
        products = [moments(gap, [found.contrast.dark])[0] for gap in sample if len(gap.events)]
        share = lateness(np.sum(products, axis=0)) if products else 0.0
        _surveys[recording] = found, share * recording.key_frames.interval_us
    return _surveys[recording]


def _delayed(stream: EventStream, delay_us: int) -> EventStream:
    def read(span: Span) -> Iterator[Events]:
        earlier = Span(span.start_us - delay_us, span.end_us - delay_us)
        return (replace(chunk, t=chunk.t + delay_us) for chunk in stream.read(earlier))

    return replace(stream, read=read)


def screened_clip(
    recording: Recording, part: range, first: int, skip: int, context: bool
) -> tuple[Clip, str | None]:
    """The gap over `skip` withheld frames after `part[first]`, as `screen` gives it to a model.

    Only frames in `part` are used. A model knows time only as a share of the gap, so late events
    are made later, until they are as late in this long gap as they will be in a real one.
    """
    found, late_us = _surveyed(recording)
    events = recording.events and _delayed(recording.events, round(skip * late_us))
    index, phase = divmod(first, skip + 1)
    frames = recording.key_frames.select(part[phase:])
    clip = next(clips(replace(recording, frames=frames, events=events), skip, [index], context))
    gap, reason = screen(clip.gap, found)
    return replace(clip, gap=gap), reason


def recorded_clip(
    recording: Recording, part: range, max_skip: int, shape: Shape, rng: np.random.Generator
) -> Clip:
    """A random gap among the frames in `part`, cut to a window in which something happens."""
    for _ in range(_DRAWS):
        skip = int(rng.integers(1, min(max_skip, len(part) - 2) + 1))
        first = int(rng.integers(len(part) - skip - 1))
        clip, reason = screened_clip(recording, part, first, skip, shape.context)
        if reason != CUT:
            break
    gap = clip.gap
    if not shape.outer_events:
        gap = replace(gap, events=gap.events.during(gap.span))
    truths = [clip.truths[i] for i in np.sort(rng.choice(skip, shape.truths, shape.truths > skip))]
    return _window(gap, truths, shape, rng)


def _window(gap: Gap, truths: list[Frame], shape: Shape, rng: np.random.Generator) -> Clip:
    size, events = Size(shape.side, shape.side), gap.events
    scale = np.divide(gap.grid, gap.size)
    centre = rng.uniform(0, gap.size)
    if len(events) and rng.random() < 0.8:
        n = rng.integers(len(events))
        centre = np.array([events.x[n], events.y[n]]) / scale + rng.normal(0, shape.side / 6, 2)
    corner = np.clip(centre - shape.side / 2, 0, np.maximum(np.subtract(gap.size, size), 0)).astype(
        int
    )
    grid = Size(*np.maximum(np.rint(scale * size), 1).astype(int).tolist())
    stretch = np.divide(grid, size)

    def cut(frame: Frame) -> Frame:
        image = as_rgb8(frame.image[corner[1] :, corner[0] :][: shape.side, : shape.side])
        right, below = np.subtract(size, Size.of(image)).tolist()
        image = cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_REPLICATE)
        return replace(
            frame, image=image if shape.colour else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        )

    x, y = (
        ((column + 0.5) / scale[n] - corner[n]) * stretch[n] - 0.5
        for n, column in enumerate((events.x, events.y))
    )
    mask = gap.mask
    if mask is not None:
        columns, rows = (
            ((np.arange(grid[n]) + 0.5) / stretch[n] + corner[n]) * scale[n] for n in (0, 1)
        )
        mask = mask.take(rows.astype(int), 0, mode="clip").take(columns.astype(int), 1, mode="clip")
    events = Events.from_arrays(x, y, events.t, events.p).inside(grid)
    window = replace(gap.map_frames(cut), events=events, grid=grid, mask=mask)
    return Clip(window, [cut(truth) for truth in truths])
