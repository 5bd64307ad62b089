"""EFI-Net's losses (section 3.3). Norms are means, so that weights hold for any crop."""

from functools import cache
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors import SafetensorError, safe_open
from torch import Tensor

from evslomo.core import InputError, require

VGG_BLOCKS = ((0, 2), (5, 7), (10, 12, 14))
"""The convolutions up to relu3_3, which have the same numbers in VGG16 and VGG19."""
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
COLOUR_KNEE = 1 / 128
"""Where the smooth L1 loss turns from a square to a line: one unit of a or b."""


@cache
def vgg_layers(backbone: str, device: torch.device) -> dict[int, tuple[Tensor, Tensor]]:
    """Weights and biases by layer number, from a safetensors file or a Hugging Face model."""
    path = backbone
    try:
        if Path(backbone).suffix != ".safetensors":
            hub = require("huggingface_hub", "The perceptual loss")
            path = hub.hf_hub_download(backbone, "model.safetensors")
        with safe_open(path, "pt", str(device)) as file:
            return {
                n: (file.get_tensor(f"features.{n}.weight"), file.get_tensor(f"features.{n}.bias"))
                for block in VGG_BLOCKS
                for n in block
            }
    except InputError:
        raise
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(
            f"The perceptual loss cannot load VGG weights from {backbone}: {error}",
            "Set the model option backbone to timm/vgg16.tv_in1k or to a local .safetensors file, "
            "or set perceptual_weight to 0.",
        ) from error


def vgg_features(lightness: Tensor, backbone: str) -> Tensor:
    layers = vgg_layers(backbone, lightness.device)
    mean, deviation = lightness.new_tensor([IMAGENET_MEAN, IMAGENET_DEVIATION])[..., None, None]
    x = (lightness - mean) / deviation
    for block in VGG_BLOCKS:
        x = F.max_pool2d(x, 2, ceil_mode=True) if block[0] else x
        for n in block:
            x = F.conv2d(x, *layers[n], padding=1).relu()
    return x


def perceptual_loss(made: Tensor, truth: Tensor, backbone: str) -> Tensor:
    """Equation 2, on (N, 1, H, W)."""
    return F.mse_loss(vgg_features(made, backbone), vgg_features(truth, backbone))


def intensity_loss(made: Tensor, truth: Tensor) -> Tensor:
    """Equation 3."""
    return F.l1_loss(made, truth)


def gradient_loss(made: Tensor) -> Tensor:
    """Equation 4. It rewards any contrast, so its weight must stay far below the intensity's."""
    return -(made.diff(dim=-1).abs().mean() + made.diff(dim=-2).abs().mean())


def colour_loss(made: Tensor, truth: Tensor) -> Tensor:
    """Equation 5."""
    return F.smooth_l1_loss(made, truth, beta=COLOUR_KNEE)


def temporal_loss(made: Tensor, truth: Tensor) -> Tensor:
    """Equation 6, on (N, times, ...) in time order."""
    return F.l1_loss(made.diff(dim=1), truth.diff(dim=1))
