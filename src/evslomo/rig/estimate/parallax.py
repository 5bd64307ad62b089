"""What one homography and one clock leave over: local shifts, and each gap's own lateness."""

from dataclasses import replace

import numpy as np

from evslomo.core import Size
from evslomo.imaging.images import blur, resize
from evslomo.rig.estimate.match import Match, correlations
from evslomo.rig.estimate.pose import Pose

_TILES = Size(8, 6)


def corrected(match: Match, pose: Pose) -> Pose:
    """`pose` with a smooth local correction, if one made from half the gaps helps the others."""
    if len(match.images) < 2:
        return pose
    trial = _shifted(match, pose, np.s_[::2])
    before, after = (np.mean(1 - correlations(*match.pair(p))[1::2] ** 2) for p in (pose, trial))
    return _shifted(match, trial, np.s_[:]) if after < 0.9 * before else pose


def residuals(match: Match, pose: Pose) -> tuple[float, float]:
    """The root mean square of the tiles' shifts in event pixels, and of the gaps' in microseconds.

    Each counts by how well it can be measured.
    """
    misfit, slopes = _misfit(match, pose)
    shifts, weights = _local_shifts(misfit, slopes)
    sharpness = np.sum(slopes[2] ** 2, axis=(1, 2)) + 1e-30
    lateness = np.sum(slopes[2] * misfit, axis=(1, 2)) / sharpness
    squares = (
        np.average(np.sum(shifts**2, -1), weights=weights),
        np.average(lateness**2, None, sharpness),
    )
    return float(np.sqrt(squares[0])), float(np.sqrt(squares[1]))


def _misfit(match: Match, pose: Pose) -> tuple[np.ndarray, np.ndarray]:
    frames, events, slopes = match.slopes(pose)
    return events - np.sum(frames * events) * frames, slopes


def _local_shifts(misfit: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lucas-Kanade over all gaps in overlapping tiles: (rows, columns, 2), and their weights."""
    x, y = slopes[:2]
    xx, xy, yy, along_x, along_y = (
        blur(resize(np.sum(a * b, axis=0), _TILES), 0.6).astype(float)
        for a, b in ((x, x), (x, y), (y, y), (x, misfit), (y, misfit))
    )
    ridge = 0.05 * np.mean(xx + yy) + 1e-30
    normal = np.stack([xx + ridge, xy, xy, yy + ridge], -1).reshape(*xx.shape, 2, 2)
    shifts = np.linalg.solve(normal, np.stack([along_x, along_y], -1)[..., None])[..., 0]
    return shifts, xx + yy + 1e-30


def _shifted(match: Match, pose: Pose, gaps: slice) -> Pose:
    for _ in range(4):
        misfit, slopes = _misfit(match, pose)
        shifts, _ = _local_shifts(misfit[gaps], slopes[:, gaps])
        if pose.first_geometry.correction is not None:
            shifts += resize(pose.first_geometry.correction, _TILES)
        pose = replace(pose, first_geometry=replace(pose.first_geometry, correction=shifts))
    return pose
