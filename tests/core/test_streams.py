import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import evslomo
from evslomo.core import (
    Events,
    EventStream,
    InputError,
    InputWarning,
    Recording,
    Size,
    Span,
    gaps,
    limits,
)

IMAGES = [np.full((4, 6), n, np.uint8) for n in range(5)]


def ticks(times):
    times = np.asarray(times, np.int64)
    return Events.from_arrays(times % 6, times % 4, times, times % 2)


@pytest.mark.parametrize("p", [[False, True, True], [0, 1, 1], [-1, 1, 1], [0, 255, 255]])
def test_events_are_sorted_signed_and_keep_unix_microseconds(p):
    t = np.array([3, 1, 2], np.uint64) + 1_589_163_147_368_868
    events = Events.from_arrays([5, 6, 7], [1, 2, 3], t, p)
    assert events.x.tolist() == [6, 7, 5]
    assert events.p.tolist() == [1, 1, -1]
    assert events.t.tolist() == [1_589_163_147_368_869 + n for n in range(3)]


def test_a_fractional_event_is_inside_if_its_nearest_pixel_is():
    x = [-0.6, -0.4, 5.4, 5.6, np.nan]
    events = Events.from_arrays(x, [0] * 5, range(5), [1] * 5)
    assert events.inside(Size(6, 4)).t.tolist() == [1, 2]


