from dataclasses import replace
from functools import cache

import cv2
import imperfect as make
import numpy as np
import pytest

import evslomo
from evslomo.core import Events, InputError, InputWarning, Recording, Triggers
from evslomo.models import load_model
from evslomo.pipeline import SlowMotion
from evslomo.pipeline.deblur import deblurred
from evslomo.scoring.metrics import psnr

EXPOSURE_US = 20_000
TIMES_US = np.arange(20_000, make.END_US, make.GAP_US)
BLOTCHES = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(64, 200, 3)), (0, 0), 1.6)
WALL = np.clip(115 + 160 * (BLOTCHES + BLOTCHES[..., 1:2]), 10, 245)


def scene(time_us):
    """A coloured wall that passes at about 7 pixels an exposure."""
    shift = 14 * time_us / make.GAP_US + 2 * np.sin(time_us / 30_000)
    return cv2.warpAffine(WALL, np.float32([[1, 0, -shift], [0, 1, 0]]), make.SHAPE[::-1])


@cache
def events(**sensor):
    return make.watch(scene, **sensor)


def image(time_us, exposure_us=0, form=lambda light: np.rint(light).astype(np.uint8)):
    moments = time_us + (np.arange(15) - 7) / 15 * exposure_us
    return form(np.mean([scene(moment) for moment in moments], axis=0))


def record(exposure_us=EXPOSURE_US, seen=None, **options):
    images = [image(time_us, exposure_us) for time_us in TIMES_US]
    return Recording.from_arrays(images, TIMES_US, events() if seen is None else seen, **options)


def gain_db(before, after, part=np.s_[:], **form):
    truths = [image(time_us, **form)[part] for time_us in TIMES_US]
    scores = [
        [psnr(frame.image[part], truth) for frame, truth in zip(each.frames, truths, strict=True)]
        for each in (before, after)
    ]
    return np.min(np.diff(scores, axis=0))


def same_frames(a, b):
    return all(np.array_equal(x.image, y.image) for x, y in zip(a.frames, b.frames, strict=True))


@pytest.mark.parametrize(
    "form",
    [
        lambda light: np.rint(light).astype(np.uint8),
        lambda light: np.rint(light * 257).astype(np.uint16),
        lambda light: np.rint(light @ [0.299, 0.587, 0.114] * 257).astype(np.uint16),
    ],
    ids=["colour", "16-bit colour", "16-bit grey"],
)
def test_every_key_frame_gains(form):
    images = [image(time_us, EXPOSURE_US, form) for time_us in TIMES_US]
    blurred = Recording.from_arrays(images, TIMES_US, events(), exposures_us=EXPOSURE_US)
    sharp = deblurred(blurred)
    assert gain_db(blurred, sharp, form=form) > 4
    assert not sharp.frames.exposures_us.any()


def test_frames_between_the_key_frames_gain_too():
    blurred, times_us = record(), TIMES_US[:-1] + 13_000

    def score(recording):
        made = SlowMotion(recording, times_us, load_model("guided", "cpu"), "none")
        return np.mean([psnr(frame.image, image(frame.time_us)) for frame in made])

    assert score(deblurred(blurred, EXPOSURE_US)) > score(blurred) + 1


@pytest.mark.parametrize("stated_us", [500, EXPOSURE_US, make.GAP_US])
@pytest.mark.parametrize("sensor", [{}, {"lag_us": 1500, "delay_us": 2000, "noise_hz": 5}])
def test_sharp_frames_are_left_as_they_are(stated_us, sensor):
    sharp = record(0, events(**sensor))
    with pytest.warns(InputWarning, match="no blur"):
        assert same_frames(deblurred(sharp, stated_us), sharp)


@pytest.mark.parametrize("stated_us", [None, 20_000, 40_000])
def test_a_real_sharp_recording_is_left_as_it_is(data, stated_us):
    road = evslomo.open(data / "formats/davis346_road.aedat4")
    with pytest.warns(InputWarning, match="no blur"):
        assert deblurred(road, stated_us) is road


def test_an_overstated_exposure_is_corrected():
    blurred = record()
    assert gain_db(blurred, deblurred(blurred, 2 * EXPOSURE_US)) > 3.5


def test_late_events_are_allowed_for():
    blurred = record(seen=events(delay_us=5000))
    assert gain_db(blurred, deblurred(blurred, EXPOSURE_US)) > 3


def test_coarse_events_help():
    binned = replace(events(), x=events().x // 2, y=events().y // 2)
    blurred = record(seen=binned, event_size=(48, 32))
    assert gain_db(blurred, deblurred(blurred, EXPOSURE_US)) > 3


def test_a_partial_view_with_fractional_events_is_sharpened_and_the_rest_is_no_worse():
    left = events()[events().x < 48]
    blurred = record(seen=Events.from_arrays(left.x + 0.1, left.y + 0.1, left.t, left.p))
    mask = np.indices(make.SHAPE)[1] < 48
    blurred = replace(blurred, events=replace(blurred.events, mask=mask))
    sharp = deblurred(blurred, EXPOSURE_US)
    assert gain_db(blurred, sharp, np.s_[:, :44]) > 4
    assert gain_db(blurred, sharp, np.s_[:, 48:]) >= 0


def test_events_that_cover_half_of_the_outer_exposures_do_no_harm():
    blurred = record(seen=events()[(events().t > TIMES_US[0]) & (events().t < TIMES_US[-1])])
    assert gain_db(blurred, deblurred(blurred, EXPOSURE_US)) >= 0


def test_a_frame_is_the_same_however_it_is_read():
    frames = deblurred(record(), EXPOSURE_US).frames
    whole = [frame.image for frame in frames]
    for indices in ([0], [3], [2], [1, 3], []):
        assert np.array_equal(list(frames.read(indices)), [whole[n] for n in indices])


@pytest.mark.parametrize("active_high", [True, False])
def test_the_exposure_comes_from_trigger_pulses_on_any_clock(active_high):
    edges_us = 7_000_000 + np.ravel(TIMES_US[:, None] + [-8000, 8000])
    rising = np.tile([active_high, not active_high], len(TIMES_US))
    blurred = replace(record(16_000), triggers=Triggers(edges_us, rising, np.zeros(8, np.uint8)))
    assert gain_db(blurred, deblurred(blurred)) > 3


def test_what_is_missing_is_named():
    starts_us = np.ravel(TIMES_US[:, None] + [0, 10])
    marks = Triggers(starts_us, np.tile([True, False], 4), np.zeros(8, np.uint8))
    for recording in (record(), replace(record(), triggers=marks)):
        with pytest.raises(InputError, match=r"no exposure time(.|\n)*--exposure"):
            deblurred(recording)
    with pytest.raises(InputError, match="no events"):
        deblurred(replace(record(), events=None), EXPOSURE_US)
    for exposure_us in (0, -5, 50_000):
        with pytest.raises(InputError, match="40000 µs apart"):
            deblurred(record(), exposure_us)


def test_without_any_events_the_frames_stay():
    silent = record(seen=events()[:0])
    with pytest.warns(InputWarning, match="no blur"):
        assert same_frames(deblurred(silent, EXPOSURE_US), silent)
