"""Training samples of the tracker: points of a simulated scene, and guesses near the truth."""

from typing import NamedTuple

import numpy as np

from evslomo.core import Clip, InputError
from evslomo.models.tracker.network import ARM_PX
from evslomo.models.tracker.patches import SIDE, SYMMETRIES, Queries, TrackedGap, patches, pose_axes
from evslomo.simulation.scenes import Scene
from evslomo.simulation.subjects import SubjectClip

_TIMES = np.linspace(-0.25, 1.25, 769)  # at which true poses are kept
_POINTS = 96  # from each key frame
_PATCHES = 8  # to a sample
_MATCHING = 0.15  # the share of samples that seek the point in a key frame
_ASTRAY = 0.05  # the share of guesses that are far off, so that the network can say so


class TruePaths(NamedTuple):
    """Points of a clip's key frames, on the tracker's grid, and the layers that carry them.

    `poses` is (layers, times, 3): x, y and turn at `_TIMES`. Events are `latency` late.
    """

    gap: TrackedGap
    keys: np.ndarray
    points: np.ndarray
    layers: np.ndarray
    poses: np.ndarray
    latency: float

    @classmethod
    def of(cls, clip: Clip, rng: np.random.Generator) -> "TruePaths":
        if not isinstance(clip, SubjectClip) or clip.scene is None:
            raise InputError("The tracker learns from simulated subjects.", "Mix only `subjects`.")
        gap, scene = TrackedGap.of(clip.gap), clip.scene
        scale = gap.size.width / scene.size.width
        poses = np.array([[layer.path(time)[:3] for time in _TIMES] for layer in scene.layers])
        points, layers = zip(*(_visible_points(scene, key, rng) for key in (0, 1)), strict=True)
        poses[..., :2] = (poses[..., :2] + 0.5) * scale - 0.5
        on_grid = (np.concatenate(points) + 0.5) * scale - 0.5
        keys = np.repeat([0, 1], _POINTS)
        return cls(gap, keys, on_grid, np.concatenate(layers), poses, clip.latency)

    def at(self, chosen: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the chosen points are at a time each, and how far they have turned."""
        start, now = (self._pose(self.layers[chosen], t) for t in (self.keys[chosen], times))
        angles = now[:, 2] - start[:, 2]
        x, y = (self.points[chosen] - start[:, :2]).T
        cos, sin = np.cos(angles), np.sin(angles)
        return now[:, :2] + np.column_stack([cos * x - sin * y, sin * x + cos * y]), angles

    def _pose(self, layers: np.ndarray, times: np.ndarray) -> np.ndarray:
        n, share = np.divmod(np.interp(times, _TIMES[:-1], np.arange(len(_TIMES) - 1)), 1)
        earlier, later = (self.poses[layers, n.astype(int) + k] for k in (0, 1))
        return earlier + share[:, None] * (later - earlier)


def _visible_points(
    scene: Scene, key: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Pixels of a key frame and their layers. Small things count nearly as much as large ones."""
    owners = np.zeros(scene.size.shape, np.intp)
    for n, layer in enumerate(scene.layers[1:], 1):
        owners[layer.cover(key) > 0.5] = n
    areas = np.bincount(owners.ravel())
    chances = np.where(owners, areas[owners] ** -0.7, 0).ravel()
    chances = 6 * chances / (chances.sum() + 1e-9) + 1 / chances.size
    pixels = rng.choice(chances.size, _POINTS, p=chances / chances.sum())
    places = np.column_stack(np.unravel_index(pixels, owners.shape)[::-1])
    return places + rng.uniform(-0.3, 0.3, places.shape), owners.ravel()[pixels]


def draw_sample(paths: TruePaths, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Patches, and what the network should say of them. Events show a point `latency` late."""
    matching, tried = rng.random() < _MATCHING, 6 * _PATCHES
    chosen = rng.integers(len(paths.keys), size=tried)
    times = 1.0 - paths.keys[chosen] if matching else rng.uniform(-0.02, 1.02, tried).clip(0, 1)
    shown = times if matching else times - paths.latency
    in_view = paths.gap.shows(paths.at(chosen, shown)[0], 6)
    best = np.argsort(~in_view, kind="stable")[:_PATCHES]
    chosen, times, shown = chosen[best], times[best], shown[best]

    places, angles = paths.at(chosen, shown)
    spread_px = np.exp(rng.uniform(np.log(0.7), np.log(5), _PATCHES))
    spread_px[rng.random(_PATCHES) < _ASTRAY] = SIDE / 2
    shift = rng.normal(0, spread_px[:, None], (_PATCHES, 2))
    turn = rng.normal(0, rng.choice([0.03, 0.1, 0.25], _PATCHES))
    queries = Queries(
        paths.keys[chosen], paths.points[chosen], places - shift, angles - turn, times
    )
    axes = SYMMETRIES[rng.integers(len(SYMMETRIES), size=_PATCHES)]
    return {
        "patches": patches(paths.gap, queries, axes, matching),
        "pose": (pose_axes(axes) * np.column_stack([shift, ARM_PX * turn])[..., None]).sum(1),
    }
