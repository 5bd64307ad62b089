"""The shipped weights and the full-size recipes of EFI-Net and EA-VFI."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from model_clips import wave_clip
from torch.utils.data import default_collate

from evslomo.core import Size
from evslomo.models import build_model, load_model
from evslomo.training.recipe import load_recipe

PAPERS = ["efi-net", "ea-vfi"]


def paper_model(name, **changes):
    return build_model(name, load_recipe(f"{name}-paper").config | changes)


def test_ea_vfi_has_the_published_number_of_parameters():
    def count(model):
        return sum(parameter.numel() for parameter in model.parameters())

    assert count(paper_model("ea-vfi", attention=False)) == 1_810_161
    assert count(paper_model("ea-vfi")) == 1_810_161 + 4 * 64**2


@pytest.mark.parametrize("name", PAPERS)
def test_a_step_of_the_paper_preset_lowers_its_loss(name):
    model = paper_model(name, **{"perceptual_weight": 0} if name == "efi-net" else {})
    clip = model.study(wave_clip(Size(16, 16)))
    batch = default_collate([model.sample(clip, 16, np.random.default_rng(0))])
    before = sum(model.losses(batch, 0.5).values())
    before.backward()
    torch.optim.SGD(model.parameters(), 1e-4).step()
    assert sum(model.losses(batch, 0.5).values()) < before


@pytest.mark.parametrize("name", PAPERS)
@pytest.mark.parametrize("grid", [Size(64, 48), Size(32, 24)])
def test_shipped_weights_follow_motion_that_only_the_events_show(name, grid):
    model, clip = load_model(name, "cpu"), wave_clip(Size(64, 48), grid, colour=False)
    gap, truth = clip.gap, clip.truths[1].image

    def error(gap):
        [image] = model.images(model.prepare(gap), [0.5], truth)
        return np.abs(image.astype(float) - truth).mean()

    fade = np.abs(gap.first.image / 2 + gap.last.image / 2 - truth).mean()
    assert error(gap) < 0.7 * min(fade, error(replace(gap, events=gap.events[:0])))
