import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from evslomo.core import Events, Size, Span
from evslomo.events.voxels import voxel_grid

EPOCH_US = 1_589_163_147_000_000


def test_events_are_shared_by_distance_from_the_bin_centres():
    # Four bins over 400 us have their centres at 50, 150, 250 and 350.
    times = EPOCH_US + np.array([-1, 10, 75, 250, 399, 400])
    events = Events.from_arrays([0, 0, 1, 1, 2, 2], [0] * 6, times, [1, 1, 0, 1, 0, 1])
    voxels = voxel_grid(events, Span(EPOCH_US, EPOCH_US + 400), 4, Size(3, 1))
    assert voxels[:, 0].T.tolist() == [[1, 0, 0, 0], [-0.75, -0.25, 1, 0], [0, 0, 0, -1]]


def test_a_fractional_event_is_shared_among_four_pixels():
    events = Events.from_arrays([0.25], [0.5], [5], [0])
    voxels = voxel_grid(events, Span(0, 10), 1, Size(2, 2), off=8)
    assert voxels[0].tolist() == [[3, 1], [3, 1]]


def test_an_empty_span_gives_zeros():
    events = Events.from_arrays([0], [0], [5], [1])
    assert not voxel_grid(events, Span(5, 5), 3, Size(2, 2)).any()


@given(st.integers(0, 1000), st.integers(1, 9))
def test_bins_sum_to_the_weighted_event_count(seed, bins):
    x, y, t, p = np.random.default_rng(seed).integers([5, 4, 1000, 2], size=(200, 4)).T
    expected = np.zeros((4, 5))
    np.add.at(expected, (y, x), np.where(p, 0.2, -0.3))
    voxels = voxel_grid(Events.from_arrays(x, y, t, p), Span(0, 1000), bins, Size(5, 4), 0.2, -0.3)
    np.testing.assert_allclose(voxels.sum(0), expected, atol=1e-5)
