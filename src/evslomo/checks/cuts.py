"""Whether two thumbnails, float32 from 0 to 255, could come from one shot."""

import cv2
import numpy as np

from evslomo.checks.agreement import gain
from evslomo.imaging.flow import backward_warp, dis_flow
from evslomo.imaging.images import blur, luminance

_MAX_GAIN = 2.5  # between two frames of one shot, by automatic exposure
_UNLIKE_SHARE = 0.4


def unrelated(first: np.ndarray, last: np.ndarray, flash: bool = False) -> bool:
    """True if much of the picture differs by more than motion and exposure can explain.

    With `flash`, events vouch for the change of brightness, so the light may change in any way.
    """
    dim, bright = sorted((first, last), key=lambda image: image.mean())
    relit = [dim * min(gain(dim, bright), _MAX_GAIN)]
    if flash:
        glow, shade = (blur(image, max(image.shape) / 6) + 1 for image in (bright, dim))
        relit += [_with_tones_of(dim, bright), dim * glow / shade]
    return not any(_alike(np.minimum(image, 255), bright) for image in relit)


def _alike(a: np.ndarray, b: np.ndarray) -> bool:
    tolerance = max(0.35 * luminance(a).std(), 0.35 * luminance(b).std(), 0.08 * b.mean(), 3)

    def close(a: np.ndarray, b: np.ndarray) -> bool:
        apart = np.atleast_3d(np.abs(a - b)) > tolerance
        return bool(apart.any(axis=2).mean() < _UNLIKE_SHARE)

    return close(a, b) or any(
        close(here, backward_warp(there, dis_flow(luminance(here), luminance(there))))
        for here, there in ((a, b), _overlap(a, b))
    )


def _with_tones_of(image: np.ndarray, model: np.ndarray) -> np.ndarray:
    """Match the histogram of each channel."""
    values, wanted = (np.atleast_3d(i).reshape(i.shape[0] * i.shape[1], -1) for i in (image, model))
    matched = np.empty_like(values)
    np.put_along_axis(matched, values.argsort(axis=0), np.sort(wanted, axis=0), axis=0)
    return matched.reshape(image.shape)


def _overlap(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The parts of both that show the same, after a pan too long for optical flow."""
    height, width = a.shape[:2]
    top, left = height // 3, width // 3
    scores = cv2.matchTemplate(b, a[top : height - top, left : width - left], cv2.TM_CCOEFF_NORMED)
    x, y = np.subtract(cv2.minMaxLoc(scores)[3], (left, top))

    def shared(shift: int, length: int) -> slice:
        return slice(max(shift, 0), length + min(shift, 0))

    return a[shared(-y, height), shared(-x, width)], b[shared(y, height), shared(x, width)]
