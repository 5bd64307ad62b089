"""Repaint a new frame around its tracked subjects."""

import cv2
import numpy as np

from evslomo.core import Size
from evslomo.core.compiled import compiled
from evslomo.core.gap import Region
from evslomo.models.guided.batches import run
from evslomo.models.guided.features import GapFeatures, Moment
from evslomo.models.guided.first_pass import Drawn
from evslomo.models.guided.regions import area, boxes, overlap, padded
from evslomo.models.guided.subjects.network import SubjectNet
from evslomo.models.guided.subjects.sources import SubjectInputs, SubjectSources, remapped
from evslomo.models.tracker.tracks import Tracks

_TILE_PX = 8  # the network's stride; windows on this grid give the same pixels wherever they end
_NEGLIGIBLE = 0.002  # of a source's weight


class SubjectPainter:
    """Paints within `wanted`, a window of the working size.

    The network may see its inputs flipped along some axes, the `mirror`, and then errs otherwise.
    """

    def __init__(
        self,
        network: SubjectNet,
        features: GapFeatures,
        tracks: Tracks,
        wanted: Region,
        mirror: tuple[int, ...] = (),
    ) -> None:
        self.network, self.sources, self.mirror = network, SubjectSources(features, tracks), mirror
        near = boxes(self.sources.reach[::_TILE_PX, ::_TILE_PX] > 0, _TILE_PX)
        wanted = overlap(wanted, Region(0, 0, *features.size))
        windows = (overlap(padded(box, _TILE_PX, _TILE_PX), wanted) for box in near)
        self.windows = [window for window in windows if area(window)]

    def painted(self, flowed: Drawn, moment: Moment) -> np.ndarray:
        """The frame that optical flow made, with the subjects in it."""
        frame, fraction = flowed.image.copy(), moment.scalars.fraction
        sources, white = self.sources, np.iinfo(frame.dtype).max
        scale = np.divide(Size.of(frame), sources.features.size)
        ease = min(64 * fraction * (1 - fraction), 1)  # to meet the key frames
        for window in self.windows:
            clues, maps, _ = sources.at(window, flowed, moment)
            *weights, residual = self._weights(clues) * (ease * window.cut(sources.reach))
            weights[0] += 1 - ease * window.cut(sources.reach)

            full = _Enlarger(window, scale)
            view = np.atleast_3d(full.target.cut(frame))
            total = np.repeat(full.plane(white * residual + 0.5)[..., None], view.shape[2], 2)
            _add(total, view, full.plane(weights[0]))
            gains = sources.gains(moment)
            for (key, points), weight, gain in zip(maps, weights[1:], gains[1:], strict=True):
                weight = full.plane(weight * gain)
                used = Region(*cv2.boundingRect((np.abs(weight) > _NEGLIGIBLE).view(np.uint8)))
                if used.width:
                    where = used.cut(full.points(points))
                    image = remapped(sources.images[key], where, cv2.INTER_CUBIC)
                    _add(used.cut(total), np.atleast_3d(image), used.cut(weight))
            view[:] = total.clip(0, white)
        return frame

    def _weights(self, clues: SubjectInputs[np.ndarray]) -> np.ndarray:
        """Those of all sources, and then the luminance to add."""
        _, height, width = clues.lights.shape
        if height % 2 or width % 2:
            even = ((0, 0), (0, height % 2), (0, width % 2))
            clues = SubjectInputs(*(np.pad(planes, even, "edge") for planes in clues))
        mirrored = (np.ascontiguousarray(np.flip(planes, self.mirror)) for planes in clues)
        found = [each[0].cpu().numpy() for each in run(self.network, [SubjectInputs(*mirrored)])]
        return np.flip(np.concatenate(found), self.mirror)[:, :height, :width]


class _Enlarger:
    """From a window of the working size to `target`, the pixels of the frame that it covers."""

    def __init__(self, window: Region, scale: np.ndarray) -> None:
        corner = np.rint(scale * window[:2]).astype(int)
        extent = np.rint(scale * np.add(window[:2], window[2:])).astype(int) - corner
        self.target = Region(*corner.tolist(), *extent.tolist())
        self.same = bool((scale == 1).all())
        self.to_window = np.column_stack(
            [np.diag(1 / scale), (corner + 0.5) / scale - 0.5 - window[:2]]
        )
        self.to_frame = np.column_stack([np.diag(scale), scale / 2 - 0.5])

    def plane(self, plane: np.ndarray) -> np.ndarray:
        if self.same:
            return plane
        flags, border = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
        return cv2.warpAffine(
            plane, self.to_window, self.target[2:], flags=flags, borderMode=border
        )

    def points(self, points: np.ndarray) -> np.ndarray:
        return points if self.same else self.plane(cv2.transform(points, self.to_frame))


@compiled
def _add(total: np.ndarray, image: np.ndarray, weight: np.ndarray) -> None:
    for y in range(total.shape[0]):
        for x in range(total.shape[1]):
            for channel in range(total.shape[2]):
                total[y, x, channel] += weight[y, x] * image[y, x, channel]
