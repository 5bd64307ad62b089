"""A rig as twelve numbers that an optimiser can vary."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from evslomo.core import Size
from evslomo.rig.clock import Clock
from evslomo.rig.geometry import Geometry, affine, centre

Terms = tuple[int, ...]
"""Indices into `Pose.terms`."""

# These move the event camera's view, in units of half its diagonal.
SHIFT: Terms = (0, 1)
SIMILARITY: Terms = (*SHIFT, 2, 3)  # and zoom and turn
PERSPECTIVE: Terms = (4, 5, 6, 7)  # stretch, shear, and two keystones
SPATIAL: Terms = SIMILARITY + PERSPECTIVE
OFFSET: Terms = (8,)  # microseconds
DRIFT: Terms = (9,)  # ppm
READOUT: Terms = (10, 11)  # microseconds, across and down

# What each spatial term adds to the 3x3 matrix.
_MOVES = np.array(
    [
        [[0, 0, 1], [0, 0, 0], [0, 0, 0]],
        [[0, 0, 0], [0, 0, 1], [0, 0, 0]],
        [[1, 0, 0], [0, 1, 0], [0, 0, 0]],
        [[0, -1, 0], [1, 0, 0], [0, 0, 0]],
        [[1, 0, 0], [0, -1, 0], [0, 0, 0]],
        [[0, 1, 0], [1, 0, 0], [0, 0, 0]],
        [[0, 0, 0], [0, 0, 0], [1, 0, 0]],
        [[0, 0, 0], [0, 0, 0], [0, 1, 0]],
    ]
)


@dataclass(frozen=True, eq=False)
class Pose:
    """A first guess at geometry and clock, and the twelve `terms` that improve on it.

    Drift turns about the frame time `pivot_us`, so that it hardly trades against the offset.
    """

    first_geometry: Geometry
    first_clock: Clock
    pivot_us: int
    terms: np.ndarray = field(default_factory=lambda: np.zeros(12))

    @property
    def geometry(self) -> Geometry:
        units = _units(self.first_geometry.event_size)
        move = np.eye(3) + np.tensordot(self.terms[list(SPATIAL)], _MOVES, 1)
        return self.first_geometry.after(np.linalg.inv(units) @ move @ units)

    @property
    def clock(self) -> Clock:
        knots = self.first_clock.knots_us
        offset, drift, across, down = self.terms[list(OFFSET + DRIFT + READOUT)].tolist()
        offsets = self.first_clock.offsets_us + offset + drift * 1e-6 * (knots - self.pivot_us)
        return Clock(knots, offsets, (across, down))

    def plus(self, terms: Sequence[int], steps: np.ndarray | float) -> "Pose":
        changed = self.terms.copy()
        changed[list(terms)] += steps
        return replace(self, terms=changed)

    def without(self, terms: Sequence[int]) -> "Pose":
        return self.plus(terms, -self.terms[list(terms)])


def _units(size: Size) -> np.ndarray:
    return affine(np.eye(2) * 2 / np.hypot(*size), centre(size), np.zeros(2))


def flow_px(term: int, points: np.ndarray, size: Size) -> np.ndarray:
    """How fast a spatial term moves these (h, w, 2) event pixels."""
    units = np.dstack([points, np.ones(points.shape[:2])]) @ _units(size).T
    moved = units @ _MOVES[term].T
    return ((moved - units * moved[..., 2:])[..., :2] * np.hypot(*size) / 2).astype(np.float32)
