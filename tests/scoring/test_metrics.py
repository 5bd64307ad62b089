import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from skimage.metrics import structural_similarity

from evslomo.core import InputError
from evslomo.scoring.metrics import mse, psnr, ssim


@st.composite
def pairs(draw):
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    kind = draw(st.sampled_from([np.uint8, np.uint16]))
    shape = (
        draw(st.integers(11, 40)),
        draw(st.integers(11, 40)),
        *draw(st.sampled_from([(), (3,)])),
    )
    truth = draw(st.floats(0, 1)) + draw(st.floats(0, 0.5)) * rng.standard_normal(shape)
    image = truth + draw(st.floats(0, 0.2)) * rng.standard_normal(shape)
    return [(np.clip(v, 0, 1) * np.iinfo(kind).max).astype(kind) for v in (image, truth)]


@pytest.mark.parametrize("kind, step", [(np.uint8, 1), (np.uint16, 257)])
def test_an_error_of_a_fifth_of_the_range_in_a_quarter_of_the_pixels_is_20_db(kind, step):
    truth = np.full((8, 8, 3), 100 * step, kind)
    image = truth.copy()
    image[:2] -= 51 * step
    assert mse(image, truth) == pytest.approx(0.01)
    assert psnr(image, truth) == pytest.approx(20)


def test_an_exact_image_has_a_finite_psnr():
    image = np.zeros((8, 8), np.uint8)
    assert psnr(image, image) == pytest.approx(78.1308, abs=1e-4)


@given(pairs())
def test_ssim_agrees_with_scikit_image(pair):
    kind = {"channel_axis": 2 if pair[0].ndim == 3 else None}
    kind["data_range"] = np.iinfo(pair[0].dtype).max
    assert ssim(*pair) == pytest.approx(structural_similarity(*pair, **kind), abs=1e-9)
    gaussian = structural_similarity(
        *pair, **kind, gaussian_weights=True, use_sample_covariance=False
    )
    assert ssim(*pair, "gaussian") == pytest.approx(gaussian, abs=1e-4)


@given(pairs())
def test_the_3d_window_agrees_with_a_filter_over_all_axes(pair):
    a, b = (v / np.iinfo(v.dtype).max for v in pair)
    u, v, uu, vv, uv = (
        gaussian_filter(m, 1.5, mode="nearest", radius=5) for m in (a, b, a * a, b * b, a * b)
    )
    light = (2 * u * v + 1e-4) / (u * u + v * v + 1e-4)
    structure = (2 * (uv - u * v) + 9e-4) / (uu + vv - u * u - v * v + 9e-4)
    assert ssim(*pair, "gaussian-3d") == pytest.approx((light * structure).mean(), abs=1e-4)


def test_unlike_or_tiny_images_are_refused():
    image = np.zeros((6, 9), np.uint8)
    with pytest.raises(InputError, match="cannot be scored"):
        psnr(image, image.astype(np.uint16))
    with pytest.raises(InputError, match="7x7 or more, not 9x6"):
        ssim(image, image)
