from dataclasses import replace

import imperfect as make
import numpy as np
import pytest

import evslomo
from evslomo.checks.fallback import (
    CUT,
    DISAGREE,
    DROP_OUT,
    FLICKER,
    NO_EVENTS,
    SCRAMBLED,
    check_gap,
)
from evslomo.checks.repairs import Box, Repair, combined
from evslomo.checks.survey import survey
from evslomo.checks.switches import Checks
from evslomo.core import Events, Size, gaps
from evslomo.events.sums import counts

SOUND = [None] * 4


def checked(recording, off=()):
    found = survey(recording, Checks.without(off))
    return [check_gap(gap, found) for gap in gaps(recording)]


def reasons(recording, off=()):
    results = checked(recording, off)
    assert all(r.gap.contrast and bool(len(r.gap.events)) == (not r.fallback) for r in results)
    return [result.fallback for result in results]


def flash(time_us):
    return 3 if 78_000 <= time_us < 84_000 else 1


def hidden_flash(time_us):
    return 3 if 50_000 <= time_us < 60_000 else 1


def passing(t):
    return -10 + (t - 1.2) * 200


@pytest.mark.parametrize(
    "scene",
    [
        pytest.param(make.pan(), id="slow pan"),
        pytest.param(make.pan(120), id="pan of more than the width"),
        pytest.param(make.ball(lambda t: 10 + 18 * t), id="ball"),
        pytest.param(make.ball(lambda t: 10 + 9 * (t // 1) + 9 * min(t % 1 * 3, 1)), id="jerks"),
        pytest.param(make.ball(lambda t: 48 + 4 * np.sin(8 * np.pi * t)), id="hum at 100 Hz"),
        pytest.param(make.lit(make.pan(), flash), id="flash in a key frame"),
        pytest.param(make.lit(make.pan(), hidden_flash), id="flash between key frames"),
    ],
)
def test_sound_recordings_keep_every_event(scene):
    recording = make.record(scene)
    assert reasons(recording) == SOUND
    kept = [len(result.gap.events) for result in checked(recording)]
    assert kept == [len(gap.events) for gap in gaps(recording)]


@pytest.mark.parametrize("noise", [0, 4])
def test_an_object_seen_only_between_key_frames_is_kept(noise):
    scene, rng = make.ball(passing), np.random.default_rng(0)
    noisy = make.record(lambda t: scene(t) + rng.normal(0, noise, make.SHAPE), make.watch(scene))
    assert reasons(noisy) == [NO_EVENTS, None, NO_EVENTS, NO_EVENTS]


def test_a_change_of_exposure_is_no_fault():
    scene = make.ball(lambda t: 10 + 18 * t, radius=4)
    exposed = make.lit(scene, lambda t: 1.7 if t == 80_000 else 1)
    assert reasons(make.record(exposed, make.watch(scene))) == SOUND


@pytest.mark.parametrize("shift", [0, 0.3])
def test_hot_pixels_go_and_nothing_else_does(shift):
    scene, places = make.ball(lambda t: 10 + 18 * t), [(0, 0), (50, 7), (51, 7), (95, 63)]
    clean = make.watch(scene)
    hot = make.with_hot_pixels(clean, places)
    if shift:
        hot = Events.from_arrays(hot.x + shift, hot.y - shift, hot.t, hot.p)
    recording = make.record(scene, hot)
    assert [(x, y) for y, x in np.argwhere(survey(recording).hot)] == places
    results = checked(recording)
    assert np.array_equal(Events.concatenate(r.gap.events for r in results).t, clean.t)
    assert results[0].repairs == (Repair("hot pixels", 4 * 20, Box(0, 0, 96, 64)),)
    assert not any(result.repairs for result in checked(recording, off="hot-pixels"))


def test_a_lone_pixel_of_either_polarity_is_hot():
    scene, t = make.still(), np.arange(0, make.END_US, 2000)
    signs = [np.random.default_rng(0).random(len(t)) < 0.5, t % 4000 == 0]
    hot = [
        Events.from_arrays(t * 0 + x, t * 0 + 9, t, p) for x, p in zip((5, 70), signs, strict=True)
    ]
    results = checked(make.record(scene, Events.concatenate(hot).sorted()))
    assert {result.fallback for result in results} == {NO_EVENTS}
    [total] = combined(repair for result in results for repair in result.repairs)
    assert str(total) == "hot pixels: 160 events at x 5-70, y 9-9"


def test_scattered_pixels_are_hot_at_random_but_not_in_a_regular_rhythm():
    t, rng = np.arange(0, make.END_US, 1000), np.random.default_rng(0)

    def hot(polarities):
        pair = [Events.from_arrays(t * 0 + x, t * 0 + 9, t, polarities()) for x in (20, 26)]
        return survey(make.record(make.still(), Events.concatenate(pair).sorted())).hot

    assert hot(lambda: rng.random(len(t)) < 0.5).sum() == 2
    assert hot(lambda: t % 6000 < 3000) is None


def test_missing_events_are_told_apart():
    scene = make.pan()
    events = make.watch(scene)
    lost = ((events.t > 50_000) & (events.t < 66_000)) | (events.t >= 120_000)
    assert reasons(make.record(scene, events[~lost])) == [None, DROP_OUT, None, NO_EVENTS]
    assert reasons(make.record(scene, events[events.t < 140_000])) == [None] * 3 + [DROP_OUT]
    assert reasons(make.record(scene, events[events.t < 140_000]), off="drop-outs") == SOUND


def test_frames_alone_need_no_events():
    assert reasons(replace(make.record(make.pan()), events=None)) == [NO_EVENTS] * 4


def test_events_of_another_scene_or_of_swapped_polarity_are_not_used():
    events = make.watch(make.pan())
    assert reasons(make.record(make.pan(), make.watch(make.pan(seed=1)))) == [DISAGREE] * 4
    swapped = make.record(make.pan(), replace(events, p=-events.p))
    assert reasons(swapped) == [DISAGREE] * 4
    assert reasons(swapped, off="disagreement") == SOUND


def test_events_that_add_up_but_come_at_random_times_are_not_used():
    events, rng = make.watch(make.pan(), on=0.03, off=0.03), np.random.default_rng(0)
    order = np.lexsort((rng.random(len(events)), events.t // make.GAP_US))  # within each gap
    mixed = replace(events[order], t=events.t)
    assert set(reasons(make.record(make.pan(), mixed))) == {SCRAMBLED}
    assert reasons(make.record(make.pan(), mixed), off="scrambled") == SOUND


@pytest.mark.parametrize("threshold", [0.03, 0.1, 0.3])
@pytest.mark.parametrize("speed_px", [0.2, 0.5, 1, 1.5, 2, 3, 8])
def test_an_even_pan_at_any_speed_is_not_scrambled(speed_px, threshold):
    def scene(time_us):
        return make.pan(8)(time_us * speed_px / 8)

    events = make.watch(scene, on=threshold, off=threshold, mismatch=0.2, noise_hz=3)
    assert SCRAMBLED not in reasons(make.record(scene, events))


def test_only_what_the_event_camera_sees_is_judged():
    events = make.watch(make.pan())
    recording, mask = make.record(make.pan(), events[events.x < 20]), np.zeros(make.SHAPE, bool)
    mask[:, :20] = True
    recording = replace(recording, events=replace(recording.events, mask=mask))
    assert reasons(recording) == SOUND
    assert survey(recording).agreement > 0.8


@pytest.mark.parametrize("hz", [25, 100, 120, 167])
def test_flicker_that_frames_average_away_is_not_used(hz):
    events = make.watch(
        make.lit(make.still(), lambda t: make.mains(t * hz / 100)), on=0.15, off=0.15
    )
    recording = make.record(make.still(), events)
    assert survey(recording).flicker_hz == pytest.approx(hz, rel=0.05)
    assert reasons(recording) == [FLICKER] * 4
    assert reasons(recording, off="flicker") == SOUND


def test_a_lamp_is_masked_and_the_motion_beside_it_kept():
    scene, lamp = make.ball(lambda t: 10 + 18 * t), make.disc(80, 8, 6) > 0
    flickering = make.lit(scene, lambda t: np.where(lamp, make.mains(t), 1))
    recording = make.record(scene, make.watch(flickering))
    for result, whole in zip(checked(recording), gaps(recording), strict=True):
        gap, [repair] = result.gap, result.repairs
        assert (repair.name, repair.events) == (FLICKER, len(whole.events) - len(gap.events))
        assert repair.box == pytest.approx(Box.around(~gap.mask, gap.size), abs=1)
        assert not gap.mask[lamp].any()
        assert gap.events.y.min() > 25
        assert len(gap.events) > 0.95 * np.sum(whole.events.y > 25)


def test_events_that_come_in_bursts_are_no_flicker():
    scene = make.lit(make.pan(), lambda t: 0.4 + t / 200_000)
    events = make.watch(scene)
    assert reasons(make.record(scene, replace(events, t=events.t // 10_000 * 10_000))) == SOUND


@pytest.mark.parametrize("events_from", ["each shot", "the spliced video", "nowhere"])
def test_a_cut_is_found(events_from):
    before, after = make.pan(), make.pan(seed=1)
    scene = make.spliced(before, after, 60_000)
    early, late = make.watch(before), make.watch(after)
    events = {
        "each shot": Events.concatenate([early[early.t < 60_000], late[late.t >= 60_000]]),
        "the spliced video": make.watch(scene),
        "nowhere": early[:0],
    }[events_from]
    assert [reason == CUT for reason in reasons(make.record(scene, events))] == [0, 1, 0, 0]
    assert CUT not in reasons(make.record(scene, events), off="cuts")


def test_a_long_pan_without_events_is_no_cut():
    assert reasons(replace(make.record(make.pan(25)), events=None)) == [NO_EVENTS] * 4


def test_a_colour_mosaic_is_merged():
    scene = make.red_ball_over_green()
    assert not survey(make.record(scene)).mosaic
    recording = make.record(scene, make.watch(make.through_mosaic(scene)))
    assert not survey(recording, Checks(mosaic=False)).mosaic
    for result, whole in zip(checked(recording), gaps(recording), strict=True):
        gap = result.gap
        assert (result.fallback, gap.grid) == (None, Size(48, 32))
        merged = counts(whole.events, whole.grid).reshape(2, 32, 2, 48, 2).sum(axis=(2, 4))
        assert np.array_equal(counts(gap.events, gap.grid), merged)


def test_switches_are_named_as_people_type_them():
    assert Checks.without(["Hot_Pixels, cuts", "drop outs"]) == Checks(
        hot_pixels=False, cuts=False, drop_outs=False
    )
    assert not any(vars(Checks.without("all")).values())
    with pytest.raises(evslomo.InputError, match=r"(?s)'lamps'.*hot-pixels, flicker"):
        Checks.without(["lamps"])


def test_real_flicker_is_found(data):
    recording = evslomo.open(data / "formats/davis346_flicker.aedat4")
    assert survey(recording).flicker_hz == pytest.approx(100, abs=1)
    assert reasons(recording) == [FLICKER] * 2


@pytest.mark.parametrize(
    ("name", "step"),
    [("real/road", 1), ("real/road", 16), ("real/slider", 1), ("simulated/cyclist", 16)],
)
def test_sample_scenes_raise_no_alarm(data, name, step):
    recording = evslomo.open(data / "scenes" / name)
    keys = recording.frames.select(range(0, len(recording.frames), step))
    assert set(reasons(replace(recording, frames=keys))) == {None}
