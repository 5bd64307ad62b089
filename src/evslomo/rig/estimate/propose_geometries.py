"""Likely geometries: from a coarse search over every mounting, or from blinking lights."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product

import cv2
import numpy as np

from evslomo.core import EventStream, Size
from evslomo.imaging.images import blur, resize
from evslomo.rig.clock import Clock
from evslomo.rig.estimate.event_totals import EventTotals
from evslomo.rig.estimate.frame_changes import FrameChanges, band_pass
from evslomo.rig.geometry import Geometry, affine, centre, inside, lattice, rescale, rotation

COARSE_CELLS = 40
"""Along the event camera's longer side: the fewest that still show the shapes of things."""
_SHIFTS = np.arange(-12, 13)
"""The shifts that are tried, in cells: up to 30 % of the view."""
_CANVAS = Size(64, 64)
"""The view with room for every shift."""
_ZOOMS = 2 ** np.linspace(-1, 1, 17)
_TURNS = np.add.outer([0, 90, 180, 270], [0, -5, 5, -10, 10]).ravel()
"""Half to twice the frames' view, and degrees. Each step moves the view's edge by two cells."""
_OUTSIDE = 0.2
"""The share of its whole energy that each side adds to that in the overlap, lest a sliver win."""

_LIGHT_SHARE, _LIGHT_CONTRAST = 0.3, 4
"""A light is at least this share as busy as the busiest, and so many times the median place."""
_LIGHT_AREA, _LIGHTS_SPAN = 0.01, 0.02
"""Shares of the view: a larger spot is a moving thing, and closer lights fix no perspective."""
_MOST_LIGHTS = 16
"""More spots than this are texture."""


def mountings(event_size: Size, frame_size: Size) -> Iterator[Geometry]:
    """The ways in which two cameras that look at the same centre can be mounted."""
    equal_area = np.sqrt(frame_size.pixels / event_size.pixels)
    yield Geometry.same_view(event_size, frame_size)
    for zoom, mirrored, degrees in product(_ZOOMS, (False, True), _TURNS):
        linear = zoom * equal_area * rotation(degrees, mirrored)
        matrix = affine(linear, centre(event_size), centre(frame_size))
        yield Geometry(event_size, frame_size, matrix)


def from_lights(
    changes: FrameChanges, frame: Size, stream: EventStream, clock: Clock
) -> list[Geometry]:
    """The eight homographies that pair the four outermost lights; none if there are no lights.

    Unlike the search over mountings, this holds at any angle, zoom and perspective. `clock` need
    only put the frames at a time when the lights were blinking.
    """
    in_frames = _corners(np.abs(changes.images).mean(axis=0))
    if in_frames is None:
        return []
    whole = clock.to_events([[changes.times_us[0, 0], changes.times_us[-1, 1]]])
    totals = EventTotals.around(stream, whole, 0, round(changes.interval_us), 1)
    in_events = _corners(totals.planes[-1, :2].sum(axis=0))
    if in_events is None:
        return []
    targets = rescale(in_frames, Size.of(changes.images[0]), frame).astype(np.float32)
    orders = [np.roll(in_events[::way], turn, axis=0) for way in (1, -1) for turn in range(4)]
    return [Geometry(stream.size, frame, cv2.getPerspectiveTransform(o, targets)) for o in orders]


def _corners(activity: np.ndarray) -> np.ndarray | None:
    """(4, 2) in order round the outline: the small, busy spots that span the largest area."""
    smooth = blur(activity, 1)
    least = max(_LIGHT_SHARE * smooth.max(), _LIGHT_CONTRAST * np.median(smooth))
    busy = (smooth > least).astype(np.uint8)
    _, _, stats, centres = cv2.connectedComponentsWithStats(busy)
    spots = centres[1:][stats[1:, cv2.CC_STAT_AREA] < _LIGHT_AREA * busy.size].astype(np.float32)
    if not 4 <= len(spots) <= _MOST_LIGHTS:
        return None
    outline = cv2.convexHull(spots)[:, 0]
    corners = max(map(np.array, combinations(outline, 4)), key=cv2.contourArea, default=None)
    if corners is None or cv2.contourArea(corners) <= _LIGHTS_SPAN * busy.size:
        return None
    return corners


