"""EFI-Net's losses (section 3.3). Norms are means, so that weights hold for any crop."""

import torch.nn.functional as F
from torch import Tensor

from evslomo.core import InputError
from evslomo.models.vgg import VGG16, vgg_features

COLOUR_KNEE = 1 / 128
"""Where the smooth L1 loss turns from a square to a line: one unit of a or b."""


def perceptual_loss(made: Tensor, truth: Tensor, backbone: str) -> Tensor:
    """Equation 2, on (N, 1, H, W), with the features of relu3_3."""
    try:
        ours, true = ([*vgg_features(images, backbone, blocks=3)][-1] for images in (made, truth))
    except InputError as error:
        raise InputError(
            str(error),
            f"Set config.backbone to {VGG16} or a .safetensors file, "
            "or set config.perceptual_weight to 0.",
        ) from error
    return F.mse_loss(ours, true)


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
