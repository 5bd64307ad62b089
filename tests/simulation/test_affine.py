import cv2
import numpy as np

from evslomo.core import Size
from evslomo.events.voxels import voxel_grid
from evslomo.simulation.affine import affine_clip, ratio_events


def test_a_pixel_fires_once_when_its_ratio_passes_the_threshold():
    # With c = 0.04 the ratios are 1.25, 1.1, 0.8, 1.125 and 5, then all 1.
    first, second = [0.36, 0.46, 0.46, 0.0, 0.16], [0.46, 0.51, 0.36, 0.005, 0.96]
    events = ratio_events(np.array([[first], [second], [second]]), np.array([0, 10, 20]), 1.2)
    assert (events.x.tolist(), events.p.tolist()) == ([0, 2, 4], [1, -1, 1])
    assert events.t.tolist() == [5, 5, 5]


def test_the_events_of_a_clip_follow_its_frames():
    noise = np.random.default_rng(0).integers(256, size=(12, 12, 3), dtype=np.uint8)
    photo = cv2.resize(noise, (100, 80), interpolation=cv2.INTER_CUBIC)
    grids, changes, sums = set(), [], []
    for seed in range(8):
        clip = affine_clip(photo, Size(48, 32), np.random.default_rng(seed))
        gap = clip.gap
        times = [f.time_us for f in (gap.before, gap.first, *clip.truths, gap.last, gap.after)]
        assert times == sorted(set(times))
        change = (gap.last.image.astype(float) - gap.first.image) @ [0.2, 0.7, 0.1]
        changes += [*cv2.resize(change, gap.grid, interpolation=cv2.INTER_AREA).ravel()]
        sums += [*voxel_grid(gap.events, gap.span, 1, gap.grid).ravel()]
        grids.add(gap.grid)
    assert grids == {(48, 32), (24, 16), (12, 8)}
    assert np.corrcoef(changes, sums)[0, 1] > 0.5
