import numpy as np
import pytest

from evslomo.core import Events, InputError, Recording
from evslomo.scoring.withhold import clips, withhold


def numbered(count):
    """Frame n holds the value n, at n ms; one event follows each frame."""
    n = np.arange(count)
    events = Events.from_arrays(0 * n, 0 * n, 1000 * n + 500, 0 * n + 1)
    return Recording.from_arrays([np.full((8, 8), i, np.uint8) for i in n], 1000 * n, events)


def values(frames):
    return [frame.image[0, 0] for frame in frames]


@pytest.mark.parametrize(
    "first, keys, hidden", [(0, [0, 3, 6], [1, 2, 4, 5]), (2, [2, 5, 8], [3, 4, 6, 7])]
)
def test_key_frames_and_withheld_frames_alternate(first, keys, hidden):
    seen, truths = withhold(numbered(9), skip=2, first=first)
    assert (values(seen.frames), values(truths)) == (keys, hidden)


def test_clips_hold_their_own_truths_events_and_neighbours():
    early, late = clips(numbered(14), skip=2, indices=[0, 2], context=True)
    assert (values(early.truths), values(late.truths)) == ([1, 2], [7, 8])
    assert early.gap.before is None
    assert values([late.gap.before, late.gap.first, late.gap.last, late.gap.after]) == [3, 6, 9, 12]
    assert late.gap.events.during(late.gap.span).t.tolist() == [6500, 7500, 8500]


@pytest.mark.parametrize("skip, words", [(0, "withholds no frames"), (4, "skip 4 needs 6")])
def test_an_impossible_skip_is_explained(skip, words):
    with pytest.raises(InputError, match=words):
        withhold(numbered(5), skip)
