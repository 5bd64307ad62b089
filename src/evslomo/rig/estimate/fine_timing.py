"""The offset to a fraction of a millisecond, and the polarity, of events that are nearly aligned.

The events of a gap must add up to the change between its key frames. A window as long as the gap
slides over the events, and the offset is where their sum explains that change best. Each event
enters and leaves the window once, so every offset is tried in one pass.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from evslomo.core import Events, EventStream, FrameStream, Size, Span
from evslomo.core.compiled import compiled
from evslomo.events.cells import cells, tally
from evslomo.events.levels import neighbours
from evslomo.imaging.images import resize
from evslomo.rig.alignment import Alignment
from evslomo.rig.estimate.frame_changes import log_differences
from evslomo.rig.geometry import Geometry, centre, inside, lattice, rescale


class _Level(NamedTuple):
    """Where a pixel's light is taken to lie between two of its events, in thresholds: beyond the
    last one, and towards the next."""

    past_last: float
    towards_next: float


_REACH = 0.5
"""How far the window slides either way, in frame intervals. Larger offsets are for the search."""
_OFFSETS = 2001
"""Offsets that are tried: one every 20 microseconds at 25 frames a second."""
_ZERO = _OFFSETS // 2
_MARGIN = 0.25
"""Frame intervals of events beyond the slide, in which to find each pixel's next event."""
_CELL_PX = 2
"""The side of a cell. Single pixels are noisy, and larger cells blur a small vibration away."""
_PROMPT = _Level(past_last=0.2, towards_next=0.5)
"""Within 0.3 ms of the truth on simulated sensors, where a plain sum lags by about one. It is
early, though, where motion is so slow that a pixel fires less than once a gap."""
_LAGGING = _Level(past_last=0.5, towards_next=0)
"""Looks only back, so it is never early."""
_QUIET_EVENTS = 4
"""Events a pixel at which a cell's weight is halved. Each adds error: so hot pixels, lamps and the
trail of a fast subject count for little."""
_SWINGS = 15
"""The ON and OFF steps of a cell at which `_balanced` takes half effect: more than a passing edge
gives, and fewer than a vibration."""
_LEAST_STEPS = 4
"""One for each pixel. A cell with fewer steps has seen only noise, which would drown a subject."""
_GAP_EVENTS, _READ_EVENTS = 200_000, 3_000_000
"""Beyond these, a gap is thinned to some of its rows, and no more gaps are read."""
_LONGEST_GAP = 3
"""In frame intervals. A longer gap is a pause in the recording."""
_SPANNED = 0.85
"""Events that last for less than this share of a gap began or ended inside it."""
_PARTS, _TILE_CELLS = 16, 2
"""Tiles of so many cells a side are dealt into parts, which are left out in turn to gauge noise."""
_CEILING = 0.98
"""No gap counts as better explained than this, lest one clean gap decide alone."""
LEAST_EXPLAINED = 0.5
"""The share of the frames' change that events must explain. Flickering lamps stay below."""
_RIVAL = 0.7
"""Peaks with this share of the best fit are repeats of a vibration; the nearest is taken."""
_PEAK = 0.03
"""The offset is the centre of the fits within this of the peak, as the very top is ragged."""
_LEAST_GAIN, _STANDARD_ERRORS = 0.06, 3
"""A correction must remove this share of one gap's misfit, and so many times the noise of that
figure. The first allows for a gap's own quirks, and falls as the root of the number of gaps."""
_CONSENT = 0.6
"""The gaps' net gain as a share of their gains and losses. Flicker helps some and harms others."""
_CONFIRMED = 1 / 8
"""In frame intervals. A peak that moves further when it is measured again was no true one."""
_BETTER = 0.85
"""The share of the misfit that another geometry may leave and count as better."""
_INVERSION_GAIN = 1.1
"""How many times better inverted events must fit. Half a cycle of a vibration inverts them too."""


