"""The `tracker` model: one look at a set of points, and how that is learned."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from evslomo.core import Clip
from evslomo.models.base import Model
from evslomo.models.tracker.network import TrackerNet
from evslomo.models.tracker.samples import TruePaths, draw_sample

_DEGREES_OF_FREEDOM = 4  # of the errors' Student distribution, whose long tails forgive mix-ups


class Tracker(Model):
    @dataclass(frozen=True)
    class Config:
        width: int = 32

    interpolates = False
    outer_events = False
    measure = "minus the mean error in px"

    def __init__(self, config: Config | None = None) -> None:
        super().__init__(config)
        self.net = TrackerNet(self.config.width)

    def study(self, clip: Clip) -> TruePaths:
        return TruePaths.of(clip, np.random.default_rng(len(clip.gap.events)))

    def sample(self, studied: TruePaths, crop: int, rng: np.random.Generator) -> dict[str, Tensor]:
        arrays = draw_sample(studied, rng)
        return {name: torch.from_numpy(array).float() for name, array in arrays.items()}

    def losses(self, batch: dict[str, Tensor], progress: float) -> dict[str, Tensor]:
        """The negative log likelihood, so that the network learns how wrong it may be."""
        truth = {name: values.flatten(0, 1) for name, values in batch.items()}
        seen = self.net(truth["patches"])
        miss = truth["pose"] - seen.pose
        distance = (miss[:, None] * seen.information * miss[..., None]).sum((1, 2))
        surprise = (_DEGREES_OF_FREEDOM + 3) / 2 * (distance / _DEGREES_OF_FREEDOM).log1p()
        return {"pose": (surprise - seen.information.logdet() / 2).mean()}

    def validate(self, clip: Clip) -> tuple[float, None]:
        """One look at many guesses; an error counts as 3 px at most."""
        paths, rng = self.study(clip), np.random.default_rng(0)
        samples = [self.sample(paths, 0, rng) for _ in range(8)]
        patches, pose = (torch.cat([s[name] for s in samples]) for name in ("patches", "pose"))
        errors = (self.net(patches.to(self.device)).pose.cpu() - pose)[:, :2].norm(dim=1)
        return -errors.clamp(max=3).mean().item(), None
