"""LPIPS against torchmetrics' own, on a VGG16 with random weights."""

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from evslomo.scoring.lpips import Lpips


def test_lpips_equals_torchmetrics(tmp_path, monkeypatch):
    reference = pytest.importorskip("torchmetrics.functional.image.lpips")
    torch.manual_seed(0)
    layers, channels = [], 3
    for width, count in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(count):
            layers += [nn.Conv2d(channels, width, 3, padding=1), nn.ReLU()]
            nn.init.kaiming_uniform_(layers[-2].weight)
            channels = width
        layers.append(nn.MaxPool2d(2))
    features, path = nn.Sequential(*layers), tmp_path / "vgg.safetensors"
    save_file(features.state_dict(prefix="features."), path)
    monkeypatch.setattr(reference, "_get_tv_model_features", lambda *_: features)

    images = np.random.default_rng(0).integers(256, size=(2, 21, 35, 3), dtype=np.uint8)
    pair = (torch.from_numpy(images) / 255).movedim(-1, 1).split(1)
    expected = reference._LPIPS(net="vgg")(*pair, normalize=True).item()
    assert Lpips(torch.device("cpu"), str(path))(*images) == pytest.approx(expected, rel=1e-4)