def fine_timed(
    alignment: Alignment, frames: FrameStream, stream: EventStream, gaps: Sequence[int]
) -> Alignment:
    """The alignment with its offset and polarity corrected, if these `gaps` show that to help.

    It comes back with `explained` measured.
    """
    offsets_us = np.rint(np.linspace(-_REACH, _REACH, _OFFSETS) * frames.interval_us).astype(int)
    products = _products(alignment, frames, stream, gaps, offsets_us)
    fits = {sign: _fit(products.sum(axis=1), sign) for sign in (1, -1)}
    tops = {sign: (int(fit.argmax()), sign) for sign, fit in fits.items()}
    sign = 1
    if fits[-1].max() > _INVERSION_GAIN * fits[1].max() and _helps(products, tops[1], tops[-1]):
        sign = -1
    fit = fits[sign]
    untouched = replace(alignment, explained=_explained(fits[1][_ZERO]))
    if _explained(fit.max()) < LEAST_EXPLAINED:
        return untouched

    inverted = alignment.inverted != (sign < 0)
    unmoved = replace(alignment, inverted=inverted, explained=_explained(fit[_ZERO]))
    best = _nearest_peak(fit)
    if best in (0, _OFFSETS - 1) or not _helps(products, (_ZERO, sign), (best, sign)):
        return unmoved
    if best < _ZERO:
        lagging = _products(unmoved, frames, stream, gaps, offsets_us, _LAGGING)
        if _nearest_peak(_fit(lagging.sum(axis=1), 1)) >= _ZERO:
            return unmoved

    # Measured again from the middle of the slide, the result no longer depends on the start.
    rough = replace(unmoved, clock=alignment.clock.later(offsets_us[best]))
    fit = _fit(_products(rough, frames, stream, gaps, offsets_us).sum(axis=1), 1)
    best = _nearest_peak(fit)
    if (
        abs(offsets_us[best]) > _CONFIRMED * frames.interval_us
        or _explained(fit[best]) < LEAST_EXPLAINED
    ):
        return untouched
    return replace(
        rough, clock=rough.clock.later(offsets_us[best]), explained=_explained(fit[best])
    )


def explains_more(one: Alignment, other: Alignment) -> bool:
    """Whether one finely timed alignment is plainly better, or the other is no good anyway."""
    return other.explained < LEAST_EXPLAINED or 1 - one.explained < _BETTER * (1 - other.explained)


