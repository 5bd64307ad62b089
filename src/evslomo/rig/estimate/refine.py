"""From a rough pose to a fraction of a pixel, with no more terms than the footage supports."""

from dataclasses import replace

import numpy as np

from evslomo.core import Size
from evslomo.imaging.images import blur, resize
from evslomo.rig.estimate.choose import Choice
from evslomo.rig.estimate.match import Match, correlations
from evslomo.rig.estimate.pose import DRIFT, OFFSET, PERSPECTIVE, READOUT, SPATIAL, Pose, Terms
from evslomo.rig.estimate.sample import CameraPair, Sample

_WORTH = 1.03
"""Terms are kept if the misfit is this many times greater without them: more than chance gives."""
_OVERRULE = 1.12
"""The same, for terms that overrule the expected geometry, which is seldom wrong by a little."""
_LEAST_EXTENT = 0.1
"""Motion with a smaller spread, as a share of the view, can show a shift but nothing finer."""
_TILES = Size(8, 6)
"""The grid of the local correction: it follows a sloping scene, not the outline of a subject."""
_LOCAL_GAIN = 0.9
"""A local correction must leave at most this share of the misfit in gaps it was not fitted on."""
_RIDGE = 0.05
"""Keeps tiles with little texture from shifting; a share of the mean tile's texture."""


def shows_shape(sample: Sample) -> bool:
    """Whether things move over enough of the view to measure more of the geometry than a shift."""
    return sample.changes.extent > _LEAST_EXTENT


def follow_drift(cameras: CameraPair, choice: Choice) -> tuple[Sample, Pose]:
    """Carry the clock from the searched gaps out to a sample of the whole recording."""
    sample, pose = choice.sample, choice.pose
    gaps, total = cameras.searched_gaps, len(cameras.activity)
    while len(gaps) < total:
        pose = sample.match(pose, sample.medium_px).improve(pose, OFFSET + DRIFT)[0]
        gaps = range(max(0, gaps.start - 2 * len(gaps)), min(total, gaps.stop + 2 * len(gaps)))
        sample = replace(sample, changes=cameras.active_changes(gaps))
    return sample, pose


def refine(sample: Sample, pose: Pose, terms: Terms, expected: bool) -> tuple[Pose, Match]:
    """Fit these `terms`, and drop those that do not help. Also returns the finest match.

    If the pose's first geometry is the `expected` one, it is kept unless another does better.
    """
    start, free = pose, set(terms)
    for _ in range(2):
        medium = sample.match(pose, sample.medium_px, reach=0.75)
        pose = medium.improve(pose, sorted(free))[0]
    if sample.medium_px > 3 * sample.fine_px:  # Too far apart for one step.
        pose = sample.match(pose, 2 * sample.fine_px).improve(pose, sorted(free))[0]

    match = sample.match(pose, sample.fine_px, reach=0.125)
    pose, misfit = match.improve(pose, sorted(free))
    for group in (READOUT[:1], READOUT[1:], PERSPECTIVE, SPATIAL if expected else ()):
        if free & set(group):
            rest = free - set(group)
            simpler, simpler_misfit = match.improve(pose.without(group), sorted(rest), steps=5)
            if simpler_misfit < (_OVERRULE if group == SPATIAL else _WORTH) * misfit:
                pose, misfit, free = simpler, simpler_misfit, rest

    if set(SPATIAL) <= set(terms):
        local = _locally_corrected(match, _locally_corrected(medium, pose))
        if local is not pose:
            pose = match.improve(local, sorted(free))[0]

    unbiased = sample.match(pose, sample.fine_px, reach=0.125, ahead=True)
    pose = unbiased.improve(pose, sorted(free - set(PERSPECTIVE)))[0]
    if 2 * pose.clock.longest_delay_us > sample.changes.interval_us:
        # No shutter takes longer than a frame interval, so the readout stood in for something else.
        return refine(sample, start, tuple(set(terms) - set(READOUT)), expected)
    return pose, match


def _locally_corrected(match: Match, pose: Pose) -> Pose:
    """`pose` with a smooth local correction, if one made from half the gaps helps the others."""
    if len(match.images) < 2:
        return pose
    trial = _shifted(match, pose, np.s_[::2])
    before, after = (np.mean(1 - correlations(*match.pair(p))[1::2] ** 2) for p in (pose, trial))
    return _shifted(match, trial, np.s_[:]) if after < _LOCAL_GAIN * before else pose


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
    ridge = _RIDGE * np.mean(xx + yy) + 1e-30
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
