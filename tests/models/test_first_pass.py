"""The shortcuts of `guided`'s first pass give what the long way gives."""

import threading
from concurrent.futures import ThreadPoolExecutor

import imperfect as make
import numpy as np
import pytest
import torch
import torch.nn.functional as F

from evslomo.core import gaps
from evslomo.models import load_model
from evslomo.models.guided import first_pass, planes
from evslomo.models.guided.features import Calibration, GapFeatures
from evslomo.models.guided.kept import Kept
from evslomo.models.guided.parts import Embed, Unfold
from evslomo.scoring.metrics import psnr


def noise(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("shape", [(1, 2, 2, 2), (3, 2, 14, 22)])
@pytest.mark.parametrize(
    "step",
    [
        planes.shrink,
        planes.grow,
        lambda x: planes.transposed(x[..., :2]),
        lambda x: planes.box(x, 7),
        lambda x: torch.cat(planes.warp_inside(noise(len(x), 1, 9, 16), 6 * x), 1),
    ],
)
def test_a_step_is_the_same_with_and_without_gradients(step, shape):
    assert torch.allclose(step(noise(*shape)), step(noise(*shape).requires_grad_()), atol=1e-4)


@pytest.mark.parametrize("side", [1, 2, 4])
def test_blocks_are_embedded_and_unfolded_as_torch_does_it(side):
    x, embed, unfold = noise(2, 3, 8, 12), Embed(5, side, a=1, b=2), Unfold(3, c=2)
    unfold.conv.reset_parameters()
    plain = F.conv2d(x, embed.weight, embed.bias, side)
    assert torch.allclose(embed(a=x[:, :1], b=x[:, 1:]), plain, atol=1e-5)
    assert torch.allclose(unfold(x)[0], F.pixel_shuffle(unfold.conv(x), 2), atol=1e-5)


@pytest.mark.parametrize(("most_pixels", "least_db"), [(10**6, -0.5), (0, -2)])
def test_knots_lose_little_also_with_motion_at_half_size(monkeypatch, most_pixels, least_db):
    monkeypatch.setattr(first_pass, "_MOST_MOTION_PIXELS", most_pixels)
    scene, fractions = make.pan(5), [0.125, 0.5, 0.7]
    gap = next(gaps(make.record(scene)))
    features = GapFeatures(gap, gap.size, Calibration.of(gap))
    flow = first_pass.FirstPass(load_model("guided", "cpu").net, features)
    exact = [flow.composed(estimate.brightened) for estimate in flow.estimates(fractions)]
    truths = [make.picture(scene, gap.time_us(fraction)) for fraction in fractions]
    quick_db, exact_db = (
        np.mean([psnr(each.image, truth) for each, truth in zip(drawn, truths, strict=True)])
        for drawn in (flow.drawn(fractions), exact)
    )
    assert quick_db - exact_db > least_db


def test_kept_results_are_made_once_and_the_furthest_passed_are_let_go():
    kept, made = Kept(2), []

    def squares(times):
        made.extend(times)
        return [time**2 for time in times]

    assert kept.at([9, 1, 2], squares) == {1: 1, 2: 4, 9: 81}
    assert kept.at([3], squares) == {3: 9}
    kept.at([1, 2, 3, 9], squares)
    assert made == [1, 2, 9, 3, 1]


def test_a_thread_that_waits_for_a_result_gets_its_error():
    kept, begun, asked = Kept(2), threading.Event(), threading.Event()

    def failing(_):
        begun.set()
        asked.wait()
        raise MemoryError

    with ThreadPoolExecutor(1) as pool:
        pool.submit(kept.at, [1], failing)
        begun.wait()
        with pytest.raises(MemoryError):
            kept.at([1, 2], lambda _: [asked.set()])