def _nearest_peak(fit: np.ndarray) -> int:
    """The index of the middle of a peak: of the high ones, the nearest to no offset."""
    high = np.flatnonzero(fit >= _RIVAL * fit.max())
    peaks = np.split(
        high, np.flatnonzero(np.diff(high) > _OFFSETS // 100) + 1
    )  # past ragged flanks
    peak = min(peaks, key=lambda indices: np.abs(indices - _ZERO).min())
    top = int(peak[fit[peak].argmax()])
    if top in (0, _OFFSETS - 1):
        return top
    return round(np.average(peak, weights=np.maximum(fit[peak] - fit[top] + _PEAK, 0)))


def _helps(products: np.ndarray, before: tuple[int, int], after: tuple[int, int]) -> bool:
    """Whether one offset's index and sign fit better than another's, by more than noise could."""
    by_gap, by_part = [], []
    for index, sign in (before, after):
        parts = products[:, :, index]
        whole = parts.sum(axis=1, keepdims=True)
        by_gap.append(_fit(whole.swapaxes(0, 1), sign))
        by_part.append(_fit(whole - parts, sign))
    gains = by_gap[1] - by_gap[0]
    noise = np.sqrt(_PARTS - 1) * np.std(by_part[1] - by_part[0])  # the jackknife's standard error
    needed = max(_LEAST_GAIN / np.sqrt(len(gains)), _STANDARD_ERRORS * noise)
    return bool(gains.mean() > needed and gains.sum() > _CONSENT * np.abs(gains).sum())


def _explained(fit: float) -> float:
    return float(-np.expm1(-fit))


def _fit(products: np.ndarray, sign: int) -> np.ndarray:
    """Minus the log of the unexplained share, averaged over the gaps: (N,) from (gaps, N, 6).

    Each gap has its own ON and OFF thresholds, by least squares. Gaps whose events go against
    `sign` explain nothing.
    """
    on_change, off_change, on_on, off_off, on_off, change_change = np.moveaxis(products, -1, 0)
    on_on, off_off = on_on + 1 / _QUIET_EVENTS, off_off + 1 / _QUIET_EVENTS  # one event of doubt
    determinant = on_on * off_off - on_off**2
    on = (on_change * off_off - off_change * on_off) / determinant
    off = (off_change * on_on - on_change * on_off) / determinant
    explained = (on * on_change + off * off_change) / (change_change + 1e-9)
    explained *= sign * (on_change + off_change) > 0
    return -np.log1p(-np.minimum(explained, _CEILING)).sum(axis=0) / max(len(products), 1)


def _products(
    alignment: Alignment,
    frames: FrameStream,
    stream: EventStream,
    gaps: Sequence[int],
    offsets_us: np.ndarray,
    level: _Level = _PROMPT,
) -> np.ndarray:
    """The sums that `_fit` needs, for the gaps that events span: (gaps, parts, offsets, 6).

    Cells are of the event camera's own pixels, which moving the events would split unevenly.
    """
    times_us, interval_us, geometry = frames.times_us, frames.interval_us, alignment.geometry
    gaps = [gap for gap in gaps if times_us[gap + 1] - times_us[gap] <= _LONGEST_GAP * interval_us]
    wider_us = round((_REACH + _MARGIN) * interval_us)
    spans = [Span(int(times_us[n]) - wider_us, int(times_us[n + 1]) + wider_us) for n in gaps]
    windows = _in_place(alignment).apply(stream).windows(spans)

    grid = stream.size
    size = Size(*(max(1, round(side * min(geometry.scale, 1)) // _CELL_PX) for side in grid))
    changes = _changes(frames, gaps, geometry, size)
    rows, columns = np.indices(size.shape) // _TILE_CELLS
    part_of = ((5 * rows + columns) % _PARTS).ravel()  # Neighbouring tiles are in other parts.

    products, read = [], 0
    for gap, (change, seen), events in zip(gaps, changes, windows, strict=True):
        ends_us = times_us[gap : gap + 2]
        if not len(events) or events.t[-1] - events.t[0] < _SPANNED * np.ptp(ends_us):
            continue
        read += len(events)
        events = _thinned(events, grid, size)
        cell = cells(events, grid, size)
        steps = _balanced(_steps(events, grid, level), events, cell, size)
        weights = seen * _weights(steps, cell, size, grid)
        starts, ends = np.searchsorted(events.t, np.add.outer(ends_us, offsets_us))
        products.append(_slide(cell, events.p, steps, starts, ends, change, weights, part_of))
        if read > _READ_EVENTS:
            break
    return np.array(products).reshape(-1, _PARTS, len(offsets_us), 6)


def _in_place(alignment: Alignment) -> Alignment:
    """The alignment that changes times and polarity alike, but leaves events on their pixels."""
    geometry, clock = alignment.geometry, alignment.clock
    grid, frame = geometry.event_size, geometry.frame_size
    across, down = np.divide(clock.readout_us, frame) @ geometry.linear * grid
    x, y = geometry.project(centre(grid))
    clock = replace(clock.later(float(clock.delay_us(x, y, frame))), readout_us=(across, down))
    return replace(alignment, geometry=Geometry.same_view(grid, grid), clock=clock)


def _changes(
    frames: FrameStream, gaps: Sequence[int], geometry: Geometry, size: Size
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each gap and cell, the change of log brightness, and whether the frames show the cell."""
    frame = geometry.frame_size
    shrunk = Size(*(max(1, round(side / max(geometry.scale, 1))) for side in frame))
    points = Size(_CELL_PX * size.width, _CELL_PX * size.height)
    spots = geometry.project(rescale(lattice(points), points, geometry.event_size))
    seen = resize(inside(spots, frame).astype(np.float32), size).ravel() == 1
    x, y = cv2.split(rescale(spots, frame, shrunk).astype(np.float32))
    for image in log_differences(frames, gaps, shrunk):
        change = resize(cv2.remap(image, x, y, cv2.INTER_LINEAR), size).ravel()
        yield change - np.median(image[::4, ::4]), seen  # A change of exposure makes no events.


def _thinned(events: Events, grid: Size, size: Size) -> Events:
    """Dense events in only every few rows of cells, so that each pixel keeps all of its own."""
    every = len(events) // _GAP_EVENTS + 1
    if every == 1:
        return events
    return events[cells(events, grid, Size(1, size.height)) % every == 0]


def _steps(events: Events, grid: Size, level: _Level) -> np.ndarray:
    """How far each event moves the estimate of its pixel's light, in thresholds."""
    before, after = neighbours(events, grid).T
    own = events.p
    last = np.where(before >= 0, own[before], 0)
    following = np.where(after >= 0, own[after], -own)
    return own + level.past_last * (own - last) + level.towards_next * (following - own)


def _balanced(steps: np.ndarray, events: Events, cell: np.ndarray, size: Size) -> np.ndarray:
    """Light that swings many times falls as much as it rises, whatever its pixel's thresholds.

    Each cell's ON and OFF steps are scaled towards equal sums. The sums taper off at both ends, so
    that it does not matter where in a swing the events begin and end.
    """
    share = (events.t - events.t[0]) / max(events.t[-1] - events.t[0], 1)
    tapered = steps * events.p * 4 * share * (1 - share)
    on, off = (tally(cell, size, tapered * (events.p == p)).ravel().clip(0) + 1 for p in (1, -1))
    swings = np.minimum(on, off) - 1
    ratio = (off / on) ** (swings / (swings + _SWINGS) / 2)
    return steps * np.where(events.p > 0, ratio[cell], 1 / ratio[cell])


def _weights(steps: np.ndarray, cell: np.ndarray, size: Size, grid: Size) -> np.ndarray:
    """How much each cell counts, whatever the offset."""
    fired = tally(cell, size).ravel() * size.pixels / grid.pixels
    stirred = tally(cell, size, np.abs(steps)).ravel() > _LEAST_STEPS
    return stirred / (_QUIET_EVENTS + fired)


@compiled
def _slide(
    cell: np.ndarray,
    polarity: np.ndarray,
    steps: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    change: np.ndarray,
    weights: np.ndarray,
    part_of: np.ndarray,
) -> np.ndarray:
    """The weighted sums over cells of the products in `_fit`: (parts, windows, 6).

    Window n holds the events from `starts[n]` up to `ends[n]`.
    """
    sums = np.zeros((len(change), 2))  # of each cell's ON steps and OFF steps in the window
    products = np.zeros((_PARTS, 6))
    for c in range(len(change)):
        products[part_of[c], 5] += weights[c] * change[c] ** 2
    result = np.empty((_PARTS, len(starts), 6))
    start = end = starts[0]
    for n in range(len(starts)):
        for first, last, way in ((end, ends[n], 1), (start, starts[n], -1)):  # entering, leaving
            for i in range(first, last):
                c, kind, step = cell[i], int(polarity[i] < 0), way * steps[i]
                part, weighted = part_of[c], weights[c] * step
                products[part, kind] += weighted * change[c]
                products[part, 2 + kind] += weighted * (2 * sums[c, kind] + step)
                products[part, 4] += weighted * sums[c, 1 - kind]
                sums[c, kind] += step
        start, end = starts[n], ends[n]
        result[:, n] = products
    return result