@given(
    times=st.lists(st.integers(0, 99), max_size=60),
    starts=st.lists(st.integers(-5, 105), min_size=1, max_size=8),
    length=st.integers(0, 30),
    chunk=st.integers(1, 9),
    seekable=st.booleans(),
    large=st.sampled_from([3, 100]),
)
def test_windows_hold_exactly_their_events_for_any_chunking(
    times, starts, length, chunk, seekable, large
):
    def read(span):
        events = ticks(times).during(span)
        return (events[n : n + chunk] for n in range(0, len(events) + 1, chunk))

    spans = [Span(start, start + length) for start in sorted(starts)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("evslomo.core.events._LARGE_WINDOW_EVENTS", large)
        windows = list(EventStream(Size(6, 4), read, seekable).windows(spans))
    assert [w.t.tolist() for w in windows] == [
        sorted(t for t in times if a <= t < b) for a, b in spans
    ]


def test_a_gap_beyond_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_GAP_EVENTS", 50)
    with pytest.raises(InputError, match="more than 50 events"):
        next(gaps(Recording.from_arrays(IMAGES[:2], [0, 100], ticks(range(100)))))


def test_gaps_carry_neighbours_and_the_events_of_their_exposures():
    recording = Recording.from_arrays(IMAGES, range(10, 60, 10), ticks(range(70)), exposures_us=4)
    first, last = gaps(recording, [0, 3], context=True)
    assert (first.before, first.after.image[0, 0]) == (None, 2)
    assert (last.before.image[0, 0], last.after) == (2, None)
    assert last.events.t.tolist() == list(range(28, 52))
    (alone,) = gaps(recording, [1])
    assert (alone.before, alone.after, alone.span) == (None, None, (20, 30))


def test_a_structured_array_is_read_by_field_name():
    rows = np.array([(7, 2, 3, False)], [("t", "u8"), ("x", "i2"), ("y", "i2"), ("p", "?")])
    (events,) = Recording.from_arrays(IMAGES, range(5), rows).events
    assert [column.tolist() for column in vars(events).values()] == [[2], [3], [7], [-1]]


@pytest.mark.parametrize(
    ("images", "times", "message"),
    [
        (IMAGES, range(4), "5 images and 4 times"),
        (IMAGES, np.arange(5) / 25, "as if in seconds"),
        (IMAGES, [0, 1, 2, 3, np.nan], "NaN"),
        ([image - 2.0 for image in IMAGES], range(5), "from -2 to 2"),
        (IMAGES[0], range(4), r"shape \(6,\)"),
        ("frames/", range(5), "evslomo.open"),
        (["a.png", "b.png"], range(2), "str, not numbers"),
        ([IMAGES[0], IMAGES[1][:2]], range(2), "differ"),
    ],
)
def test_unusable_arrays_are_named(images, times, message):
    with pytest.raises(InputError, match=message):
        Recording.from_arrays(images, times)


PICTURES = np.random.default_rng(0).integers(0, 256, (3, 8, 10, 3), np.uint8)


def pictures(images):
    return np.array([frame.image for frame in Recording.from_arrays(images, range(3)).frames])


def test_floats_tensors_and_channels_first_give_the_same_frames():
    import torch

    tensor = torch.from_numpy(PICTURES).permute(0, 3, 1, 2)
    with_alpha = np.concatenate([PICTURES, PICTURES[..., :1]], axis=3)
    forms = [PICTURES / 255, np.float32(PICTURES), PICTURES.tolist(), with_alpha, iter(PICTURES)]
    for images in [*forms, tensor, (tensor / 255).requires_grad_(), list(tensor.bfloat16())]:
        found = pictures(images)
        assert found.dtype == np.uint8 and np.array_equal(found, PICTURES)
    assert np.array_equal(pictures(tensor[:, :1]), PICTURES[..., 0])
    assert np.all(pictures(np.full((3, 2, 2), 0.001)) == 66)  # Finer than 8 bits.


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_frames_of_fewer_bits_fill_the_range_and_give_their_values_back(bits):
    ramp = np.arange(2**bits, dtype=np.uint16).reshape(32, -1)
    with pytest.warns(InputWarning, match=f"{bits} of 16 bits"):
        frames = Recording.from_arrays([ramp // 16, ramp], [0, 1]).frames
    image = list(frames)[1].image
    assert np.abs(image / 65535 - ramp / ramp.max()).max() < 1e-5
    assert np.array_equal(frames.as_stored(image), ramp)


def test_dark_frames_that_were_scaled_to_16_bits_stay_dark():
    assert np.array_equal(pictures(PICTURES * np.uint16(16)), PICTURES * np.uint16(16))


def test_events_as_a_dict_or_from_dv():
    store = pytest.importorskip("dv_processing").EventStore()
    store.push_back(7, 2, 3, False)
    columns = {"x": [2], "Y": [3], "timestamp": [7], "polarity": [0]}
    for events in (columns, store, store.numpy(), [store]):
        assert [c.tolist() for c in vars(Events.of(events)).values()] == [[2], [3], [7], [-1]]


@pytest.mark.parametrize(
    ("events", "message"),
    [
        (np.zeros((5, 4)), "ndarray with no named columns"),
        (([1], [1], [1], [1]), "tuple with no named columns"),
        ({"x": [1], "y": [1], "t": [1]}, "the columns x, y, t"),
        ({"x": [1, 2], "y": [1, 2], "t": [0.01, 0.02], "p": [1, 0]}, "seconds"),
        ({"x": [1, 2], "y": [1, 2], "t": [1, 2], "p": [1, 2]}, "both 1 and 2"),
    ],
)
def test_unusable_events_are_named(events, message):
    with pytest.raises(InputError, match=message):
        Recording.from_arrays(IMAGES, range(5), events)


def test_arrays_in_place_of_files_get_a_plain_message(tmp_path):
    for option in ("events", "timestamps"):
        with pytest.raises(InputError, match=f"(?s){option}= takes a path.*from_arrays"):
            evslomo.open(tmp_path, **{option: np.arange(5)})


def test_events_that_are_left_out_of_arrays_are_counted():
    columns = {"x": [1, 2, 9, 3], "y": [1] * 4, "t": range(4), "p": [1, 0, 1, -1]}
    with pytest.warns(InputWarning) as caught:
        (events,) = Recording.from_arrays(IMAGES, range(5), columns).events
    assert (events.x.tolist(), events.p.tolist()) == ([1, 3], [1, -1])
    assert "1 events of polarity 0" in str(caught[0].message)
    assert "1 of 3 events lie outside the 6x4 grid" in str(caught[1].message)


def endless(span, chunk=10_000):
    """One event a microsecond."""
    starts = range(span.start_us, span.end_us, chunk)
    return (ticks(np.arange(start, min(start + chunk, span.end_us))) for start in starts)


def test_a_gap_beyond_the_limit_is_refused_before_it_is_held(monkeypatch):
    monkeypatch.setattr(limits, "MAX_GAP_EVENTS", 2_000_000)
    monkeypatch.setattr("evslomo.core.events._LARGE_WINDOW_EVENTS", 50_000)
    tracemalloc.start()
    with pytest.raises(InputError, match="more than 2,000,000 events"):
        next(EventStream(Size(6, 4), endless).windows([Span(0, 10**9)]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 13 * 200_000


def test_a_large_gap_is_held_only_once(monkeypatch):
    monkeypatch.setattr("evslomo.core.events._LARGE_WINDOW_EVENTS", 50_000)
    tracemalloc.start()
    window = next(EventStream(Size(6, 4), endless).windows([Span(0, 10**6)]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(window) == 10**6 and peak < 1.1 * 13 * 10**6


def test_a_trimmed_recording_pickles():
    recording = Recording.from_arrays(IMAGES, range(0, 50, 10), ticks(range(50)))
    copy = pickle.loads(pickle.dumps(recording.between(10, 30).delayed(5)))
    assert [frame.image[0, 0] for frame in copy.frames] == [1, 2, 3]
    assert (len(copy.whole.frames), next(iter(copy.events)).t[0]) == (5, 5)
