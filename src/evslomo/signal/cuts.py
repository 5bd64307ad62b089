"""Whether two thumbnails, float32 from 0 to 255, could come from one shot."""

import cv2
import numpy as np

from evslomo.signal.flow import dis_flow, follow
from evslomo.signal.images import luminance

_MAX_GAIN = 2.5  # between two frames of one shot, by automatic exposure
_UNLIKE_SHARE = 0.35


def unrelated(first: np.ndarray, last: np.ndarray, flash: bool = False) -> bool:
    """True if much of the picture differs by more than motion and exposure can explain.

    With `flash`, events vouch for the change of brightness, so any tone curve is allowed.
    """
    dim, bright = sorted((first, last), key=lambda image: image.mean())
    if flash:
        dim = _with_tones_of(dim, bright)
    else:
        dim = np.minimum(dim * min((bright.mean() + 1) / (dim.mean() + 1), _MAX_GAIN), 255)
    tolerance = max(
        0.35 * max(luminance(dim).std(), luminance(bright).std()), 0.08 * bright.mean(), 3
    )

    def unlike(a: np.ndarray, b: np.ndarray) -> bool:
        apart = np.atleast_3d(np.abs(a - b)) > tolerance
        return bool(apart.any(axis=2).mean() > _UNLIKE_SHARE)

    if not unlike(dim, bright):
        return False
    for a, b in ((dim, bright), _overlap(dim, bright)):
        if not unlike(a, follow(b, dis_flow(luminance(a), luminance(b)))):
            return False
    return True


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
