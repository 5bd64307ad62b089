import logging
from dataclasses import replace

import numpy as np
import pytest
from rig_scenes import GAP_US, GRID, film, geometry_of, mounting, shaky, still, with_events

import evslomo
from evslomo.core import Events, EventStream, InputError, Recording, Size, Span
from evslomo.events.sums import counts
from evslomo.imaging.images import blur, luminance
from evslomo.rig import Rig, aligned


def likeness(recording, gap=3):
    """The correlation of one gap's event sum with its change of log brightness."""
    stream, times = recording.events, recording.frames.times_us
    first, last = (luminance(i, stream.size) for i in recording.frames.read([gap, gap + 1]))
    on, off = counts(Events.concatenate(stream.read(Span(*times[gap : gap + 2]))), stream.size)
    seen = np.ones(on.shape, bool) if stream.mask is None else stream.mask
    change = np.log((last + 10) / (first + 10))
    return np.corrcoef(blur(on - off, 1)[seen], blur(change, 1)[seen])[0, 1]


def flickering(behind):
    return lambda x, y, time_us: (
        behind(x, y, time_us) * (1 - 0.4 * (x > 60) * np.sin(time_us * np.pi / 23_000) ** 2)
    )


def cut(before, after, at_us):
    return lambda x, y, time_us: (before if np.mean(time_us) < at_us else after)(x, y, time_us)


