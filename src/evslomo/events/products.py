"""Sums of products, for regressing the change between two key frames on what the events say."""

from collections.abc import Iterable, Sequence

import numpy as np

from evslomo.core import Gap, Size
from evslomo.imaging.images import blur, luminance, resize


def samples(image: np.ndarray) -> np.ndarray:
    """Every second pixel of every second row, after a slight blur."""
    return blur(image, 1)[::2, ::2].ravel()


def change_products(
    gap: Gap,
    size: Size,
    variables: Sequence[np.ndarray],
    darks: Iterable[float],
    weights: np.ndarray | float = 1,
) -> np.ndarray:
    """For each dark level, the sums of products of the variables and, last, the log change.

    Variables and weights are `samples` of images of `size`. Each pixel is further weighted so that
    errors count in grey levels, which makes the `darks` comparable. Unseen pixels are left out.
    """
    first, last = luminance(gap.first.image, size), luminance(gap.last.image, size)
    mean = samples(first + last) / 2
    if gap.mask is not None:
        weights = weights * (samples(resize(gap.mask.astype(np.float32), size)) > 0.99)
    result = []
    for dark in darks:
        change = samples(np.log((last + dark) / (first + dark)))
        rows = np.stack([*variables, change]) * (weights * (mean + dark)).astype(np.float64)
        result.append(rows @ rows.T)
    return np.array(result)
