from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from model_clips import stirred, wave_clip

from evslomo.core import Contrast, Events, InputError, Size
from evslomo.models import load_model
from evslomo.models.papers import windows
from evslomo.models.papers.ea_vfi import EaVfi
from evslomo.models.papers.tiled import event_voxels


@given(st.integers(1, 1500), st.integers(1, 700), st.integers(1, 700))
def test_tile_weights_sum_to_one(width, height, tile_px):
    size, total = Size(width, height), np.zeros((height, width))
    for window in windows.tiles(size, tile_px):
        assert max(total[window].shape) <= max(tile_px + 31, 128)
        total[window] += windows.tile_weights(window, size)
    np.testing.assert_allclose(total, 1, atol=1e-6)


def test_a_crop_keeps_events_over_the_same_part_of_the_picture():
    events = Events.from_arrays([1, 2, 5, 6], [3, 3, 1, 1], [0, 1, 2, 3], [1] * 4)
    gap = replace(wave_clip(Size(16, 8)).gap, events=events, grid=Size(8, 4))
    part = windows.crop(gap, windows.Window(slice(2, 8), slice(4, 12)))
    assert (part.size, part.grid) == ((8, 6), (4, 3))
    assert (part.events.x.tolist(), part.events.y.tolist()) == ([0, 3], [2, 0])
    assert np.array_equal(part.after.image, gap.after.image[2:, 4:12])


@pytest.mark.parametrize("name", ["efi-net", "ea-vfi"])
@pytest.mark.parametrize("grid", [Size(300, 12), Size(150, 6)])
@torch.no_grad()
def test_tiles_leave_no_seam(name, grid):
    model, gap = load_model(name, "cpu"), wave_clip(Size(300, 12), grid, colour=False).gap
    whole = model.render(model.prepare(gap), [0.4])
    model.config = replace(model.config, tile_px=192)
    tiles = model.prepare(gap)
    assert len(tiles.inputs) == 3
    assert (model.render(tiles, [0.4]) - whole).abs().max() < 1 / 255


@torch.no_grad()
def test_what_the_event_camera_does_not_see_is_cross_faded():
    gap = wave_clip(Size(32, 8), Size(16, 4)).gap
    gap = replace(gap, mask=np.indices((4, 16))[1] < 8)
    model = stirred(EaVfi())
    [image] = model.images(model.prepare(gap), [0.25], gap.first.image)
    error = np.abs(image - (0.75 * gap.first.image + 0.25 * gap.last.image))
    assert error[:, 17:].max() <= 0.501 < error[:, :15].mean()


def test_event_tensors_are_scaled_by_the_contrast_and_bounded():
    events = Events.from_arrays([0, 1] + [2] * 99, [0] * 101, [5] * 101, [1, 0] + [1] * 99)
    gap = replace(wave_clip(Size(3, 1)).gap, events=events, contrast=Contrast(on=0.5, off=0.125))
    assert event_voxels(gap, gap.span, 1, gap.grid).tolist() == [[[2, -0.5, 12]]]


def test_a_crop_larger_than_the_frames_is_refused():
    with pytest.raises(InputError, match="24x16 are too small"):
        EaVfi().sample(wave_clip(Size(24, 16)), 20, np.random.default_rng(0))
