import imperfect as make
import numpy as np
import pytest

from evslomo.core import Events, Size, gaps
from evslomo.events.contrast import fit_contrast, lateness, moments
from evslomo.events.sums import counts
from evslomo.imaging.flow import dis_flow, linear_flows, resize_flow


def test_a_fractional_event_is_shared_among_four_pixels():
    on, off = counts(Events.from_arrays([0.25, 1], [0.5, 1], [0, 1], [1, 0]), Size(2, 2))
    assert on.tolist() == [[0.375, 0.125], [0.375, 0.125]]
    assert off.tolist() == [[0, 0], [0, 1]]


def test_unequal_thresholds_are_recovered():
    scene = make.pan(6)
    contrast = fit_contrast(gaps(make.record(scene, make.watch(scene, on=0.05, off=0.08, dark=30))))
    assert contrast[:3] == pytest.approx((0.05, 0.08, 30), rel=0.15)
    assert contrast.fit > 0.9


def test_events_of_another_scene_do_not_fit():
    assert fit_contrast(gaps(make.record(make.pan(), make.watch(make.pan(seed=1))))).fit < 0.05


def test_late_events_are_seen_to_be_late():
    def measured(delay_us):
        events = make.watch(make.pan(6), on=0.03, off=0.03, delay_us=delay_us)
        return lateness(moments(next(gaps(make.record(make.pan(6), events), [2])), [10])[0])

    assert measured(4000) - measured(0) == pytest.approx(4000 / make.GAP_US, abs=0.04)


def test_flows_from_between_two_frames_share_out_their_shift():
    first, last = (make.pan(4)(t).astype(np.float32) for t in (0, make.GAP_US))
    back, on = linear_flows(dis_flow(first, last), dis_flow(last, first), 0.25)
    assert np.median(back, (0, 1)) == pytest.approx([1, 0], abs=0.05)
    assert np.median(on, (0, 1)) == pytest.approx([-3, 0], abs=0.05)


def test_a_resized_flow_counts_the_new_pixels():
    assert resize_flow(np.ones((4, 4, 2), np.float32), Size(8, 12))[5, 5].tolist() == [2, 3]
