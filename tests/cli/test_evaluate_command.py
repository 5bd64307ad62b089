import csv
import hashlib
import json
import re
import subprocess
import sys

import pytest
import torch
from scored_scenes import levels, swinging_ball

from evslomo.io.formats.scene_writer import write_scene
from evslomo.models import build_model
from evslomo.models.catalogue import weights_bytes
from evslomo.scoring.protocols import PROTOCOLS

FADE = ("--model", "fade", "--skip", 1)


@pytest.fixture
def scene(tmp_path):
    write_scene(swinging_ball(), tmp_path / "ball")
    return tmp_path / "ball"


def test_json_records_scores_protocol_and_weights(cli, scene, tmp_path):
    model, weights = build_model("guided"), tmp_path / "mine.safetensors"
    weights.write_bytes(weights_bytes(model, {}))
    done = cli("evaluate", scene, *FADE, "--model", weights, "--json")
    fade, mine = json.loads(done.stdout, parse_constant=pytest.fail)
    assert [fade[key] for key in ("scene", "model", "skip", "frames")] == ["ball", "fade", 1, 4]
    assert fade["psnr"] == pytest.approx(sum(f["psnr"] for f in fade["per_frame"]) / 4)
    assert fade["overall"]["ssim"] == fade["ssim"]
    assert (fade["protocol"]["name"], fade["protocol"]["skips"]) == ("default", [1])
    assert (fade["weights_sha256"], fade["parameters"]) == (None, 0)
    assert mine["model"] == str(weights)
    assert mine["weights_sha256"] == hashlib.sha256(weights.read_bytes()).hexdigest()
    assert mine["parameters"] == len(torch.nn.utils.parameters_to_vector(model.parameters()))


def test_with_no_option_the_default_model_is_compared_with_frames_alone(cli, scene):
    done = cli("evaluate", scene)
    rows = [line.split()[1:3] for line in done.stdout.splitlines()[1:10]]
    assert rows == [[model, skip] for skip in "137" for model in ("guided", "flow", "fade")]
    words = " ".join(done.stdout.split())
    kept = re.findall(r"Keeping 1 frame in (\d), guided rebuilds .*? frames alone \(f", words)
    assert kept == ["2", "4", "8"]


def test_a_bad_scene_is_named_and_the_rest_are_scored(cli, scene, tmp_path):
    write_scene(swinging_ball(), tmp_path / "a broken one")
    (tmp_path / "a broken one/images/000005.png").write_bytes(b"not a picture")
    done = cli("evaluate", tmp_path, *FADE, "--csv", tmp_path / "scores.csv")
    assert done.returncode == 1
    assert "Could not score a broken one: " in done.stderr
    assert "000005.png is not a readable image" in done.stderr
    assert done.stdout.splitlines()[1].split()[:4] == ["ball", "fade", "1", "4"]
    assert len((tmp_path / "scores.csv").read_text().splitlines()) == 2


@pytest.mark.filterwarnings("ignore::evslomo.core.InputWarning")
def test_names_stay_text_in_every_table(cli, tmp_path):
    for name in ("=1+1", "<script>", "[b]50%_$\\x"):
        write_scene(levels([0, 51, 0]), tmp_path / name)
    files = {name: tmp_path / name for name in ("csv", "frame-csv", "latex")}
    done = cli("evaluate", tmp_path, *FADE, *(f"--{name}={path}" for name, path in files.items()))
    assert "[b]50%_$\\x  fade" in done.stdout

    totals, frames = (
        list(csv.DictReader(files[name].read_text().splitlines())) for name in ("csv", "frame-csv")
    )
    assert [row["scene"] for row in totals] == ["<script>", "'=1+1", "[b]50%_$\\x", ""]
    assert [row["scene"] for row in frames] == ["<script>", "'=1+1", "[b]50%_$\\x"]
    assert [float(row["mse"]) for row in totals + frames] == pytest.approx([0.04] * 7)

    rows = [line.split(" & ") for line in files["latex"].read_text().splitlines() if " & " in line]
    assert [row[0] for row in rows[1:]] == [
        r"\textless{}script\textgreater{}",
        "=1+1",
        r"{[}b]50\%\_\$\textbackslash{}x",
        "(overall)",
    ]
    assert rows[1][4] == "13.98"


@pytest.mark.parametrize(
    "words, message",
    [
        (["--skip", 0], "--skip 0 withholds no frames"),
        (["--protocol", "mine"], "Choose from: default, full-size"),
        (["--end", 0.01], "ball has 2 frames; scoring needs 3"),
        (["--events", "x.raw", "other"], "belong to one recording"),
        (["--csv", "same", "--latex", "same"], "Two outputs have the same name"),
        (["--csv", "kept"], "kept already exists"),
        (["--timestamps", "kept", "--csv", "kept", "--overwrite"], "is, or holds, the input"),
    ],
)
def test_bad_options_give_one_message_and_change_nothing(cli, scene, monkeypatch, words, message):
    monkeypatch.chdir(scene.parent)
    (scene.parent / "kept").write_text("mine")
    done = cli("evaluate", scene, "--model", "fade", "--report", "page.html", *words)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr
    assert sorted(path.name for path in scene.parent.iterdir()) == ["ball", "kept"]
    assert (scene.parent / "kept").read_text() == "mine"


def test_help_lists_every_protocol(cli):
    text = "".join(cli("evaluate", "--help").stdout.split())
    assert [name for name in PROTOCOLS if name not in text] == []


def test_the_baselines_agree_with_the_outside_scorer(cli, data):
    scorer, scene = data.parent / "tools/score.py", data / "scenes/real/slider"
    if not scorer.is_file():
        pytest.skip("the sample recordings come without tools/score.py")
    words = [sys.executable, scorer, scene, "--skip", "1", "--run", ""]
    *_, fade, _, flow = subprocess.run(words, capture_output=True, check=True).stdout.split()
    results = json.loads(cli("evaluate", scene, *FADE, "--model", "flow", "--json").stdout)
    assert [r["psnr"] for r in results] == pytest.approx([float(fade), float(flow)], abs=0.05)
