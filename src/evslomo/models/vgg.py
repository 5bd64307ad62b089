"""VGG's features, for EFI-Net's perceptual loss and for LPIPS."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors import SafetensorError, safe_open
from torch import Tensor

from evslomo.core import InputError, require

VGG16 = "timm/vgg16.tv_in1k"
VGG19 = "timm/vgg19.tv_in1k"
_BLOCKS = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))
"""The layer numbers of VGG16's convolutions. Up to relu3_3, VGG19 has the same."""
_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@cache
def vgg_layers(backbone: str, blocks: int, device: torch.device) -> list[list[list[Tensor]]]:
    """Each block's weights and biases, from a .safetensors file or a Hugging Face model."""
    path = backbone
    try:
        if Path(backbone).suffix != ".safetensors":
            hub = require("huggingface_hub", "Downloading VGG")
            path = hub.hf_hub_download(backbone, "model.safetensors")
        with safe_open(path, "pt", str(device)) as file, torch.inference_mode(False):
            return [
                [
                    [file.get_tensor(f"features.{n}.{part}") for part in ("weight", "bias")]
                    for n in block
                ]
                for block in _BLOCKS[:blocks]
            ]
    except InputError:
        raise
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(f"The VGG weights {backbone} cannot be loaded: {error}") from error


def vgg_features(images: Tensor, backbone: str, blocks: int) -> Iterator[Tensor]:
    """The output of each of the first `blocks`, for (N, 1 or 3, H, W) images from 0 to 1."""
    mean, deviation = images.new_tensor([_IMAGENET_MEAN, _IMAGENET_DEVIATION])[..., None, None]
    x = ((images - mean) / deviation).contiguous(memory_format=torch.channels_last)
    for n, block in enumerate(vgg_layers(backbone, blocks, images.device)):
        x = F.max_pool2d(x, 2, ceil_mode=min(x.shape[-2:]) < 2) if n else x
        for weight, bias in block:
            x = F.conv2d(x, weight, bias, padding=1).relu_()
        yield x
