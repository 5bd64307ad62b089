"""The library's slow motion: its shape, and the ways to get at its frames."""

import base64
import io
import re
from dataclasses import replace

import av
import cv2
import imperfect as make
import numpy as np
import pytest
import torch

import evslomo
from evslomo.core import DamagedInput, InputError, InputWarning, Recording


@pytest.fixture(scope="module")
def rolling():
    return make.record(make.ball(lambda t: 14 + 16 * t, make.pan(2)))


def faded(recording, **options):
    return evslomo.interpolate(recording, model="fade", **{"factor": 2} | options)


def test_frames_can_be_indexed_sliced_and_stacked(rolling):
    slow = faded(rolling)
    images = np.array([frame.image for frame in slow])
    assert np.array_equal(np.asarray(slow), images)
    assert np.array_equal(np.asarray(slow[1:6:2], np.float32), images[1:6:2])
    assert (slow[-2].time_us, slow[-2].is_key, len(list(slow[9:]))) == (140_000, False, 0)
    assert np.array_equal(slow[np.int64(3)].image, images[3])
    with pytest.raises(IndexError):
        slow[9]


def test_a_notebook_gets_a_video_that_browsers_play(rolling):
    html = faded(rolling, crop=(0, 0, 33, 17))._repr_html_()
    with av.open(io.BytesIO(base64.b64decode(re.search('base64,(.*?)"', html)[1]))) as video:
        frames = list(video.decode())
        assert (video.streams[0].codec.name, frames[0].format.name) == ("h264", "yuv420p")
    assert len(frames) == 9


def test_a_crop_is_that_region_of_the_full_run(rolling):
    full = evslomo.interpolate(rolling, times=[60_000])[0].image
    part = evslomo.interpolate(rolling, times=[60_000], crop="20, 24, 48, 32")[0].image
    assert cv2.PSNR(part, full[24:56, 20:68]) > 45


@pytest.mark.parametrize("white", [np.uint8(255), np.uint16(65535)])
def test_scale_comes_after_the_crop_and_gain_stops_at_white(white):
    image = np.full((8, 12), white // 5)
    image[:, 6:] = white // 2
    recording = Recording.from_arrays([image, image], [0, 1000])
    shaped = faded(recording, crop=(2, 0, 8, 2), scale=3, gain=2.5)[1].image
    assert shaped.shape == (6, 24)
    assert (shaped[0, 0], shaped[0, -1]) == (pytest.approx(white / 2, abs=1), white)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"crop": "90,0,7,7"}, "not a part of the 96x64 frames"),
        ({"crop": (0, 0, 0, 5)}, "not a part"),
        ({"crop": "1,2,3"}, "X,Y,WIDTH,HEIGHT"),
        ({"scale": 1e4}, "limits"),
        ({"gain": -1}, "positive"),
        ({"events": "other.raw"}, "open already"),
    ],
)
def test_impossible_options_are_refused(rolling, options, message):
    with pytest.raises(InputError, match=message):
        faded(rolling, **options)


def test_what_is_no_recording_gets_a_plain_message():
    with pytest.raises(InputError, match="from_arrays"):
        evslomo.interpolate(np.zeros((2, 8, 8)))


def test_a_window_can_leave_out_a_damaged_frame(rolling):
    def read(indices):
        if 0 in indices:
            raise DamagedInput("The first frame is damaged.")
        return rolling.frames.read(indices)

    damaged = replace(rolling, frames=replace(rolling.frames, read=read))
    with pytest.warns(InputWarning, match="from --start to --end alone"):
        slow = faded(damaged, start=0.06, end=0.1)
    assert np.array_equal(slow, np.asarray(faded(rolling))[3:6])
    assert "from 0.060000 s" in str(slow.summary)


def test_options_apply_to_a_model_object_without_changing_it(rolling):
    model = evslomo.load_model("fade")
    assert evslomo.interpolate(rolling, model=model, quality="best").model.quality == "best"
    assert model.quality == "standard" and isinstance(model, evslomo.Model)
    with pytest.raises(InputError, match="not available"):
        evslomo.interpolate(rolling, model=model, device="cuda:99")


def test_a_call_leaves_random_state_and_threads_as_they_were(rolling):
    before = cv2.getNumThreads()
    cv2.setNumThreads(5)
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    first, second = iter(evslomo.interpolate(rolling, factor=1)), iter(faded(rolling))
    next(first), next(second), list(first), list(second)
    after = cv2.getNumThreads()
    cv2.setNumThreads(before)
    assert (after, torch.get_num_threads()) == (5, threads)
    assert torch.equal(torch.get_rng_state(), state)