def spliced(keys):
    """Events from neither side of a cut show the cut itself."""
    at_us = (keys // 2) * GAP_US - 10_000
    take = film(cut(shaky(0), shaky(1), at_us), keys=keys)
    return with_events(take, lambda e: e[abs(e.t - at_us) > 6000])


HARMLESS = {
    "aligned": lambda: film(shaky()),
    "two frames": lambda: film(shaky(), keys=2, spare=0),
    "no events": lambda: with_events(film(shaky()), lambda e: e[:0]),
    "still": lambda: film(still()),
    "still with hot pixels": lambda: film(still(), hot=0.01),
    "hot pixels": lambda: film(shaky(), hot=0.01, hot_hz=3000),
    "only hot pixels": lambda: film(shaky(), on=9, off=9, hot=0.003),
    "flicker in the events": lambda: replace(
        film(still()), events=film(flickering(still())).events
    ),
    "flicker in both": lambda: film(flickering(still())),
    "flicker and motion": lambda: replace(film(shaky()), events=film(flickering(shaky())).events),
    "cut": lambda: spliced(9),
    "nothing but a cut": lambda: spliced(2),
    "drop-out": lambda: with_events(film(shaky()), lambda e: e[(e.t < 50_000) | (e.t > 215_000)]),
    "early end": lambda: with_events(film(shaky()), lambda e: e[e.t < 45_000]),
    "end in the first gap": lambda: with_events(film(shaky(), spare=0), lambda e: e[e.t < 15_000]),
    "half a gap of two frames": lambda: with_events(
        film(shaky(), keys=2, spare=0), lambda e: e[e.t < 20_000]
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", HARMLESS)
def test_what_needs_no_alignment_is_untouched(name):
    take = HARMLESS[name]()
    assert aligned(take).events is take.events


@pytest.mark.parametrize("size", [Size(1, 1), Size(7, 3), Size(33, 17)])
def test_tiny_pictures_of_noise_are_untouched(size):
    rng = np.random.default_rng(0)
    images = rng.integers(256, size=(4, *size.shape), dtype=np.uint8)
    events = Events.from_arrays(*(rng.integers(n, size=300) for n in (*size, 3000, 2)))
    take = Recording.from_arrays(images, np.arange(4) * 1000, events)
    assert aligned(take).events is take.events


@pytest.mark.parametrize(
    ("name", "most_us"),
    [("davis346_flicker.aedat4", 0), ("davis346_road.aedat4", 5000), ("slider_depth", 5000)],
)
def test_real_recordings_lose_at_most_the_latency_of_their_pixels(data, name, most_us):
    whole = evslomo.open(data / "formats" / name)
    before = Events.concatenate(whole.events)
    for step in {1, 2, min(16, len(whole.frames) - 1)}:
        take = replace(whole, frames=whole.frames.select(range(0, len(whole.frames), step)))
        after = Events.concatenate(aligned(take).events)
        assert np.array_equal(before.x, after.x) and np.array_equal(before.p, after.p)
        assert 0 <= before.t[0] - after.t[0] <= most_us


def test_a_misaligned_recording_is_aligned_once_and_says_so(caplog):
    take = film(shaky(), mounting(3, mirrored=True, zoom=0.8), keys=5, late_us=23_000, spare=0)
    with caplog.at_level(logging.INFO, "evslomo"):
        result = aligned(take)
        assert aligned(result) is result
    assert likeness(take) < 0.2 < 0.9 < likeness(result)
    assert result.frames is take.frames
    assert result.events.size == (120, 90)
    assert result.events.mask.mean() == pytest.approx(0.64, abs=0.03)
    assert len(caplog.messages) == 1
    assert "mirrored, turned +3.0" in caplog.text or "mirrored, turned +2.9" in caplog.text
    assert aligned(take, "none").events is take.events


@pytest.mark.parametrize("late_us", [-20_000, 10**12])
def test_a_wrong_clock_alone_leaves_the_pixels_as_they_are(late_us):
    take = film(shaky(), late_us=late_us)
    before, after = (Events.concatenate(r.events) for r in (take, aligned(take)))
    assert np.array_equal(before.x, after.x)
    assert np.abs(before.t - after.t - late_us).max() < 500


def test_a_mirror_alone_leaves_the_times_as_they_are():
    take = film(shaky(), mounting(mirrored=True, zoom=0.9), keys=5)
    before, after = (Events.concatenate(r.events) for r in (take, aligned(take)))
    assert np.array_equal(before.t, after.t)
    assert np.corrcoef(before.x, after.x)[0, 1] < -0.999


def test_a_mirror_and_the_polarity_are_found_together():
    take = film(shaky(), mounting(mirrored=True, zoom=0.9), keys=5, late_us=70_000)
    assert likeness(aligned(with_events(take, lambda e: replace(e, p=-e.p)))) > 0.9


def test_a_shift_of_two_pixels_is_noticed():
    take = film(shaky(), mounting(shift=(2, -1.5)))
    assert likeness(take) < 0.9 < 0.95 < likeness(aligned(take))


def test_brief_action_between_the_sampled_gaps_is_found():
    moving = shaky()
    take = film(
        lambda x, y, t: moving(x, y, np.clip(t, 7 * GAP_US, 13 * GAP_US)), mounting(180), 41
    )
    assert likeness(aligned(take), gap=9) > 0.9


def test_events_of_another_recording_are_refused():
    take = replace(film(shaky(0)), events=film(shaky(1)).events)
    with pytest.raises(InputError, match=r"(?s)take contradict its frames.*--rig none"):
        aligned(take)


@pytest.mark.parametrize("scene", [still(), shaky(1)])
def test_clocks_that_do_not_overlap_and_cannot_be_matched_show_both_ranges(scene):
    events = Events.concatenate(film(shaky(0), spare=0).events)
    events = replace(events, t=np.linspace(500e6, 500.25e6, len(events)).astype(np.int64))
    take = replace(film(scene), events=EventStream.from_events(events, GRID))
    with pytest.raises(InputError, match=r"0.000000 to 0.266664 s .* 500.000000 to 500.250000 s"):
        aligned(take)


def test_a_known_rig_serves_a_still_scene_on_the_same_clock():
    result = aligned(film(still()), Rig(geometry_of(mounting(zoom=0.5))))
    assert result.events.mask.mean() == pytest.approx(0.25, abs=0.02)
