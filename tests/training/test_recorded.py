from dataclasses import replace

import imperfect as make
import numpy as np
import pytest

from evslomo.core import EventStream, Size
from evslomo.simulation.clips import Shape
from evslomo.training.recorded import recorded_clip


@pytest.mark.parametrize("side", [32, 112], ids=["cut", "padded"])
def test_frames_events_and_mask_share_one_window(side):
    """Events on a grid of half the size see the left half of a pan; the right half is black."""
    left = np.indices(make.SHAPE)[1] < 48
    recording = make.record(lambda t: make.pan()(t) * left)
    [events] = recording.events
    coarse = EventStream.from_events(
        replace(events, x=events.x // 2, y=events.y // 2), Size(48, 32)
    )
    recording = replace(recording, events=replace(coarse, mask=left[::2, ::2]))
    for seed in range(4):
        rng = np.random.default_rng(seed)
        gap = recorded_clip(recording, range(make.KEYS), 1, Shape(side), rng).gap
        assert (gap.size, gap.grid) == ((side, side), (side // 2, side // 2))
        assert np.array_equal(gap.mask, gap.first.image[1::2, 1::2, 0] > 0)
        assert np.all(gap.events.x < gap.mask[0].sum())
