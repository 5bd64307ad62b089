from dataclasses import replace

import cv2
import numpy as np
import pytest
from imperfect import GAP_US, ball, picture, record

import evslomo
from evslomo.core import Events, Frame, Size, Span
from evslomo.io.images import read_image
from evslomo.report import pictures
from evslomo.report.panels import panels, side_by_side

RED, WHITE, BLUE = [215, 35, 35], [255] * 3, [30, 90, 225]
GRID = Size(3, 1)
EVENTS = Events.from_arrays(x=[0, 0, 2, 0], y=[0] * 4, t_us=[10, 20, 150, 160], p=[1, 1, 0, 0])


def test_an_event_frame_shows_the_commoner_polarity():
    assert pictures.event_frame(EVENTS, GRID).tolist() == [[RED, WHITE, BLUE]]


def test_counts_brighten_with_either_polarity():
    three, none, one = pictures.count_picture(EVENTS, GRID, full=3)[0].tolist()
    assert (three, none) == ([252, 255, 164], [0, 0, 4])  # The ends of the inferno scale.
    assert sum(none) < sum(one) < sum(three)


def test_a_time_surface_fades_from_each_pixels_last_event():
    surface = pictures.time_surface(EVENTS, GRID, time_us=150, decay_us=130 / np.log(2))
    assert surface[0] == pytest.approx(np.array([[235, 145, 145], WHITE, BLUE]), abs=1)
    assert (pictures.time_surface(EVENTS, GRID, time_us=0, decay_us=1) == 255).all()


def test_voxel_bins_run_from_left_to_right():
    bins = pictures.voxel_picture(EVENTS, GRID, Span(0, 200), bins=2)
    assert bins.tolist() == [[RED, WHITE, WHITE, BLUE, WHITE, BLUE]]


def test_flow_is_red_to_the_right_and_cyan_to_the_left():
    picture = pictures.flow_picture(np.float32([[[0, 0], [2, 0], [-6, 0]]]), half_px=2)
    assert picture[0] == pytest.approx(np.array([WHITE, [255, 128, 128], [64, 255, 255]]), abs=1)


def test_side_by_side_keeps_the_pictures_whole():
    colour = np.random.default_rng(0).integers(256, size=(40, 60, 3), dtype=np.uint8)
    sheet = side_by_side({"one": colour, "two": np.full((20, 30), 0x8000, np.uint16)}, "caption")
    assert sheet.shape == (80, 120, 3)
    assert (sheet[20:60, :60] == colour).all() and (sheet[20:60, 60:] == 128).all()
    assert min(np.ptp(sheet[:20, :60]), np.ptp(sheet[:20, 60:]), np.ptp(sheet[60:])) > 100


def tiles(sheet):
    return [sheet[y : y + 64, x : x + 96] for y in (20, 104) for x in (0, 96, 192)]


def test_panels_show_each_part_at_its_time():
    scene = ball(lambda t: 20 + 8 * t)
    times_us = [0, 100_000, 4 * GAP_US]
    sheets = list(panels(record(scene), (Frame(t, picture(scene, t)) for t in times_us)))
    assert [sheet.time_us for sheet in sheets] == times_us
    start, middle, end = (tiles(sheet.image) for sheet in sheets)
    shown, events, result, foreground, _, flow = middle
    assert (shown[..., 0] == picture(scene, 2 * GAP_US)).all()
    assert (result[..., 0] == picture(scene, 100_000)).all()
    assert (events[40, 47].tolist(), events[40, 31].tolist()) == (RED, BLUE)
    assert (foreground[40, 42, 0], foreground[40, 80, 0]) == (255, 0)
    hue, saturation, _ = cv2.cvtColor(flow, cv2.COLOR_RGB2HSV)[40, 40].tolist()
    assert min(hue, 180 - hue) < 10 and saturation > 180
    assert not start[3].any()
    assert (end[0] == end[2]).all()


def test_panels_show_where_a_frame_fails_to_explain_its_events(tmp_path):
    slow = evslomo.interpolate(record(ball(lambda t: 14 + 40 * t)), times=[20_000], model="fade")
    slow.save(tmp_path / "out", panels=True)
    unexplained = read_image(tmp_path / "out/000000.png")[104:168, 288:]
    assert unexplained[40, 34].max() > 100 and unexplained[:25].max() < 10


def test_panels_say_why_a_gap_fell_back(monkeypatch):
    texts = []
    monkeypatch.setattr(cv2, "putText", lambda _, text, *rest: texts.append(text))
    recording = replace(record(ball(lambda t: 20 + t)), events=None)
    next(panels(recording, evslomo.interpolate(recording, times=[20_000], model="fade")))
    assert texts[-2:] == [
        "Left unexplained: not judged",
        "0.020000 s, from frames alone: no events",
    ]


def test_panels_need_no_events():
    recording = replace(record(ball(lambda t: 20 + t)), events=None)
    assert [(tiles(s.image)[1] == 255).all() for s in panels(recording, recording.frames)] == [
        1
    ] * 5
