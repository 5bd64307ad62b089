"""Where each pixel of the event camera lies in the frames.

Points are (..., 2) arrays of x and y, with pixel centres at whole numbers.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from evslomo.core import Size
from evslomo.imaging.images import resize


def lattice(size: Size) -> np.ndarray:
    """The centre of every pixel: (H, W, 2)."""
    return np.stack(np.meshgrid(np.arange(size.width), np.arange(size.height)), -1).astype(float)


def centre(size: Size) -> np.ndarray:
    return (np.array(size) - 1) / 2


def rescale(points: np.ndarray, source: Size, target: Size) -> np.ndarray:
    """The same points on another grid over the same field of view."""
    return (points + 0.5) * (np.array(target) / source) - 0.5


def probes(size: Size) -> np.ndarray:
    """A few points spread evenly over a view."""
    return rescale(lattice(Size(4, 4)), Size(4, 4), size)


def inside(points: np.ndarray, size: Size) -> np.ndarray:
    return (np.abs(points - centre(size)) <= np.array(size) / 2).all(axis=-1)


def affine(linear: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The 3x3 matrix with this 2x2 part that takes the point `source` to `target`."""
    return np.vstack([np.column_stack([linear, target - linear @ source]), [0, 0, 1]])


def rotation(degrees: float, mirrored: bool = False) -> np.ndarray:
    """2x2: mirror left to right if asked, then turn clockwise as seen on a screen."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]]) * [-1 if mirrored else 1, 1]


@dataclass(frozen=True, eq=False)
class Lens:
    """A 3x3 camera `matrix` with OpenCV's `distortion` terms, of its fisheye model if `fisheye`."""

    matrix: np.ndarray
    distortion: np.ndarray
    fisheye: bool = False

    def undistort(self, points: np.ndarray) -> np.ndarray:
        """(N, 1, 2) pixels as a pinhole camera with the same matrix would see them."""
        if self.fisheye:
            return cv2.fisheye.undistortPoints(points, self.matrix, self.distortion, P=self.matrix)
        # OpenCV 4 takes the criteria under another name. Its default is too loose for wide lenses.
        solve = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)
        until = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 0.01)
        return solve(points, self.matrix, self.distortion, R=None, P=self.matrix, criteria=until)

    def distort(self, points: np.ndarray) -> np.ndarray:
        """The inverse of `undistort`. `cv2.projectPoints` would build a huge Jacobian as well."""
        rays = cv2.perspectiveTransform(points, np.linalg.inv(self.matrix))
        if self.fisheye:
            return cv2.fisheye.distortPoints(rays, self.matrix, self.distortion)
        k1, k2, p1, p2, k3, k4, k5, k6 = np.pad(self.distortion, (0, 8 - len(self.distortion)))

        def gain(square: np.ndarray) -> np.ndarray:
            return np.polyval([k3, k2, k1, 1], square) / np.polyval([k6, k5, k4, 1], square)

        # Far outside the view the polynomial turns back, and would fold points into the image.
        radii = np.linspace(0, 10, 1001)
        turn = radii[np.argmin(np.append(np.diff(radii * gain(radii**2)) > 0, False))]
        x, y = rays[..., 0], rays[..., 1]
        square = x * x + y * y
        radial = gain(np.minimum(square, turn**2))
        u = x * radial + 2 * p1 * x * y + p2 * (square + 2 * x * x)
        v = y * radial + 2 * p2 * x * y + p1 * (square + 2 * y * y)
        return cv2.perspectiveTransform(np.dstack([u, v]), self.matrix)


@dataclass(frozen=True, eq=False)
class Geometry:
    """Event pixels to frame pixels: undistort, apply the 3x3 `matrix`, distort.

    `correction` is (rows, columns, 2): shifts in event pixels, at the centres of equal tiles of
    the event camera's view, that are interpolated and added first.
    """

    event_size: Size
    frame_size: Size
    matrix: np.ndarray
    event_lens: Lens | None = None
    frame_lens: Lens | None = None
    correction: np.ndarray | None = None

    @classmethod
    def same_view(cls, event_size: Size, frame_size: Size) -> "Geometry":
        stretch = np.diag(np.array(frame_size) / event_size)
        return cls(event_size, frame_size, affine(stretch, centre(event_size), centre(frame_size)))

    def project(self, points: np.ndarray) -> np.ndarray:
        flat = np.asarray(points, float).reshape(-1, 1, 2)
        if self.correction is not None:
            flat = flat + self._shifts(self.correction, flat)
        if self.event_lens:
            flat = self.event_lens.undistort(flat)
        flat = cv2.perspectiveTransform(flat, self.matrix)
        if self.frame_lens:
            flat = self.frame_lens.distort(flat)
        return flat.reshape(np.shape(points))

    def _shifts(self, correction: np.ndarray, points: np.ndarray) -> np.ndarray:
        dense = resize(correction.astype(np.float32), self.event_size)
        nearest = np.clip(np.rint(points), 0, np.array(self.event_size) - 1).astype(int)
        return dense[nearest[..., 1], nearest[..., 0]]

    def after(self, matrix: np.ndarray) -> "Geometry":
        """This geometry, applied to event pixels that a 3x3 matrix has moved."""
        return replace(self, matrix=self.matrix @ matrix)

    @property
    def linear(self) -> np.ndarray:
        """The 2x2 derivative at the centre of the event camera's view."""
        points = self.project(centre(self.event_size) + np.array([[0, 0], [1, 0], [0, 1]]))
        return (points[1:] - points[0]).T

    @property
    def scale(self) -> float:
        """Frame pixels per event pixel."""
        return float(np.sqrt(abs(np.linalg.det(self.linear))))

    @property
    def is_same_view(self) -> bool:
        """Whether both cameras see just the same, each at its own resolution."""
        return self.distance_px(Geometry.same_view(self.event_size, self.frame_size)) < 1e-3

    def distance_px(self, other: "Geometry", points: np.ndarray | None = None) -> float:
        """How far apart the two put `points` or the view: root mean square, in event pixels."""
        points = probes(self.event_size) if points is None else points
        apart = self.project(points) - other.project(points)
        return float(np.sqrt(np.mean(np.sum(apart**2, axis=-1)))) / self.scale

    def __str__(self) -> str:
        mirrored = bool(np.linalg.det(self.linear) < 0)
        (a, b), (c, d) = self.linear @ rotation(0, mirrored)
        shift = self.project(centre(self.event_size)) - centre(self.frame_size)
        return (
            f"{'mirrored, ' * mirrored}turned {np.degrees(np.arctan2(c - b, a + d)):+.2f}°, "
            f"scaled {self.scale:.3f}, shifted {shift[0]:+.1f} {shift[1]:+.1f} px"
            f"{', with a local correction' * (self.correction is not None)}"
        )
