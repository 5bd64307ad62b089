"""Contrast thresholds, fitted by regressing the change between key frames on event counts."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from evslomo.core import Contrast, Gap, Recording, Span
from evslomo.events.products import change_products, samples
from evslomo.events.sums import counts
from evslomo.imaging.images import within

DARKS = (3.0, 10.0, 30.0, 100.0)
_FIT_PIXELS = 140_000
_SAMPLE_GAPS = 8
_EDGE = 0.06  # the share of a gap, at each end, whose events show how late events are
_PRIOR = 0.04  # about the variance that quantising adds to a blurred count


def sample_gaps(recording: Recording) -> list[int]:
    """The fixed, evenly spread gaps on which estimates over a whole recording are made."""
    last = len(recording.key_frames) - 2
    return np.unique(np.linspace(0, last, _SAMPLE_GAPS).round().astype(int)).tolist()


def moments(gap: Gap, darks: Iterable[float] = DARKS) -> np.ndarray:
    """Sums of products that every fit needs, (len(darks), 7, 7); those of gaps add up.

    The variables are the ON count, minus the OFF count, one, the change of event rate from the
    gap's start to its end, the change of direction from its first half to its second, whether any
    event is near, and the change of log brightness. Each pixel is weighted so that errors count
    in grey levels, which makes the `darks` comparable.
    """
    size = within(gap.shared_size, _FIT_PIXELS)
    cuts = [gap.time_us(fraction) for fraction in (0, _EDGE, 0.5, 1 - _EDGE, 1)]
    parts = [counts(gap.events.during(Span(*span)), gap.grid, size) for span in pairwise(cuts)]
    on, off = map(samples, np.sum(parts, axis=0))
    start, early, late, end = (ons - offs for ons, offs in parts)
    columns = [on, -off, np.ones_like(on), samples(end - start) / _EDGE]
    columns += [
        samples(np.sign(late + end) - np.sign(start + early)),
        np.minimum(on + off, 1) ** 0.5,
    ]
    return change_products(gap, size, columns, darks)


def solve(products: np.ndarray, prior: Contrast) -> Contrast:
    """Least squares on one entry of `moments`, drawn to `prior` as far as events say little.

    A constant term takes up any change of exposure.
    """
    centred = products - np.outer(products[2], products[2]) / (products[2, 2] + 1e-6)
    gram, target, total = centred[:2, :2], centred[:2, 6], centred[6, 6] + 1e-6
    pull = _PRIOR * products[5, 5] + 1e-6
    steps = np.linalg.solve(gram + pull * np.eye(2), target + pull * np.array(prior[:2])).clip(0, 3)
    fit = (2 * steps @ target - steps @ gram @ steps) / total
    return Contrast(float(steps[0]), float(steps[1]), prior.dark, float(np.clip(fit, 0, 1)))


def plausible(contrast: Contrast, prior: Contrast) -> Contrast:
    """The fit, kept near `prior` as far as it explains nothing.

    Key frames of a vibration may look alike, and a fit would then make nothing of its events.
    """
    on, off, _, fit = contrast
    return contrast._replace(on=max(on, (1 - fit) * prior.on), off=max(off, (1 - fit) * prior.off))


def lateness(products: np.ndarray) -> float:
    """How late the events are, as a share of the gap, from one entry of `moments`.

    Late events miss the change at the gap's end and include some from before its start. Even a
    prompt pixel trails its brightness by part of a threshold; the change of direction absorbs that.
    """
    pull = (_PRIOR * products[5, 5] + 1) * np.diag([1, 1, 1e-6, 4 / _EDGE, 0.1])
    on, off, _, rate, _ = np.linalg.solve(products[:5, :5] + pull, products[:5, 6])
    return float(np.clip(2 * rate / max(on + off, 1e-3), -0.25, 0.25))


def fit_contrast(gaps: Iterable[Gap]) -> Contrast:
    """One contrast for all these gaps."""
    pooled = sum(map(moments, gaps), np.zeros((len(DARKS), 7, 7)))
    fits = [
        solve(products, Contrast(dark=dark)) for dark, products in zip(DARKS, pooled, strict=True)
    ]
    best = max(fits, key=lambda contrast: (contrast.fit, contrast.dark == Contrast().dark))
    return plausible(best, Contrast())
