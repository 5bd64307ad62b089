"""A smooth curve through noisy looks, which still keeps bounces and vibration."""

import cv2
import numpy as np

from evslomo.core.compiled import compiled

_ROUNDS = 5
# Accelerations are in pixels a gap a gap. The first round allows a bounce anywhere.
_FIRST_ACCELERATION, _LEAST_ACCELERATION = 3000.0, 30.0
_GIVE = 1.4 * np.array([1, 1, 0.3])  # what a round allows, over what the last one found
_NEAR, _FAR = 1 / 128, 0.12  # shares of the gap over which that is averaged
_NEAR_WEIGHT = 0.2
_OUTLYING = 4.0  # squared standard deviations from the curve, at which a look counts half
_SHARED = np.array([[1.0, 1, 0], [1, 1, 0], [0, 0, 1]])  # x and y accelerate together


def smoothed(
    times: np.ndarray, poses: np.ndarray, information: np.ndarray, steps: int
) -> np.ndarray:
    """Poses (N, 3) with their `information` (N, 3, 3), as a curve (steps + 1, 3) over the gap.

    It is a cubic spline whose stiffness adapts: where the last round found little acceleration,
    the next allows still less. Noise dies out in a few rounds, while real acceleration stays.
    Looks far from the curve lose weight.
    """
    allowed, weights = np.full((steps - 1, 3), _FIRST_ACCELERATION**2), np.ones(len(times))
    for _ in range(_ROUNDS):
        stiffness = 64 * steps**3 / allowed
        curve = _spline(times * steps, poses, information * weights[:, None, None], stiffness)
        squared = np.square(np.diff(curve, 2, axis=0) * steps**2) @ _SHARED
        near, far = (_blurred(squared, share * steps) for share in (_NEAR, _FAR))
        allowed = _GIVE**2 * near**_NEAR_WEIGHT * far ** (1 - _NEAR_WEIGHT) + _LEAST_ACCELERATION**2
        miss = poses - resampled(curve, times)
        weights = 1 / (1 + (miss[:, None] * information * miss[..., None]).sum((1, 2)) / _OUTLYING)
    return curve


def resampled(curve: np.ndarray, times: np.ndarray) -> np.ndarray:
    """A curve (steps + 1, ...) over the gap at other times; beyond the gap it goes straight on."""
    position = np.asarray(times) * (len(curve) - 1)
    n = np.clip(position, 0, len(curve) - 2).astype(int)
    share = (position - n).reshape(*n.shape, *[1] * (curve.ndim - 1))
    return curve[n] + share * (curve[n + 1] - curve[n])


def _blurred(values: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(values.T, (2 * round(3 * sigma) + 1, 1), sigma).T  # Rows are faster.


@compiled
def _spline(
    positions: np.ndarray, values: np.ndarray, information: np.ndarray, stiffness: np.ndarray
) -> np.ndarray:
    """Least squares for the curve's nodes, with a penalty on each second difference.

    `band[i, k]` is the entry of the normal equations k columns right of the diagonal in row i.
    """
    size, nodes = values.shape[1], len(stiffness) + 2
    band, right = np.zeros((nodes * size, 2 * size + 1)), np.zeros(nodes * size)
    for n in range(len(positions)):
        node = min(max(int(positions[n]), 0), nodes - 2)
        shares = (node + 1 - positions[n], positions[n] - node)
        for i in range(2 * size):
            row = node * size + i
            for axis in range(size):
                right[row] += shares[i // size] * information[n, i % size, axis] * values[n, axis]
            for j in range(i, 2 * size):
                weight = shares[i // size] * shares[j // size]
                band[row, j - i] += weight * information[n, i % size, j % size]
    difference = (1.0, -2.0, 1.0)
    for node in range(nodes - 2):
        for i in range(3):
            for j in range(i, 3):
                for axis in range(size):
                    term = stiffness[node, axis] * difference[i] * difference[j]
                    band[(node + i) * size + axis, (j - i) * size] += term
    for row in range(size, len(right)):  # A faint pull to standing still settles a single look.
        band[row, 0] += 1e-3
        band[row - size, 0] += 1e-3
        band[row - size, size] -= 1e-3
    return _solve_banded(band, right).reshape(nodes, size)


@compiled
def _solve_banded(band: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Gaussian elimination, in place, of a symmetric positive definite system."""
    rows, width = band.shape
    for row in range(rows):
        for k in range(1, min(width, rows - row)):
            factor = band[row, k] / band[row, 0]
            right[row + k] -= factor * right[row]
            for j in range(k, width):
                band[row + k, j - k] -= factor * band[row, j]
    for row in range(rows - 1, -1, -1):
        for k in range(1, min(width, rows - row)):
            right[row] -= band[row, k] * right[row + k]
        right[row] /= band[row, 0]
    return right
