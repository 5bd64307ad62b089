"""How long key frames were really exposed, judged by which span of events explains them best."""

from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

import numpy as np

from evslomo.core import Contrast, Gap
from evslomo.events.contrast import DARKS
from evslomo.events.levels import levels
from evslomo.events.products import change_products, samples
from evslomo.events.sums import counts
from evslomo.imaging.images import within

SETTLE = 0.2  # the `settle_us` of `levels`, in exposures
_FIT_PIXELS = 240_000
_TICKS = 16  # to an exposure
_DELAYS = np.arange(-3, 13)  # in ticks
_OFFSETS = np.arange(_DELAYS[0] - _TICKS // 2, _DELAYS[-1] + _TICKS // 2 + 1)
REACH = _OFFSETS[-1] / _TICKS + SETTLE  # how far from a frame its events matter, in exposures
# Unsteady event times pass for a little blur, so an exposure must explain clearly more than none.
_CLEAR_MISFIT = 0.8
_NEARLY_ALL = 0.7  # The fit reads somewhat short; a share above this confirms the stated exposure.


class ExposureFit(NamedTuple):
    """Frames are blurred over `share` of their stated exposure, and events come `delay_us` late.

    `contrast` allows for both, unlike an estimate that takes the frames for instants.
    """

    share: float
    delay_us: int
    contrast: Contrast


def fit_exposure(gaps: Iterable[Gap], contrast: Contrast, exposure_us: float) -> ExposureFit | None:
    """One smear for these gaps, or None if their frames show no blur that the events explain.

    The gaps' events must extend `REACH` exposures beyond their key frames. `exposure_us` is the
    usual exposure.
    """
    shape = (len(DARKS), len(_OFFSETS) + 1, len(_OFFSETS) + 1)
    products = sum((_products(gap, contrast) for gap in gaps), np.zeros(shape))
    widths, delays = np.array(list(product(range(1, _TICKS + 1), _DELAYS))).T
    windows = (widths[:, None] / 2 + 0.5 - np.abs(_OFFSETS - delays[:, None])).clip(0, 1)
    windows /= widths[:, None]

    # Each is (darks, windows): a regression of the frames' change on that of the events.
    cross = (products[:, -1, :-1] @ windows.T).clip(0)
    scales = cross / (np.sum(windows @ products[:, :-1, :-1] * windows, axis=2) + 1e-6)
    misfits = 1 - scales * cross / (products[:, -1, -1:] + 1e-6)
    dark, best = np.unravel_index(misfits.argmin(), misfits.shape)
    if misfits[dark, best] >= _CLEAR_MISFIT * misfits[:, widths == 1].min():
        return None
    share, scale = float(widths[best] / _TICKS), float(scales[dark, best])
    # Events that wait for their threshold pass for a slight delay, which must not be undone.
    delay = delays[best] - np.sign(delays[best]) / 2 if abs(delays[best]) > 1 else 0
    return ExposureFit(
        1.0 if share > _NEARLY_ALL else share,
        round(delay / _TICKS * exposure_us),
        Contrast(scale * contrast.on, scale * contrast.off, DARKS[dark], 1 - misfits[dark, best]),
    )


def _products(gap: Gap, contrast: Contrast) -> np.ndarray:
    """For each of `DARKS`, sums of products of the change over the gap, in grey levels.

    The variables are that change by the events, from and to each of `_OFFSETS` around the key
    frames, and then by the frames. Busy pixels count most: they hold the blur, and the events of
    quiet ones say little about time.
    """
    size = within(gap.shared_size, _FIT_PIXELS)
    keys = gap.first, gap.last
    times_us = np.ravel([key.time_us + _OFFSETS * key.exposure_us // _TICKS for key in keys])
    rising_us, order = np.unique(times_us, return_inverse=True)
    found = levels(gap.events, gap.grid, size, contrast, rising_us, SETTLE * keys[0].exposure_us)
    by_events = [samples(found[end] - found[start]) for start, end in order.reshape(2, -1).T]
    weights = samples(counts(gap.events, gap.grid, size).sum(0))
    # A constant term takes up any change of the camera's gain.
    products = change_products(gap, size, [np.ones_like(weights), *by_events], DARKS, weights)
    shared = products[:, :, :1] * products[:, :1] / (products[:, :1, :1] + 1e-6)
    return (products - shared)[:, 1:, 1:]
