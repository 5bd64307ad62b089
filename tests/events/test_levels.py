import numpy as np
import pytest
from imperfect import texture

from evslomo.core import Contrast, Events, Size
from evslomo.events.levels import levels
from evslomo.pipeline.deblur.paths import paths

CONTRAST, GRID = Contrast(on=0.2, off=0.4), Size(4, 2)


def at_one_pixel(times_us, polarities):
    return Events.from_arrays([3] * len(times_us), [1] * len(times_us), times_us, polarities)


def test_a_steady_rise_is_a_line_through_its_events():
    events = at_one_pixel([1000, 2000, 3000], [1, 1, 1])
    found = levels(events, GRID, GRID, CONTRAST, np.array([0, 1000, 1250, 2000, 2900]), 600)
    assert found[:, 1, 3] == pytest.approx([0, 0.2, 0.25, 0.4, 0.58], abs=1e-4)
    assert np.count_nonzero(found[-1]) == 1


def test_a_pixel_rests_between_distant_events():
    events = at_one_pixel([1000, 9000], [1, 0])
    found = levels(events, GRID, GRID, CONTRAST, np.array([2000, 8000, 9000, 20_000]), 500)
    assert found[:, 1, 3] == pytest.approx([0.27, 0.27, -0.2, -0.34], abs=1e-4)


def test_a_smaller_size_holds_the_mean_of_its_pixels():
    y, x = np.indices(GRID.shape).reshape(2, -1)
    events = Events.from_arrays(x, y, x * 0 + 1000, x * 0 + 1)
    found = levels(events, GRID, Size(2, 1), CONTRAST, np.array([1000]), 500)
    assert found == pytest.approx(np.full((1, 1, 2), 0.2), abs=1e-4)


def test_paths_follow_a_parabola_through_unevenly_timed_images():
    image = texture(0, (96, 96)).astype(np.float32)
    # x = 2t + t^2
    others = {-1.0: np.roll(image, -1, axis=1), 2.0: np.roll(image, 8, axis=1)}
    (flow,) = paths(image, others, [1.0])
    assert np.median(flow, axis=(0, 1)) == pytest.approx([3, 0], abs=0.15)
