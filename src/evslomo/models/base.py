"""What every model offers to the pipeline and to training."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from evslomo.core import Clip, Gap, InputError
from evslomo.imaging.images import as_rgb8

Sample = dict[str, Tensor]
"""The named tensors of one training example."""
Batch = dict[str, Tensor]
"""Samples, stacked along a new first axis."""
Losses = dict[str, Tensor]
"""Named, weighted terms, which training adds up."""

_PERFECT_DB = 60.0  # about the rounding of 8 bits; an exact match would outweigh all other clips


def to_tensor(image: np.ndarray) -> Tensor:
    """A grey or RGB image as (1 or 3, H, W) float32 from 0 to 1."""
    values = np.atleast_3d(image).astype(np.float32) / np.iinfo(image.dtype).max
    return torch.from_numpy(values).permute(2, 0, 1)


def to_image(tensor: Tensor, like: np.ndarray) -> np.ndarray:
    """The reverse of `to_tensor`, with the type and the channels of `like`."""
    values = tensor.mean(0) if like.ndim == 2 else tensor.permute(1, 2, 0)
    levels = (values.float().clamp(0, 1) * np.iinfo(like.dtype).max).round()
    levels = levels.to(torch.uint8 if like.dtype == np.uint8 else torch.int32)
    return np.ascontiguousarray(levels.cpu().numpy(), like.dtype)


class Objective(Protocol):
    """What one stage of training learns from and is judged by. `Model` describes each method."""

    def study(self, clip: Clip) -> Any: ...

    def sample(self, studied: Any, crop: int, rng: np.random.Generator) -> Sample: ...

    def losses(self, batch: Batch, progress: float) -> Losses: ...

    def validate(self, clip: Clip) -> tuple[float, np.ndarray | None]: ...


class Model(nn.Module):
    """An interpolator. `prepare` runs once per gap; `render` and `images` run for any times in it.

    Several threads may call these at once, so they keep nothing on the model. A subclass needs
    only `render`, and to be trained also `sample` and `losses`.
    """

    @dataclass(frozen=True)
    class Config:
        """A model's options: plain values that fit in TOML and JSON."""

    context: ClassVar[bool] = False
    """Whether gaps must come with the key frames before and after them."""

    outer_events: ClassVar[bool] = True
    """Whether `context` includes the events out to those key frames."""

    uses_events: ClassVar[bool] = True
    """False for a model that works from frames alone."""

    interpolates: ClassVar[bool] = True
    """Whether it makes frames. One that does not is only trained and stored like the others."""

    measure: ClassVar[str] = "psnr"
    """The name of the score that `validate` gives."""

    source_sha256: ClassVar[str | None] = None
    """Of the user's file that defines the class, if it was loaded from one."""

    def __init__(self, config: Any = None) -> None:
        super().__init__()
        self.config: Any = config or self.Config()
        self.name = type(self).__name__
        self.quality = "standard"
        self.delay_us = 0  # how late the events of the camera that it was adapted to are
        self.digest: str | None = None  # SHA-256 of the weight file
        self.source_digest = self.source_sha256  # on the object, where a job's fingerprint sees it
        self.provenance: dict[str, str] = {}
        self.anchor: Tensor
        self.register_buffer("anchor", torch.empty(0), persistent=False)

    @property
    def device(self) -> torch.device:
        return self.anchor.device

    def prepare(self, gap: Gap) -> Any:
        """The work that all times in a gap share and that needs no gradient."""
        return gap

    def render(self, state: Any, fractions: Sequence[float]) -> Tensor:
        """Frames at fractions of the gap: (N, 1 or 3, H, W) from 0 to 1, on the model's device."""
        raise InputError(f"{self.name} makes no frames.", "Give its class a `render` method.")

    def images(self, state: Any, fractions: Sequence[float], like: np.ndarray) -> list[np.ndarray]:
        """`render`, as images with the type and the channels of `like`."""
        return [to_image(frame, like) for frame in self.render(state, fractions)]

    def upgraded(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """Tensors that any earlier version of this model stored, as it needs them now."""
        return tensors

    def objective(self, stage: str) -> Objective:
        """How a recipe's `stage` trains this model. Most have one stage: the methods below."""
        if stage:
            raise InputError(
                f"{self.name} has no stage {stage!r}.", "Leave the recipe's stage out."
            )
        if type(self).sample is Model.sample or type(self).losses is Model.losses:
            remedy = "Give its class the methods `sample` and `losses`."
            raise InputError(f"{self.name} does not say how it is trained.", remedy)
        return self

    def validate(self, clip: Clip) -> tuple[float, np.ndarray | None]:
        """A score on a held-out clip, where higher is better, and an 8-bit RGB picture or None.

        By default these are the PSNR of the clip's middle frame, and that frame above the truth.
        """
        truth = clip.truths[len(clip.truths) // 2]
        fractions = [clip.gap.fraction(truth.time_us)]
        (image,) = self.images(self.prepare(clip.gap), fractions, truth.image)
        psnr = cv2.PSNR(image, truth.image, np.iinfo(image.dtype).max)
        return min(psnr, _PERFECT_DB), np.vstack([as_rgb8(image), as_rgb8(truth.image)])

    def study(self, clip: Clip) -> Any:
        """What training keeps of a clip, to draw many samples from."""
        return clip

    def sample(self, studied: Any, crop: int, rng: np.random.Generator) -> Sample:
        """One random training sample, `crop` pixels square. Shapes depend on `crop` alone."""
        raise NotImplementedError

    def losses(self, batch: Batch, progress: float) -> Losses:
        """The loss terms of a batch; `progress` runs from 0 to 1 in a run."""
        raise NotImplementedError
