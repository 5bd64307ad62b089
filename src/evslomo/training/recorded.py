"""Training clips from real recordings, by withholding frames."""

from dataclasses import replace
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from evslomo.checks.fallback import CUT, check_gap
from evslomo.checks.survey import Survey, survey
from evslomo.checks.switches import ALL_CHECKS, Checks
from evslomo.core import Clip, Frame, Gap, Recording, Size, gaps
from evslomo.events.contrast import lateness, moments, sample_gaps
from evslomo.imaging.images import as_rgb8
from evslomo.models.papers.windows import Window, crop, crop_frame
from evslomo.scoring.withhold import clips
from evslomo.simulation.clips import Shape

_DRAWS = 8  # for a gap without a scene cut
_BUSY_SHARE = 0.8  # of the windows are placed at an event; the rest teach what stillness is
_surveys: WeakKeyDictionary[Recording, dict[Checks, tuple[Survey, float]]] = WeakKeyDictionary()


def _surveyed(recording: Recording, checks: Checks) -> tuple[Survey, float]:
    """The recording's survey and the microseconds by which its events are late, found once."""
    known = _surveys.setdefault(recording, {})
    if checks not in known:
        found = survey(recording, checks)
        sample = (check_gap(gap, found).gap for gap in gaps(recording, sample_gaps(recording)))
        products = [moments(gap, [found.contrast.dark])[0] for gap in sample if len(gap.events)]
        share = lateness(np.sum(products, axis=0)) if products else 0.0
        known[checks] = found, share * recording.key_frames.interval_us
    return known[checks]


def checked_clip(
    recording: Recording,
    part: range,
    first: int,
    skip: int,
    context: bool,
    stretch: bool = True,
    checks: Checks = ALL_CHECKS,
) -> tuple[Clip, str | None]:
    """The gap over `skip` withheld frames after `part[first]`, checked, and why it falls back.

    Only frames in `part` are used. A model knows time only as a share of the gap, so `stretch`
    makes late events later, until they are as late in this long gap as they will be in a real one.
    """
    found, late_us = _surveyed(recording, checks)
    later = recording.delayed(round(skip * late_us)) if stretch else recording
    index, phase = divmod(first, skip + 1)
    frames = recording.key_frames.select(part[phase:])
    clip = next(clips(replace(later, frames=frames), skip, [index], context))
    checked = check_gap(clip.gap, found)
    return replace(clip, gap=checked.gap), checked.fallback


def recorded_clip(
    recording: Recording,
    part: range,
    max_skip: int,
    shape: Shape,
    rng: np.random.Generator,
    checks: Checks = ALL_CHECKS,
) -> Clip:
    """A random gap among the frames in `part`, cut to a window in which something happens."""
    stretch = checks == ALL_CHECKS  # Without repairs, the events are left as they were recorded.
    for _ in range(_DRAWS):
        skip = int(rng.integers(1, min(max_skip, len(part) - 2) + 1))
        first = int(rng.integers(len(part) - skip - 1))
        clip, fallback = checked_clip(recording, part, first, skip, shape.context, stretch, checks)
        if fallback != CUT:
            break
    gap = clip.gap
    if not shape.outer_events:
        gap = replace(gap, events=gap.events.during(gap.span))
    truths = [clip.truths[i] for i in np.sort(rng.choice(skip, shape.truths, shape.truths > skip))]
    window = _busy_window(gap, shape.side, rng)
    cut = crop(gap, window).map_frames(lambda frame: _shaped(frame, shape))
    if gap.mask is not None:
        cut = replace(cut, mask=_mask_within(gap, gap.mask, window, cut.grid))
    return Clip(cut, [_shaped(crop_frame(truth, window), shape) for truth in truths])


def _busy_window(gap: Gap, side: int, rng: np.random.Generator) -> Window:
    """Mostly near an event. On a frame smaller than `side`, it reaches over the edge."""
    events, centre = gap.events, rng.uniform(0, gap.size)
    if len(events) and rng.random() < _BUSY_SHARE:
        n = rng.integers(len(events))
        centre = np.array([events.x[n], events.y[n]]) * np.divide(gap.size, gap.grid)
        centre += rng.normal(0, side / 6, 2)
    room = np.maximum(np.subtract(gap.size, side), 0)
    left, top = np.clip(centre - side / 2, 0, room).astype(int).tolist()
    return Window(slice(top, top + side), slice(left, left + side))


def _shaped(frame: Frame, shape: Shape) -> Frame:
    """With 8 bits and the shape's channels, and padded to its side."""
    right, below = (shape.side - length for length in Size.of(frame.image))
    image = cv2.copyMakeBorder(as_rgb8(frame.image), 0, below, 0, right, cv2.BORDER_REPLICATE)
    return replace(frame, image=image if shape.colour else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))


def _mask_within(gap: Gap, mask: np.ndarray, window: Window, grid: Size) -> np.ndarray:
    """The mask at the centres of the cells of a `grid` that covers the window."""
    for axis, part in enumerate(window):
        centres_px = np.linspace(part.start, part.stop, 2 * grid.shape[axis] + 1)[1::2]
        cells = centres_px * gap.grid.shape[axis] / gap.size.shape[axis]
        mask = mask.take(cells.astype(int), axis, mode="clip")
    return mask
