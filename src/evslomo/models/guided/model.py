"""The `guided` model. `prepare` and `images` tell the algorithm; docs/models.md explains it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from evslomo.core import Gap, Size
from evslomo.core.gap import Region
from evslomo.models.base import Model, Objective, to_tensor
from evslomo.models.catalogue import load_trained
from evslomo.models.guided.features import Calibration, GapFeatures
from evslomo.models.guided.first_pass import Drawn, FirstPass
from evslomo.models.guided.network import GuidedNet
from evslomo.models.guided.refinement.network import RefinementNet
from evslomo.models.guided.refinement.second_pass import SecondPass
from evslomo.models.guided.regions import (
    area,
    cropped,
    moving_regions,
    overlap,
    paste,
    working_window,
)
from evslomo.models.guided.still import StillFrames
from evslomo.models.guided.subjects.network import SubjectNet
from evslomo.models.guided.subjects.paint import SubjectPainter
from evslomo.models.guided.subjects.tracking import SubjectSearch
from evslomo.models.tracker import Tracker

_GROWTH = 0.25  # Beyond `Config.pixels`, the working size grows as this power of the frame's.
_SUBJECT_STEPS = 16  # a gap, at which their motion is found
# The effort and the mirror of each search for subjects. Their errors differ, and average out.
_SEARCHES: dict[str, list[tuple[float, tuple[int, ...]]]] = {
    "standard": [(1, ())],
    "best": [(1, (-1,)), (0.85, (-2,)), (1.2, (-1, -2)), (1.5, ())],
}


class MovingPart(NamedTuple):
    """A region of the frame, how optical flow draws it, and the fast subjects that flow loses."""

    region: Region
    features: GapFeatures
    flow: FirstPass | SecondPass
    painters: list[SubjectPainter]

    def images(self, fractions: Sequence[float]) -> list[np.ndarray]:
        return list(map(self._painted, self.flow.drawn(fractions), fractions))

    def _painted(self, flowed: Drawn, fraction: float) -> np.ndarray:
        if not self.painters:
            return flowed.image
        moment = self.features.moment(fraction)
        first, *others = (painter.painted(flowed, moment) for painter in self.painters)
        return np.mean([first, *others], 0).round().astype(first.dtype) if others else first


class PreparedGap(NamedTuple):
    """The parts of a gap that move, and the frames around them unless one part covers all."""

    gap: Gap
    still: StillFrames | None
    parts: list[MovingPart]


class Guided(Model):
    @dataclass(frozen=True)
    class Config:
        """Feature widths, refinement passes, and the size up to which networks see every pixel.

        `subjects` is the width of the network that paints tracked subjects, and `polish` that of
        the second pass, which the best quality adds. 0 leaves either out.
        """

        width: int = 48
        fine: int = 32
        passes: tuple[int, ...] = (2, 1)
        pixels: int = 640 * 480
        subjects: int = 0
        polish: int = 0

    context = True
    outer_events = False

    def __init__(self, config: Config | None = None) -> None:
        super().__init__(config)
        self.net = GuidedNet(self.config.width, self.config.fine, tuple(self.config.passes))
        self.subjects = SubjectNet(self.config.subjects) if self.config.subjects else None
        self.polish = RefinementNet(self.config.polish) if self.config.polish else None

    def prepare(self, gap: Gap) -> PreparedGap:
        regions = [each for each in moving_regions(gap) if area(overlap(each, gap.region or each))]
        parts = []
        if regions:
            calibration = Calibration.of(gap)
            parts = [self._part(gap, region, calibration) for region in regions]
        covered = any(part.region == (0, 0, *gap.size) for part in parts)
        return PreparedGap(gap, None if covered else StillFrames(gap), parts)

    def images(
        self, state: PreparedGap, fractions: Sequence[float], like: np.ndarray
    ) -> list[np.ndarray]:
        if state.still is None:
            return state.parts[0].images(fractions)
        frames = [state.still.image(fraction) for fraction in fractions]
        for part in state.parts:
            paste(part.images(fractions), frames, part.region)
        return frames

    def render(self, state: PreparedGap, fractions: Sequence[float]) -> Tensor:
        frames = self.images(state, fractions, state.gap.first.image)
        return torch.stack([to_tensor(frame) for frame in frames]).to(self.device)

    def _part(self, gap: Gap, region: Region, calibration: Calibration) -> MovingPart:
        features = GapFeatures(cropped(gap, region), self._working_size(region), calibration)
        whole = Region(0, 0, *features.padded)
        window = overlap(working_window(gap.region or region, region, features.size), whole)

        search, painters = SubjectSearch(shipped_tracker(), features), []
        for effort, mirror in _SEARCHES[self.quality]:
            if self.subjects and (tracks := search.tracks(effort)):
                painters.append(SubjectPainter(self.subjects, features, tracks, window, mirror))

        if self.quality == "best" and self.polish:
            second = SecondPass(self.polish, FirstPass(self.net, features))
            return MovingPart(region, features, second, painters)
        if painters:  # They need the flow all around their subjects, which change pace often.
            first = FirstPass(self.net, features, least_steps=_SUBJECT_STEPS)
        else:
            first = FirstPass(self.net, features, None if window == whole else window)
        return MovingPart(region, features, first, painters)

    def _working_size(self, region: Region) -> Size:
        """The size at which the networks see a region."""
        scale = max(area(region) / self.config.pixels, 1) ** ((_GROWTH - 1) / 2)
        return Size(max(round(region.width * scale), 1), max(round(region.height * scale), 1))

    def objective(self, stage: str) -> Objective:
        from evslomo.models.guided.objectives import objective

        return objective(self, stage)

    def upgraded(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """A recipe may add a network that its `init` lacks; that starts untrained."""
        stored = {name.partition(".")[0] for name in tensors}
        fresh = self.state_dict().items()
        return {
            name: value for name, value in fresh if name.partition(".")[0] not in stored
        } | tensors


@cache
def shipped_tracker() -> Tracker:
    """On the CPU, as it takes many small steps in turn."""
    return cast(Tracker, load_trained("tracker", "cpu"))