def search(
    changes: FrameChanges,
    totals: EventTotals,
    geometries: Sequence[Geometry],
    clocks: Sequence[Clock],
) -> Iterator[tuple[Geometry, Clock]]:
    """Every geometry with every clock, each at its best shift: the best correlated first."""
    events = np.zeros((len(clocks), len(changes), *_CANVAS.shape), np.float32)
    corner = (np.array(_CANVAS) - totals.size) // 2
    view = np.s_[
        ..., corner[1] : corner[1] + totals.size.height, corner[0] : corner[0] + totals.size.width
    ]
    for stack, clock in zip(events, clocks, strict=True):
        gaps = clock.to_events(changes.times_us)
        for gap in np.flatnonzero(totals.covers(gaps)):
            stack[gap][view] = _levelled(totals.between(gaps[gap], totals.net)[0])
    events /= np.sqrt(np.sum(events**2, axis=(1, 2, 3), keepdims=True)) + 1e-12
    window = np.zeros(_CANVAS.shape, np.float32)
    window[view] = 1
    spectra = _spectrum(events).conj().transpose(2, 3, 0, 1).copy()
    over_window, over_energy = _spectrum(np.stack([window, np.sum(events**2, 1).mean(0)])).conj()

    points = (lattice(_CANVAS) - corner + 0.5) * totals.cell_px - 0.5
    shrunk: dict[Size, np.ndarray] = {}
    scores = np.zeros((len(geometries), len(clocks)))
    shifts = np.zeros(scores.shape, int)
    for n, geometry in enumerate(geometries):
        frame, cell = geometry.frame_size, geometry.scale * totals.cell_px
        size = Size(*(max(1, round(side / cell)) for side in frame))
        if size not in shrunk:
            shrunk[size] = np.stack([_levelled(resize(image, size)) for image in changes.images])
        spots = rescale(geometry.project(points), frame, size).astype(np.float32)
        x, y = cv2.split(spots)
        frames = np.stack([cv2.remap(image, x, y, cv2.INTER_LINEAR) for image in shrunk[size]])
        energy = np.sum(frames**2, axis=0)
        spectrum = _spectrum(np.stack([*frames, energy, np.float32(inside(spots, size))]))
        products = (spectra @ spectrum[:-2].transpose(1, 2, 0)[..., None])[..., 0]
        own, other = _by_shift(spectrum[-2:] * [over_window, over_energy]).clip(0)
        norm = np.sqrt(
            (own + _OUTSIDE * energy.sum()) * (other + _OUTSIDE * over_energy[0, 0].real)
        )
        found = _by_shift(products.transpose(2, 0, 1)) / (norm + 1e-12)
        found = found.reshape(len(clocks), -1)
        scores[n], shifts[n] = found.max(axis=1), found.argmax(axis=1)

    for n, m in zip(*np.unravel_index(np.argsort(-scores, axis=None), scores.shape), strict=True):
        down, across = divmod(shifts[n, m], len(_SHIFTS))
        shift = _SHIFTS[[across, down]] * totals.cell_px
        yield geometries[n].after(affine(np.eye(2), np.zeros(2), shift)), clocks[m]


def _levelled(image: np.ndarray) -> np.ndarray:
    """Band-passed, with peaks pressed down and at unit energy, so that no one thing decides."""
    passed = band_pass(image, 0.9)
    pressed = np.tanh(passed / (3 * passed.std() + 1e-12))
    return pressed / (np.linalg.norm(pressed) + 1e-12)


# The images are smooth and the shifts are few, so the transforms are small matrix products.
_ACROSS, _DOWN = np.arange(20), np.r_[0:20, -19:0]


def _waves(frequencies: np.ndarray, positions: np.ndarray) -> np.ndarray:
    return np.exp(2j * np.pi * np.outer(positions, frequencies) / _CANVAS.width).astype("c8")


_FORWARD = [_waves(-f, np.arange(_CANVAS.width)) for f in (_ACROSS, _DOWN)]
_BACK = [_waves(_ACROSS, _SHIFTS) * np.float32(1 + (_ACROSS > 0)), _waves(_DOWN, _SHIFTS)]


def _spectrum(images: np.ndarray) -> np.ndarray:
    """The low frequencies of real (..., 64, 64) images."""
    return _FORWARD[1].T @ (images @ _FORWARD[0].view(np.float32)).view(np.complex64)


def _by_shift(spectra: np.ndarray) -> np.ndarray:
    """The inverse of `_spectrum`, at `_SHIFTS` only."""
    rows = _BACK[1] @ np.ascontiguousarray(spectra)
    return rows.view(np.float32) @ _BACK[0].conj().view(np.float32).T / _CANVAS.pixels
