import math

import cv2
import numpy as np
import pytest

from evslomo.scoring.truth import Truth, halved


def square(left, colour=(200, 40, 40)):
    image = np.full((64, 64, 3), 90, np.uint8)
    image[16:32, left : left + 16] = colour
    return image


def crossing():
    """The square is in three separate places at the first, the true and the last frame."""
    return Truth(square(24), (halved(square(0)), halved(square(48))))


def test_a_colour_trail_is_measured_over_the_moving_regions_alone():
    trail = square(24)
    trail[16:32, :16, 2] += 60  # Cb rises by 60 * 0.5 and Cr falls by 60 * 0.0813.
    trail[48:, :, 0] = 255  # Nothing moves here.
    measures = crossing().measure(trail)
    assert measures.colour_error == pytest.approx(math.hypot(30, 4.9) / math.sqrt(3), abs=0.4)
    assert measures.moving_psnr == pytest.approx(10 * math.log10(255**2 / (60**2 / 9)))


def test_a_change_of_brightness_is_no_colour_error():
    assert crossing().measure(square(24) + 20).colour_error == 0


def test_still_or_grey_frames_have_no_colour_error():
    still = Truth(square(0), (halved(square(0)),) * 2).measure(square(24))
    assert math.isnan(still.colour_error) and math.isnan(still.moving_psnr)
    first, truth = (square(left)[..., 0].copy() for left in (0, 24))
    grey = Truth(truth, (halved(first),) * 2).measure(first)
    assert math.isnan(grey.colour_error)
    assert grey.moving_psnr == pytest.approx(20 * math.log10(255 / 110))


def test_lost_sharpness_and_added_noise_do_not_cancel():
    """Half the contrast is 6 dB down. Twice the variance of the invisible floor adds 4.8 dB."""
    rng = np.random.default_rng(0)
    pattern = np.zeros((130, 258))
    pattern[:, :127] = 2 * rng.integers(-40, 40, (130, 127))
    noise = np.zeros_like(pattern)
    noise[:, 130:] = rng.choice([-2, 0, 0, 2], (130, 128))
    truth, image = (cv2.convertScaleAbs(128 + v) for v in (pattern, pattern / 2 + noise))
    measures = Truth(truth, (halved(truth),) * 2).measure(image)
    assert measures.sharpness_db == pytest.approx(-6.02, abs=0.05)
    assert measures.noise_db == pytest.approx(4.77, abs=0.15)
