import cv2
import numpy as np

from evslomo.events.sums import counts
from evslomo.events.voxels import voxel_grid
from evslomo.simulation.affine import affine_clip, ratio_events
from evslomo.simulation.clips import Shape


def test_a_pixel_fires_once_when_its_ratio_passes_the_threshold():
    # With c = 0.04 the ratios are 1.25, 1.1, 0.8, 1.125 and 5, then all 1.
    first, second = [0.36, 0.46, 0.46, 0.0, 0.16], [0.46, 0.51, 0.36, 0.005, 0.96]
    events = ratio_events(np.array([[first], [second], [second]]), np.array([0, 10, 20]), 1.2)
    assert (events.x.tolist(), events.p.tolist()) == ([0, 2, 4], [1, -1, 1])
    assert events.t.tolist() == [5, 5, 5]


def test_what_moves_fires_events_that_follow_the_frames():
    noise = np.random.default_rng(0).integers(100, 156, size=(8, 8, 3), dtype=np.uint8)
    photo = cv2.resize(noise, (120, 120), interpolation=cv2.INTER_CUBIC)  # smooth and dull
    grids = set()
    for seed in range(12):
        clip = affine_clip(photo, Shape(48, context=True), np.random.default_rng(seed))
        gap = clip.gap
        times = [f.time_us for f in (gap.before, gap.first, *clip.truths, gap.last, gap.after)]
        assert times == sorted(set(times))
        change = (gap.last.image.astype(float) - gap.first.image) @ [0.2, 0.7, 0.1]
        change = cv2.resize(change, gap.grid, interpolation=cv2.INTER_AREA)
        [sums] = voxel_grid(gap.events, gap.span, 1, gap.grid)
        assert np.corrcoef(change.ravel(), sums.ravel())[0, 1] > 0.3
        fired = counts(gap.events.during(gap.span), gap.grid).any(0)
        assert fired[np.abs(change) > 2 * np.abs(change).mean()].mean() > 0.5
        grids.add(gap.grid.width)
    assert grids == {48, 24, 12}
