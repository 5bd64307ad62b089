from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from model_clips import stirred, wave_clip
from scipy.ndimage import map_coordinates
from torch.utils.data import default_collate

from evslomo.core import Clip, Contrast, Events, Frame, InputError, Size
from evslomo.models.papers import ea_vfi
from evslomo.models.papers.attention import TemporalAttention, WindowAttention
from evslomo.models.papers.ea_vfi import EaVfi, IntervalConv, pool_bins, pool_space
from evslomo.models.papers.sparse import SparseGrid
from evslomo.models.papers.synblock import deformable
from evslomo.models.papers.tiled import event_voxels
from evslomo.models.papers.windows import random_window


def test_intervals_are_cut_at_the_keys_and_the_target_and_the_last_two_reversed():
    # Key frames are at -8000, 0, 8000 and 16000 us, and the target at 2000. Each ON event lies
    # on the centre of the first of its interval's four bins.
    events = Events.from_arrays(range(4), [0] * 4, [-7000, 250, 2750, 9000], [1] * 4)
    gap = replace(wave_clip(Size(4, 1)).gap, events=events, contrast=Contrast())
    inputs = EaVfi(EaVfi.Config(bins=4)).inputs(gap)(0.25)
    expected = torch.zeros(4, 4, 1, 4)
    expected[0, 0, 0, 0] = expected[1, 0, 0, 1] = 1
    expected[2, 3, 0, 2] = expected[3, 3, 0, 3] = -1
    assert torch.equal(inputs["events"], expected)


def test_deformable_sampling_matches_scipy():
    image, weights = torch.rand(1, 2, 5, 7), torch.randn(1, 9, 5, 7)
    offsets = 3 * torch.randn(1, 9, 2, 5, 7)
    y, x = np.indices((5, 7))
    expected = np.zeros((2, 5, 7))
    for tap, (row, column) in enumerate(np.ndindex(3, 3)):
        dx, dy = offsets[0, tap].numpy()
        points = [y + row - 1 + dy, x + column - 1 + dx]
        samples = [map_coordinates(plane, points, order=1, mode="nearest") for plane in image[0]]
        expected += weights[0, tap].numpy() * samples
    np.testing.assert_allclose(
        deformable(image, weights, offsets.unbind(1))[0], expected, atol=1e-4
    )


def test_pooling_keeps_the_signed_value_of_largest_magnitude():
    values = torch.tensor([1.0, -3, 2, 0, -1, 0, 4, -2])
    assert pool_bins(values.view(1, 1, 8, 1, 1), 2).flatten().tolist() == [-3, 2, -1, 4]
    assert pool_space(values.view(1, 1, 2, 4), 2).flatten().tolist() == [-3, 4]


def test_the_banded_convolution_is_a_3d_convolution():
    layer, x = stirred(IntervalConv(3, 5)), torch.randn(2, 4, 3, 6, 7)
    expected = F.conv3d(x.transpose(1, 2), layer.weight, layer.bias, padding=1).transpose(1, 2)
    torch.testing.assert_close(layer(x.flatten(1, 2)), expected.flatten(1, 2))


def test_temporal_attention_matches_torchs_at_each_pixel():
    ours, x = TemporalAttention(32, 16), torch.randn(2, 4, 32, 3, 5)
    theirs = torch.nn.MultiheadAttention(32, 16, bias=False, batch_first=True)
    theirs.in_proj_weight, theirs.out_proj.weight = ours.project.weight, ours.merge.weight
    tokens = x.permute(0, 3, 4, 1, 2).flatten(0, 2)
    expected, _ = theirs(tokens, tokens, tokens)
    torch.testing.assert_close(ours(x).permute(0, 3, 4, 1, 2).flatten(0, 2), expected)


@pytest.mark.parametrize(("shift_px", "reached"), [(0, slice(4, 8)), (2, slice(2, 6))])
def test_window_attention_reaches_exactly_its_window(shift_px, reached):
    x = torch.randn(1, 9, 10, 4, requires_grad=True)
    WindowAttention(4, shift_px)(x)[0, 5, 4].sum().backward()
    expected = torch.zeros(9, 10, dtype=torch.bool)
    expected[reached, reached] = True
    assert torch.equal(x.grad[0].any(-1), expected)


def test_attention_changes_the_frame():
    model, gap = stirred(EaVfi()), wave_clip(Size(16, 16)).gap
    attended = model.render(model.prepare(gap), [0.5])
    model.encoder.attention = None
    assert (model.render(model.prepare(gap), [0.5]) - attended).abs().max() > 1 / 255


def test_the_untrained_pyramid_is_a_cross_fade():
    gap = replace(wave_clip(Size(21, 13)).gap, before=None, after=None)
    model = EaVfi()
    with torch.no_grad():
        [image] = model.images(model.prepare(gap), [0.25], gap.first.image)
    assert np.abs(image - (0.75 * gap.first.image + 0.25 * gap.last.image)).max() < 1.5


@pytest.mark.parametrize(
    "ablation", [{"attention": False}, {"sep_sts": True}, {"bins": 4}, {"pyramid": False}]
)
def test_every_parameter_of_an_ablation_gets_a_gradient(ablation):
    model = stirred(EaVfi(EaVfi.Config(**ablation)))
    sample = model.sample(model.study(wave_clip(Size(20, 20))), 20, np.random.default_rng(0))
    sum(model.losses(default_collate([sample]), 0).values()).backward()
    assert all(parameter.grad.any() for parameter in model.parameters())


def test_bins_that_cannot_be_pooled_are_refused():
    with pytest.raises(InputError, match="multiple of 4"):
        EaVfi(EaVfi.Config(bins=6))


def test_finer_events_are_averaged_over_each_pixels_area():
    gap = replace(wave_clip(Size(10, 6), Size(37, 19)).gap, contrast=Contrast())
    planes = event_voxels(gap, gap.span, 4, gap.grid).numpy()
    expected = [cv2.resize(plane, (10, 6), interpolation=cv2.INTER_AREA) for plane in planes]
    np.testing.assert_allclose(event_voxels(gap, gap.span, 4, gap.size), expected, atol=1e-4)


@torch.no_grad()
@pytest.mark.parametrize(("share", "sparse"), [(0.2, False), (0.002, True), (0, True)])
def test_skipping_pixels_without_events_changes_no_feature(share, sparse, monkeypatch):
    grids = []
    monkeypatch.setattr(ea_vfi, "SparseGrid", lambda x: grids.append(x) or SparseGrid(x))
    encoder = stirred(EaVfi()).encoder
    voxels = torch.randn(2, 4, 16, 48, 64) * (torch.rand(2, 1, 1, 48, 64) < share)
    everywhere = encoder.smooth[2](pool_bins(voxels + encoder.attention(voxels), 4).flatten(1, 2))
    expected = pool_space(everywhere.requires_grad_(), 2)
    torch.testing.assert_close(encoder(voxels)[2].flatten(1, 2), expected, rtol=1e-4, atol=1e-4)
    assert bool(grids) == sparse


def test_training_crops_seek_what_moves():
    still = wave_clip(Size(32, 8)).gap.first
    moved = still.image.copy()
    moved[:, 24:] ^= 128
    clip, rng = Clip(wave_clip(Size(32, 8)).gap, [Frame(4000, moved)]), np.random.default_rng(0)
    hits = [random_window(clip, 8, rng).columns.stop > 24 for _ in range(400)]
    assert np.mean(hits) == pytest.approx(1 - (17 / 25) ** 3, abs=0.06)  # the best of three
