import numpy as np
import pytest

from evslomo.core import Contrast, Events, Frame, Gap, Size
from evslomo.events.dulling import dulled


def gap_of(signs, contrast):
    """One pixel fires these, and its neighbour as often, to and fro."""
    count, image = len(signs), np.zeros((1, 2), np.uint8)
    p = np.column_stack([signs, (-1) ** np.arange(count)]).ravel()
    events = Events.from_arrays([0, 1] * count, [0] * 2 * count, np.arange(2 * count), p)
    return Gap(Frame(0, image), Frame(1000, image), events, Size(2, 1), contrast=contrast)


def test_three_steps_one_way_make_one_event_and_flicker_makes_none():
    gap = dulled(gap_of([1, 1, -1, 1, 1, 1, -1, -1, -1, -1], Contrast(0.04, 0.05, fit=0.9)))
    assert (gap.events.t.tolist(), gap.events.p.tolist()) == ([8, 18], [1, -1])
    assert gap.contrast[:2] == pytest.approx((0.12, 0.15))


@pytest.mark.parametrize("contrast", [None, Contrast(0.1, 0.1, fit=0.9), Contrast(0.02, 0.02)])
def test_a_usual_or_unknown_sensor_keeps_its_events(contrast):
    gap = dulled(gap_of([1, -1, 1], contrast))
    assert (len(gap.events), gap.contrast) == (6, contrast)
