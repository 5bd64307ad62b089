from dataclasses import replace

import numpy as np
import pytest
import torch
from model_clips import stirred, wave_clip
from safetensors.torch import save_file
from skimage.color import rgb2lab
from torch import nn
from torch.utils.data import default_collate

from evslomo.core import Contrast, Events, InputError, Size
from evslomo.models.papers import efi_losses
from evslomo.models.papers.cielab import to_lab, to_rgb
from evslomo.models.papers.efi_net import EfiNet, event_tensor


@pytest.fixture
def vgg(tmp_path):
    """A narrow network in VGG's layout up to relu3_3, and the file that holds it."""
    layers, channels = [], 3
    for step in (4, 4, "pool", 5, 5, "pool", 6, 6, 6):
        if step == "pool":
            layers.append(nn.MaxPool2d(2))
        else:
            layers += [nn.Conv2d(channels, step, 3, padding=1), nn.ReLU()]
            nn.init.kaiming_normal_(layers[-2].weight)
            channels = step
    network, path = nn.Sequential(*layers), tmp_path / "vgg.safetensors"
    save_file(network.state_dict(prefix="features."), path)
    return network, str(path)


def batch_of(model, shrink=1):
    clip, rng = model.study(wave_clip(Size(16, 16))), np.random.default_rng(0)
    return default_collate([model.sample(clip, 16, rng) | {"shrink": torch.tensor(shrink)}])


def test_the_event_tensor_is_split_at_the_target_and_by_polarity():
    # The gap is 8000 us and the target at 2000: bin centres are 500, 1500 and 3500, 6500.
    events = Events.from_arrays([0] * 5, [0] * 5, [-9, 500, 1250, 5000, 6500], [1, 1, 0, 1, 0])
    gap = replace(wave_clip(Size(1, 1)).gap, events=events, contrast=Contrast())
    tensor = event_tensor(gap, 0.25, 2, gap.grid)
    assert tensor.view(4, 2).tolist() == [[1, 0], [0.5, 0.5], [0.25, 0.75], [0, 1]]


def test_cielab_matches_scikit_image_and_inverts():
    rgb = torch.rand(3, 20, 20) ** 3
    rgb[:, 0, :2] = torch.tensor([0.0, 1.0])
    expected = rgb2lab(rgb.numpy(), channel_axis=0)
    np.testing.assert_allclose(
        to_lab(rgb).numpy() * [[[100]], [[128]], [[128]]], expected, atol=0.02
    )
    torch.testing.assert_close(to_rgb(to_lab(rgb)), rgb, atol=1e-4, rtol=0)


def test_losses_have_their_worked_values():
    made = torch.tensor([[0.0, 0.5], [0.25, 1.0]])
    assert efi_losses.intensity_loss(made, torch.full((2, 2), 0.5)) == (0.5 + 0.25 + 0.5) / 4
    assert efi_losses.gradient_loss(made) == -((0.5 + 0.75) / 2 + (0.25 + 0.5) / 2)
    # Errors of 0.5 and 3 units of a or b cost 0.5 ** 2 / 2 and 3 - 0.5.
    colour = efi_losses.colour_loss(torch.tensor([0.5, -3]) / 128, torch.zeros(2))
    assert 128 * colour == (0.125 + 2.5) / 2
    # The steps are 1 and 3 against 2 and 1; the constant offset costs nothing.
    assert efi_losses.temporal_loss(torch.tensor([[5.0, 6, 9]]), torch.tensor([[0.0, 2, 3]])) == 1.5


def test_the_perceptual_loss_compares_vgg_features(vgg):
    network, path = vgg
    images = torch.rand(2, 1, 16, 16)
    rgb = [(images - m) / s for m, s in ((0.485, 0.229), (0.456, 0.224), (0.406, 0.225))]
    a, b = network(torch.cat(rgb, dim=1)).detach()
    loss = efi_losses.perceptual_loss(images[:1], images[1:], path)
    assert 0 < loss == pytest.approx((a - b).square().mean().item())


def test_missing_vgg_weights_name_the_way_out(tmp_path):
    with pytest.raises(InputError, match="perceptual_weight"):
        efi_losses.perceptual_loss(*torch.zeros(2, 1, 1, 8, 8), str(tmp_path / "no.safetensors"))


def test_equation_7_weights_each_loss_for_both_phases(vgg):
    names = ("perceptual", "intensity", "gradient", "temporal", "colour")
    config = EfiNet.Config(backbone=vgg[1], **{f"{name}_weight": 1 for name in names})
    model = stirred(EfiNet(config))
    batch = batch_of(model, shrink=2)
    plain = model.losses(batch, 1)
    model.config = replace(config, **{f"{name}_weight": n for n, name in enumerate(names, 2)})
    ratios = {
        name: round((x / plain[name]).item(), 3) for name, x in model.losses(batch, 1).items()
    }
    both = {f"{name}_{phase}": n for n, name in enumerate(names[:4], 2) for phase in (1, 2)}
    assert ratios == both | {"colour": 6}


@pytest.mark.parametrize(("progress", "joined"), [(0.09, False), (0.1, True)])
def test_phase_3_joins_after_the_warm_up(progress, joined):
    model = stirred(EfiNet(EfiNet.Config(psnr_weight=1)))
    sum(model.losses(batch_of(model), progress).values()).backward()
    assert {bool(p.grad.any()) for p in model.phase_3.parameters()} == {joined}
    assert all(p.grad.any() for p in model.phase_1.parameters())


def test_training_draws_a_random_number_of_rising_times():
    model, rng = EfiNet(EfiNet.Config(targets=3)), np.random.default_rng(0)
    clip = model.study(wave_clip(Size(16, 16), Size(8, 8)))
    samples = [model.sample(clip, 12, rng) for _ in range(8)]
    assert {int(sample["kept"].sum()) for sample in samples} == {2, 3}
    assert samples[0]["fraction"].tolist() == [0.25, 0.5, 0.75]
    assert samples[0]["events"].shape == (3, 16, 12, 12)


def test_phase_1_runs_at_the_size_of_the_events():
    small, full = EfiNet().lightness(
        torch.rand(1, 2, 20, 28), torch.rand(1, 16, 5, 7), torch.ones(1)
    )
    assert (small.shape[2:], full.shape[2:]) == ((5, 7), (20, 28))


@torch.no_grad()
def test_untrained_it_keeps_a_still_picture():
    gap, model = wave_clip(Size(20, 12), Size(5, 3)).gap, EfiNet()
    gap.first.image[0, :2] = [[0], [255]]
    gap = replace(gap, last=replace(gap.last, image=gap.first.image))
    [image] = model.images(model.prepare(gap), [0.3], gap.first.image)
    assert np.array_equal(image, gap.first.image)
