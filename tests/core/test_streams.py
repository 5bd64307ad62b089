import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evslomo.core import Events, EventStream, InputError, Recording, Size, Span, gaps, limits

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
)
def test_windows_hold_exactly_their_events_for_any_chunking(times, starts, length, chunk, seekable):
    def read(span):
        events = ticks(times).during(span)
        return (events[n : n + chunk] for n in range(0, len(events) + 1, chunk))

    spans = [Span(start, start + length) for start in sorted(starts)]
    windows = EventStream(Size(6, 4), read, seekable).windows(spans)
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
        (IMAGES, np.arange(5) / 25, "microseconds"),
        ([image / 255 for image in IMAGES], range(5), "uint8 or uint16"),
        ([IMAGES[0], IMAGES[1][:2]], range(2), "differ"),
    ],
)
def test_unusable_arrays_are_named(images, times, message):
    with pytest.raises(InputError, match=message):
        Recording.from_arrays(images, times)
