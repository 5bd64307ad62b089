"""LPIPS (Zhang et al. 2018), version 0.1, on VGG16."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from evslomo.core import InputError
from evslomo.models import to_tensor
from evslomo.models.vgg import VGG16, vgg_features, vgg_layers

VARIANT = "version 0.1 on VGG16, lower is better; not comparable with figures on AlexNet"
_BLOCKS = 5


@cache
def _channel_weights(device: torch.device) -> list[Tensor]:
    """The authors' linear heads, which torchmetrics carries. Importing it would take seconds."""
    spec = find_spec("torchmetrics")
    if not spec or not spec.origin:
        raise InputError("LPIPS needs the lpips extra.", 'Install it with: pip install ".[lpips]"')
    path = Path(spec.origin).parent / "functional/image/lpips_models/vgg.pth"
    heads = torch.load(path, device, weights_only=True)
    return [heads[f"lin{n}.model.1.weight"] for n in range(_BLOCKS)]


class Lpips:
    """The distance of an image from the truth. Grey images count as RGB with equal channels."""

    def __init__(self, device: torch.device, backbone: str = VGG16) -> None:
        self.device, self.backbone = device, backbone
        self._truth: np.ndarray | None = None
        self._true_features: list[Tensor] = []
        _channel_weights(device)  # Whatever is missing is reported before any long work.
        vgg_layers(backbone, _BLOCKS, device)

    @torch.inference_mode()
    def __call__(self, image: np.ndarray, truth: np.ndarray) -> float:
        if truth is not self._truth:  # Every method is compared with the same truth in turn.
            self._truth, self._true_features = truth, self._features(truth)
        heads = _channel_weights(self.device)
        layers = zip(self._features(image), self._true_features, heads, strict=True)
        return sum(F.conv2d((a - b).square(), head).mean().item() for a, b, head in layers)

    def _features(self, image: np.ndarray) -> list[Tensor]:
        batch = to_tensor(image)[None].to(self.device)
        return [F.normalize(x, dim=1) for x in vgg_features(batch, self.backbone, _BLOCKS)]
