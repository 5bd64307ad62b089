import json
from dataclasses import replace

import numpy as np
import pytest
from scored_scenes import levels, swinging_ball

import evslomo
from evslomo.report.gallery import Gallery, Picture
from evslomo.report.plots import plot
from evslomo.report.verdict import verdict
from evslomo.scoring.protocols import Protocol
from evslomo.scoring.results import Evaluation, Method, Result, per_frame_type

NOISE = np.random.default_rng(0).integers(256, size=(32, 32), dtype=np.uint8)


def test_a_gallery_keeps_the_worst_and_a_spread_within_its_budget():
    gallery, worst = Gallery(budget_bytes=30_000), {3: 1, 777: 0, 1998: 2}
    for n in range(2000):
        gallery.offer(n, n / 25, worst.get(n, 30 + n / 1000), {"a": Picture(NOISE)})
    shots = gallery.records()
    frames = [shot["frame"] for shot in shots]
    assert 25_000 < sum(len(shot["layers"][0]["picture"]) for shot in shots) <= 30_000
    assert set(worst) < set(frames)
    assert np.diff(frames).max() <= 256


def test_a_gallery_without_room_stays_empty():
    gallery = Gallery(budget_bytes=10)
    for n in range(3):
        gallery.offer(n, n, -n, {"a": Picture(NOISE)})
    assert json.dumps(gallery.records()) == "[]"


def test_a_long_line_is_thinned_but_keeps_its_spike():
    y = np.zeros(100_001)
    y[25_000], y[7] = -10, np.nan
    drawn = plot("", "", np.arange(len(y)), {"a": y})
    points = drawn.lines["a"].split()
    assert len(points) <= 401
    assert f"25.00,{drawn.y_ticks['-10']:.1f}" in points
    assert drawn.x_ticks["20000"] == 20


def test_a_lone_point_or_none_can_be_plotted():
    assert plot("", "", [2], {"a": [5], "b": [np.nan]}).lines == {
        "a": "0.00,50.0 0.00,50.0",
        "b": "",
    }


@pytest.mark.parametrize(
    "psnr, uses_events, words",
    [
        (
            39,
            True,
            "very close to the real ones: 39.0 dB on average, 38.0 dB at worst. The events add 8.0",
        ),
        (33, False, "It scores 2.0 dB better than frames alone (fade, 31.0 dB); where things move"),
        (31.1, True, "about the same as frames alone"),
        (20, True, "It scores 11.0 dB worse than frames alone"),
    ],
)
def test_the_verdict_compares_with_the_better_baseline(psnr, uses_events, words):
    def result(method, psnr):
        rows = np.zeros(2, per_frame_type(()))
        rows["psnr"] = psnr - 1, psnr + 1
        return Result("scene", 1, method, rows, np.ones(2))

    subject = result(Method("mine", uses_events=uses_events), psnr)
    results = [subject, result(Method("flow"), 30), result(Method("fade"), 31)]
    [line] = verdict(Evaluation(Protocol("any"), results))
    assert words in line


def test_each_scene_is_judged_against_its_own_best_baseline():
    def result(scene, name, psnr):
        rows = np.zeros(1, per_frame_type(()))
        rows["psnr"], rows["moving_psnr"] = psnr, np.nan
        return Result(scene, 1, Method(name), rows, np.ones(1))

    scores = {"a": {"mine": 40, "flow": 30, "fade": 20}, "b": {"mine": 28, "flow": 24, "fade": 30}}
    results = [result(scene, *each) for scene in scores for each in scores[scene].items()]
    lines = verdict(Evaluation(Protocol("any"), results))
    assert [(line.split(":")[0], line.split("It scores ")[1]) for line in lines] == [
        ("a", "10.0 dB better than frames alone (flow, 30.0 dB)."),
        ("b", "2.0 dB worse than frames alone (fade, 30.0 dB)."),
        ("Mean of 2 scenes", "7.0 dB better than frames alone (flow, 27.0 dB)."),
    ]


def test_the_verdict_compares_two_models():
    models = ["guided", "edi", "fade"]
    evaluation = evslomo.evaluate(swinging_ball(), skips=[3], models=models)
    ours, other, _ = (result.scores.psnr for result in evaluation.results)
    [line] = verdict(evaluation)
    assert f"It scores {ours - other:.1f} dB better than edi ({other:.1f} dB)" in line


def test_the_report_lists_what_was_not_scored(tmp_path):
    scenes = levels([0, 9, 0], "long"), levels([0, 0], "short")
    evslomo.evaluate(*scenes, skips=[1], models=["fade"], report=tmp_path / "page.html")
    assert "<b>short</b>: short has 2 frames" in (tmp_path / "page.html").read_text("utf-8")


def test_the_verdict_says_when_events_were_missing():
    recording = replace(swinging_ball(), events=levels([0]).events)
    [line] = verdict(evslomo.evaluate(recording, skips=[1], models=["edi", "fade"]))
    assert "events add" not in line
    assert line.endswith("In 4 of 4 gaps the events were missing or could not be used.")
