import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rig_scenes import FRAME, GRID, geometry_of, mounting

from evslomo.core import Events, EventStream, Size, Span
from evslomo.rig import Alignment, Clock, Geometry
from evslomo.rig.geometry import Lens

TIMES = np.array([0, 1_000_000])


def mapped(stream, geometry, clock):
    return Alignment(geometry, clock).apply(stream)


def in_chunks(events, size, length):
    def read(span):
        part = events.during(span)
        return (part[n : n + length] for n in range(0, len(part), length))

    return EventStream(size, read)


@pytest.mark.parametrize("kind", [int, float])
def test_an_event_lands_where_and_when_it_should(kind):
    """The left half of a 40x20 frame, mirrored, at half the resolution; 100 ppm fast."""
    matrix = np.array([[-2, 0, 18.5], [0, 2, 0.5], [0, 0, 1]])
    geometry = Geometry(Size(10, 10), Size(40, 20), matrix)
    events = Events.from_arrays(np.array([2], kind), np.array([7], kind), [507_050], [1])
    clock = Clock.linear(TIMES, 5000, 100, readout_us=(0, 8000))
    stream = mapped(EventStream.from_events(events, Size(10, 10)), geometry, clock)
    result = Events.concatenate(stream)
    assert stream.size == (20, 10)
    assert (result.x[0], result.y[0], result.t[0]) == (7, 7, 500_000)
    assert np.array_equal(stream.mask, np.tile(np.arange(20) < 10, (10, 1)))


@given(
    degrees=st.floats(-180, 180),
    zoom=st.floats(0.5, 2),
    readout_us=st.floats(-30_000, 30_000),
    length=st.integers(50, 3000),
    start_us=st.integers(0, 90_000),
)
def test_chunks_are_sorted_inside_and_the_same_from_any_start(
    degrees, zoom, readout_us, length, start_us
):
    rng = np.random.default_rng(0)
    events = Events.from_arrays(*(rng.integers(n, size=2000) for n in (*GRID, 100_000, 2)))
    clock = Clock.linear(TIMES, -3000, 400, (readout_us / 3, readout_us))
    stream = mapped(
        in_chunks(events, GRID, length), geometry_of(mounting(degrees, zoom=zoom)), clock
    )
    whole, span = Events.concatenate(stream), Span(start_us, start_us + 20_000)
    assert np.all(np.diff(whole.t) >= 0)
    assert len(whole.inside(stream.size)) == len(whole) > 300
    part = Events.concatenate(stream.read(span))
    assert all(np.array_equal(getattr(part, n), getattr(whole.during(span), n)) for n in "xytp")


@given(st.lists(st.floats(-0.05, 0.05), min_size=8, max_size=8))
def test_a_lens_distorts_as_opencv_does_and_undistorts_again(terms):
    matrix, terms = np.array([[100.0, 0, 60], [0, 110, 45], [0, 0, 1]]), np.array(terms)
    rays = np.random.default_rng(0).uniform(-0.5, 0.5, (20, 1, 2))
    ideal, lens = rays * [100, 110] + [60, 45], Lens(matrix, terms)
    rays = np.dstack([rays, np.ones((20, 1))])
    truth = cv2.projectPoints(rays, np.zeros(3), np.zeros(3), matrix, terms)[0]
    assert lens.distort(ideal) == pytest.approx(truth)
    assert lens.undistort(truth) == pytest.approx(ideal, abs=0.02)


def test_points_far_outside_a_barrel_lens_do_not_fold_into_the_picture():
    lens = Lens(np.array([[100.0, 0, 60], [0, 100, 45], [0, 0, 1]]), np.array([-0.3, 0, 0, 0]))
    assert lens.distort(np.array([[[240.0, 45]]]))[0, 0, 0] > FRAME.width
