"""The arithmetic behind tracks: spectra, stretches, registration and the fusing of passes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evslomo.tracking.legs import End, Leg, Pass, fused
from evslomo.tracking.logbook import Logbook
from evslomo.tracking.marks import Mark
from evslomo.tracking.registration import Patch
from evslomo.tracking.spectrum import Spectrum

SECONDS = np.arange(768) / 6400


@given(st.floats(30, 1500), st.floats(0, 7), st.floats(0, 7))
def test_a_sine_on_a_falling_path_is_measured_between_the_bins(hz, phase, bearing):
    swing = (
        2 * np.sin(2 * np.pi * hz * SECONDS + phase)[:, None] * [np.cos(bearing), np.sin(bearing)]
    )
    places = swing + np.column_stack([900 * SECONDS, 4000 * SECONDS**2])
    places[300:340] = np.nan
    found = Spectrum.of(SECONDS, places, 0.2)
    assert found.frequency_hz == pytest.approx(hz, rel=0.002)
    assert found.amplitude == pytest.approx(2, rel=0.01)


def test_the_amplitude_of_a_circle_is_its_radius_and_noise_has_no_frequency():
    phases = 2 * np.pi * 50 * SECONDS
    circle = Spectrum.of(SECONDS, 30 * np.column_stack([np.cos(phases), np.sin(phases)]), 0.2)
    assert circle.amplitude == pytest.approx(30, rel=0.01)
    assert (
        Spectrum.of(SECONDS, np.random.default_rng(0).normal(size=(768, 2)), 0.2).amplitude is None
    )


def test_the_strongest_stretch_of_a_long_recording_gives_the_spectrum():
    keys_us = 40_000 * np.arange(751)
    logbook = Logbook(Mark(0, 0, 400), keys_us, keys_us)
    for index in [*range(399, -1, -1), *range(400, 750)]:
        seconds = 0.04 * (index + np.linspace(0, 1, 129))
        y = np.sin(2 * np.pi * 70 * seconds) * (3 if index < 250 else 1)
        logbook.add_leg(index, Leg(np.column_stack([0 * y, y]), np.full(129, 0.2)))
    spectrum = logbook.track(1, 1).spectrum
    assert (spectrum.first_s, spectrum.last_s) == pytest.approx((0, 10), abs=0.01)
    assert (spectrum.frequency_hz, spectrum.amplitude) == pytest.approx((70, 3), rel=0.005)


@pytest.mark.parametrize("scale", [1, 2.5])
def test_a_patch_is_registered_under_shift_turn_zoom_and_gain(scale):
    def picture(places):
        x, y = places.real / scale, places.imag / scale
        return (120 + 40 * np.sin(0.7 * x + 0.2 * y) + 40 * np.cos(0.6 * y)).astype(np.float32)

    y, x = np.indices((100, 100))
    before = picture(x + 1j * y - (40 + 45j))
    after = 0.8 * picture((x + 1j * y - (52.3 + 47.6j)) / (1.05 * np.exp(0.4j)))
    fit = Patch(before, np.array([40, 45]), scale).fit(after, np.array([53, 47]), 0.3, 1)
    assert fit.place == pytest.approx([52.3, 47.6], abs=0.05)
    assert (fit.angle, fit.zoom) == pytest.approx((0.4, 1.05), abs=0.01)


def test_a_pass_that_went_astray_yields_to_one_that_arrived_and_alone_is_doubted():
    true = np.linspace((0, 0), (40, 0), 129)
    stuck, back = Pass(0, 0 * true, np.full(129, 0.2)), Pass(1, true, np.full(129, 0.3))
    ends = End(true[0], 0), End(true[-1], 0.1)
    np.testing.assert_allclose(fused([stuck, back], ends).places, true)
    alone = fused([stuck], ends)
    given = np.isfinite(alone.errors)
    assert (true[given, 0] <= 2 * alone.errors[given]).all()
    assert not given[32:].any()
