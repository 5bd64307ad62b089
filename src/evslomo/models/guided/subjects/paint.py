"""Repaint a new frame around its tracked subjects."""

import cv2
import numpy as np

from evslomo.core import Size
from evslomo.core.gap import Region
from evslomo.models.guided.batches import run
from evslomo.models.guided.features import GapFeatures
from evslomo.models.guided.first_pass import Estimate
from evslomo.models.guided.regions import boxes
from evslomo.models.guided.subjects.network import SubjectNet
from evslomo.models.guided.subjects.sources import SubjectSources, remapped
from evslomo.models.tracker.tracks import Tracks


class SubjectPainter:
    def __init__(self, network: SubjectNet, features: GapFeatures, tracks: Tracks) -> None:
        self.network, self.sources = network, SubjectSources(features, tracks)
        self.windows = boxes(self.sources.reach > 0)

    def painted(self, frame: np.ndarray, estimate: Estimate) -> np.ndarray:
        """`frame`, which optical flow made from this estimate, changed in place."""
        fraction, inputs, _ = estimate
        sources, size = self.sources, Size.of(frame)
        scale = np.divide(size, sources.features.size)
        ease = min(64 * fraction * (1 - fraction), 1)  # so that the output meets the key frames
        for window in self.windows:
            clues, maps, _ = sources.at(window, frame, estimate)
            odd = ((0, 0), (0, window.height % 2), (0, window.width % 2))
            clues = type(clues)(
                *(np.pad(planes, odd, "edge") if any(map(any, odd)) else planes for planes in clues)
            )
            weights, residual = (
                a[0, :, : window.height, : window.width].cpu().numpy()
                for a in run(self.network, [clues])
            )

            corner = np.rint(scale * window[:2]).astype(int)
            target = Region(
                *corner, *(np.rint(scale * np.add(window[:2], window[2:])).astype(int) - corner)
            )
            view = target.cut(frame)
            full = _Enlarger(window, target, scale)
            images = (
                view,
                *(remapped(sources.images[key], full.points(points)) for key, points in maps),
            )
            white = np.iinfo(frame.dtype).max
            painted = np.repeat(
                white * full.plane(residual[0])[..., None], np.atleast_3d(view).shape[2], 2
            )
            for image, weight, gain in zip(images, weights, sources.gains(inputs), strict=True):
                painted += np.atleast_3d(image) * full.plane(weight * gain)[..., None]
            reach = full.plane(ease * window.cut(sources.reach))[..., None]
            painted = np.atleast_3d(view) + reach * (painted - np.atleast_3d(view))
            view[:] = painted.round().clip(0, white).reshape(view.shape)
        return frame


class _Enlarger:
    """From a window of the working size to the pixels of the frame that it covers."""

    def __init__(self, window: Region, target: Region, scale: np.ndarray) -> None:
        self.same, self.size, self.scale = window == target, Size(*map(int, target[2:])), scale
        shift = (np.array(target[:2]) + 0.5) / scale - 0.5 - window[:2]
        self.matrix = np.column_stack([np.diag(1 / scale), shift])

    def plane(self, plane: np.ndarray) -> np.ndarray:
        if self.same:
            return plane
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(
            plane, self.matrix, self.size, flags=flags, borderMode=cv2.BORDER_REPLICATE
        )

    def points(self, points: np.ndarray) -> np.ndarray:
        return (
            points
            if self.same
            else ((self.plane(points) + 0.5) * self.scale - 0.5).astype(np.float32)
        )
