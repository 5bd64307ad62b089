"""Files that other code wrote, kept in samples/ since it cannot be installed beside ours.

`faery` 0.7.1 wrote `EVENTS` with `Array(events, (346, 260)).to_file(name, version, zero_t0=False)`,
and shifted.* with `zero_t0=True`. evslomo 0.1 wrote `released()` with `convert`.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from event_files import rows

import evslomo
from evslomo.core import Events, Recording, Triggers

SAMPLES = Path(__file__).parent / "samples"
N = np.arange(200)
# In runs along a row, which encoders pack into vectors, and across the wrap of EVT3's clock.
EVENTS = Events.from_arrays(N * 3 % 346, N // 5 * 37 % 260, 16_700_000 + N // 5 * 4001, N // 10 % 2)
pytestmark = pytest.mark.filterwarnings("error::evslomo.core.InputWarning")


@pytest.mark.parametrize("name", sorted(path.name for path in (SAMPLES / "faery").iterdir()))
def test_files_written_by_faery(name):
    recording = evslomo.open(SAMPLES / "faery" / name)
    assert rows(recording) == rows(EVENTS)
    assert recording.events.size == (346, 260) or name.endswith(".csv")


def released():
    images = np.uint16(np.arange(3 * 6 * 8 * 3).reshape(3, 6, 8, 3) * 151)
    times_us = np.array([16_700_000, 16_780_000, 16_860_001])
    events = replace(EVENTS, x=EVENTS.x % 15 + np.float32(0.25), y=np.float32(EVENTS.y % 12))
    recording = Recording.from_arrays(
        images, times_us, events, event_size=(16, 12), exposures_us=[500, 600, 700]
    )
    triggers = Triggers(times_us + 3, np.array([True, False, True]), np.uint8([0, 0, 3]))
    masked = replace(recording.events, mask=np.tri(12, 16, dtype=bool))
    return replace(recording, events=masked, triggers=triggers)


@pytest.mark.parametrize("name", ["scene", "recording.h5"])
def test_what_the_first_release_stored_opens_whole(name):
    found, stored = evslomo.open(SAMPLES / "release-0.1" / name), released()
    assert rows(found) == rows(stored)
    assert (found.events.size, found.unread) == ((16, 12), ())
    np.testing.assert_equal(list(map(vars, found.frames)), list(map(vars, stored.frames)))
    np.testing.assert_equal(vars(found.triggers), vars(stored.triggers))
    np.testing.assert_equal(found.events.mask, stored.events.mask)
