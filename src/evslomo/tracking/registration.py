"""Lucas-Kanade between key frames: a small patch laid exactly on its likeness in another frame.

Where a patch lies wholly on one body, this is several times as precise as the network. Where it
does not, it fits badly and says so.
"""

from typing import NamedTuple

import cv2
import numpy as np

from evslomo.imaging.images import blur, luminance

_RADIUS_PX = 7
_WINDOW_PX = 4.0  # the spread of the weights about the point
_SOFTEN_PX = 0.8  # takes out noise and aliasing, and widens the basin of the fit
_ROUNDS, _SETTLED_PX = 12, 0.01
_TURN_PRIOR = 0.15  # radians and log zoom; it holds the turn of a disc, which shows none
_NOISE_LEVELS = 0.5  # that softening leaves in any frame
_CORRELATED = 3.0  # Softened errors are not independent, so the spread is this much wider.

_ROWS, _COLUMNS = np.mgrid[-_RADIUS_PX : _RADIUS_PX + 1, -_RADIUS_PX : _RADIUS_PX + 1]
_WEIGHTS = np.exp(-(_ROWS**2 + _COLUMNS**2) / (2 * _WINDOW_PX**2)).ravel()
_MARGIN_PX = 3  # for softening and slopes


class Fit(NamedTuple):
    """Where a patch lies, its turn, and how many times larger it is.

    `spread` is the uncertainty of the place. `misfit` is the difference that is left as a share of
    the patch's contrast, from 0 for a perfect likeness to about 1 for none.
    """

    place: np.ndarray
    angle: float
    zoom: float
    spread: float
    misfit: float


def patch_of(
    image: np.ndarray, centre: np.ndarray, radius_px: int, scale: float, turn: complex = 1
) -> np.ndarray:
    """A square of an image about `centre`, with `scale` of its pixels to one.

    The complex `turn` rotates and enlarges the square that is taken.
    """
    fine = max(round(scale), 1)
    side, step = (2 * radius_px + 1) * fine, turn * scale / fine
    corner = complex(*centre) - step * (1 + 1j) * (side - 1) / 2
    matrix = np.array([[step.real, -step.imag, corner.real], [step.imag, step.real, corner.imag]])
    how = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    patch = cv2.warpAffine(image, matrix, (side, side), None, how, cv2.BORDER_REPLICATE)
    return cv2.resize(patch, (side // fine,) * 2, interpolation=cv2.INTER_AREA)


class Patch:
    """The brightness around a place. Places are in the image's pixels, and `scale` of those
    make one of the patch's."""

    def __init__(self, image: np.ndarray, place: np.ndarray, scale: float) -> None:
        self._scale = scale
        soft = self._softened(image, place, 1)
        along_y, along_x = (_inner(slope) for slope in np.gradient(soft))
        x, y = _COLUMNS.ravel(), _ROWS.ravel()
        slopes = [along_x, along_y, x * along_x + y * along_y, x * along_y - y * along_x]
        self._values, self._contrast = _standardised(_inner(soft))
        self._slopes = np.column_stack(slopes)
        self._slopes -= _WEIGHTS @ self._slopes / _WEIGHTS.sum()
        self._normal = self._slopes.T @ (_WEIGHTS[:, None] * self._slopes)

    def fit(self, image: np.ndarray, guess: np.ndarray, angle: float, zoom: float) -> Fit:
        """From a guess within about two pixels. Brightness and contrast may have changed."""
        place, start = complex(*guess), zoom * np.exp(1j * angle)
        turn = start
        for _ in range(_ROUNDS):
            seen = self._softened(image, np.array([place.real, place.imag]), turn)
            values, contrast = _standardised(_inner(seen))
            miss = (values - self._values) * self._contrast
            noise = _CORRELATED**2 * (_WEIGHTS @ miss**2 / _WEIGHTS.sum() + _NOISE_LEVELS**2)
            prior = noise * np.array([1e-2, 1e-2, _TURN_PRIOR**-2, _TURN_PRIOR**-2])
            strayed = np.log(turn / start)
            pull = self._slopes.T @ (_WEIGHTS * miss) + prior * [0, 0, strayed.real, strayed.imag]
            inverse = np.linalg.inv(self._normal + np.diag(prior))
            x, y, growth, spin = inverse @ pull
            place -= turn * self._scale * complex(x, y)
            turn *= np.exp(-complex(growth, spin))
            if np.hypot(x, y) < _SETTLED_PX:
                break
        # A likeness with far less or far more contrast is something else, such as noise.
        faded = abs(np.log(contrast / self._contrast)) / 4
        return Fit(
            np.array([place.real, place.imag]),
            angle + float(np.angle(turn / start)),
            float(abs(turn)),
            self._scale * float(np.sqrt(noise * (inverse[0, 0] + inverse[1, 1]))),
            float(np.hypot(np.sqrt(_WEIGHTS @ miss**2 / _WEIGHTS.sum()) / self._contrast, faded)),
        )

    def _softened(self, image: np.ndarray, place: np.ndarray, turn: complex) -> np.ndarray:
        patch = patch_of(image, place, _RADIUS_PX + _MARGIN_PX, self._scale, turn)
        return blur(luminance(patch), _SOFTEN_PX)


def _inner(patch: np.ndarray) -> np.ndarray:
    return patch[_MARGIN_PX:-_MARGIN_PX, _MARGIN_PX:-_MARGIN_PX].ravel()


def _standardised(values: np.ndarray) -> tuple[np.ndarray, float]:
    """With a weighted mean of 0 and a spread of 1; and the spread that they had."""
    centred = values - _WEIGHTS @ values / _WEIGHTS.sum()
    contrast = float(np.sqrt(_WEIGHTS @ centred**2 / _WEIGHTS.sum() + _NOISE_LEVELS**2))
    return centred / contrast, contrast
