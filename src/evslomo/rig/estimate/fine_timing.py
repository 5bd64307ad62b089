"""The offset to a fraction of a millisecond, and the polarity, of events that are nearly aligned.

`offset_sweep` measures how well each offset fits. This decides whether the best is worth taking.
"""

from dataclasses import replace

import numpy as np

from evslomo.rig.alignment import Alignment
from evslomo.rig.estimate.offset_sweep import OFFSETS, PARTS, OffsetSweep, fit

_ZERO = OFFSETS // 2
"""The index of no offset."""
LEAST_EXPLAINED = 0.5
"""The share of the frames' change that events must explain. Flickering lamps stay below."""
_RIVAL = 0.7
"""Peaks with this share of the best fit are repeats of a vibration; the nearest is taken."""
_PEAK = 0.03
"""The offset is the centre of the fits within this of the peak, as the very top is ragged."""
_RAGGED = OFFSETS // 100
"""A dip of up to so many offsets does not part two peaks."""
_LEAST_GAIN, _STANDARD_ERRORS = 0.06, 3
"""A correction must remove this share of one gap's misfit, and so many times the noise of that
figure. The first allows for a gap's own quirks, and falls as the root of the number of gaps."""
_CONSENT = 0.6
"""The gaps' net gain as a share of their gains and losses. Flicker helps some and harms others."""
_PINNED = OFFSETS // 16
"""A sixteenth of a frame interval, or 2 ms at 30 frames a second: enough to harm a fast subject."""
_CENTRED = 1 / 32
"""In frame intervals. A peak this near the middle of the sweep need not be measured again."""
_CONFIRMED = 1 / 8
"""In frame intervals. A peak that moves further when it is measured again was no true one."""
_BETTER = 0.85
"""The share of the misfit that another geometry may leave and count as better."""
_INVERSION_GAIN = 1.1
"""How many times better inverted events must fit. Half a cycle of a vibration inverts them too."""


def fine_timed(sweep: OffsetSweep) -> Alignment:
    """The sweep's alignment with its offset and polarity corrected, if that is shown to help.

    It comes back with `explained` measured.
    """
    products, alignment = sweep.products, sweep.alignment
    untouched = replace(alignment, explained=_explained(_fits(products, 1)[_ZERO]))

    sign = _polarity(products)
    fits = _fits(products, sign)
    if _explained(fits.max()) < LEAST_EXPLAINED:
        return untouched
    inverted = alignment.inverted != (sign < 0)
    unmoved = replace(alignment, inverted=inverted, explained=_explained(fits[_ZERO]))

    best = _nearest_peak(fits)
    if best in (0, OFFSETS - 1) or not _helps(products, (_ZERO, sign), (best, sign)):
        return unmoved
    if best < _ZERO <= _nearest_peak(_fits(sweep.lagging_products, sign)):
        return unmoved  # Slow motion only seems early.
    moved = _moved(unmoved, sweep.offsets_us[best], fits[best])
    if _intervals(sweep, best) <= _CENTRED:
        return moved

    # Measured again from the middle of the sweep, the result no longer depends on the start.
    fits = _fits(sweep.under(moved).products, 1)
    best = _nearest_peak(fits)
    if _intervals(sweep, best) > _CONFIRMED or _explained(fits[best]) < LEAST_EXPLAINED:
        return untouched
    return _moved(moved, sweep.offsets_us[best], fits[best])


def pins_offset(sweep: OffsetSweep) -> bool:
    """Whether motion is fast enough in these gaps that an offset near the best fits worse."""
    sign = _polarity(sweep.products)
    fits = _fits(sweep.products, sign)
    if _explained(fits.max()) < LEAST_EXPLAINED:
        return False
    best = _nearest_peak(fits)
    beside = np.clip([best - _PINNED, best + _PINNED], 0, OFFSETS - 1)
    return all(_helps(sweep.products, (index, sign), (best, sign)) for index in beside)


def explains_more(one: Alignment, other: Alignment) -> bool:
    """Whether one finely timed alignment is plainly better, or the other is no good anyway."""
    return other.explained < LEAST_EXPLAINED or 1 - one.explained < _BETTER * (1 - other.explained)


def _fits(products: np.ndarray, sign: int) -> np.ndarray:
    """The fit of the whole view at each offset."""
    return fit(products.sum(axis=1), sign)


def _polarity(products: np.ndarray) -> int:
    """-1 if inverted events fit plainly better, each at its best offset; else 1."""
    plain, inverted = _fits(products, 1), _fits(products, -1)
    if inverted.max() <= _INVERSION_GAIN * plain.max():
        return 1
    # A vibration fits both ways, half a cycle apart, and blurred frames can favour the wrong one.
    plain_needs, inverted_needs = (abs(_nearest_peak(fits) - _ZERO) for fits in (plain, inverted))
    if _explained(plain.max()) >= LEAST_EXPLAINED and plain_needs < inverted_needs:
        return 1
    return -1 if _helps(products, (int(plain.argmax()), 1), (int(inverted.argmax()), -1)) else 1


def _nearest_peak(fits: np.ndarray) -> int:
    """The index of the middle of a peak: of the high ones, the nearest to no offset."""
    high = np.flatnonzero(fits >= _RIVAL * fits.max())
    peaks = np.split(high, np.flatnonzero(np.diff(high) > _RAGGED) + 1)
    peak = min(peaks, key=lambda indices: np.abs(indices - _ZERO).min())
    top = int(peak[fits[peak].argmax()])
    if top in (0, OFFSETS - 1):
        return top
    return round(np.average(peak, weights=np.maximum(fits[peak] - fits[top] + _PEAK, 0)))


def _helps(products: np.ndarray, before: tuple[int, int], after: tuple[int, int]) -> bool:
    """Whether one offset's index and sign fit better than another's, by more than noise could."""
    by_gap, by_part = [], []
    for index, sign in (before, after):
        parts = products[:, :, index]
        whole = parts.sum(axis=1, keepdims=True)
        by_gap.append(fit(whole.swapaxes(0, 1), sign))
        by_part.append(fit(whole - parts, sign))
    gains = by_gap[1] - by_gap[0]
    noise = np.sqrt(PARTS - 1) * np.std(by_part[1] - by_part[0])  # the jackknife's standard error
    needed = max(_LEAST_GAIN / np.sqrt(len(gains)), _STANDARD_ERRORS * noise)
    return bool(gains.mean() > needed and gains.sum() > _CONSENT * np.abs(gains).sum())


def _moved(alignment: Alignment, offset_us: float, its_fit: float) -> Alignment:
    return replace(alignment, clock=alignment.clock.later(offset_us), explained=_explained(its_fit))


def _intervals(sweep: OffsetSweep, index: int) -> float:
    """The size of an offset in frame intervals."""
    return abs(sweep.offsets_us[index]) / sweep.frames.interval_us


def _explained(its_fit: float) -> float:
    return float(-np.expm1(-its_fit))
