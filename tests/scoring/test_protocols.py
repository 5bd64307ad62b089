"""The papers' protocols, on miniature datasets with the real ones' defects."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scored_scenes import STEP_US, levels, swinging_ball

import evslomo
from evslomo.core import Events, InputError, InputWarning, Size, Span
from evslomo.io import formats
from evslomo.io.images import write_images
from evslomo.models.baselines import Fade
from evslomo.scoring.contenders import load_contenders
from evslomo.scoring.protocols import PROTOCOLS
from evslomo.scoring.scenes import find_scenes
from evslomo.training import data
from evslomo.training.loop import Trainer

pytestmark = pytest.mark.filterwarnings("ignore::evslomo.core.InputWarning")


def write_bs_ergb(folder):
    """Coordinates times 32, one of them wrapped, and an empty file of events."""
    recording = swinging_ball(10)
    write_images(recording.frames, folder / "images")
    (folder / "events").mkdir()
    spans = [Span(n * STEP_US, (n + 1) * STEP_US * (n != 8)) for n in range(9)]
    for n, span in enumerate(spans):
        events = next(iter(recording.events)).during(span)
        x, y = events.x * np.uint16(32), events.y * np.uint16(32)
        x[:1] = 65530
        np.savez(
            folder / f"events/{n:06d}.npz", x=x, y=y, timestamp=events.t, polarity=events.p > 0
        )


@pytest.fixture(scope="module")
def bs_ergb(tmp_path_factory):
    root = tmp_path_factory.mktemp("bs_ergb")
    for scene in ("1_TEST/ball_05", "1_TEST/basket_09", "1_TEST/horse_11", "3_TRAINING/eggs_01"):
        write_bs_ergb(root / scene)
    (root / "1_TEST/basket_09/events/000003.npz").write_bytes(b"PK")
    listed = root / "1_TEST/horse_11/images/timestamp.txt"
    listed.write_text("-20000\n-10000\n" + listed.read_text())
    return root


class Watching(Fade):
    context = True

    def __init__(self):
        super().__init__()
        self.windows, self.sizes = set(), set()

    def prepare(self, gap):
        keys = (gap.before, gap.first, gap.last, gap.after)
        self.windows.add(tuple(key.time_us // STEP_US for key in keys))
        self.sizes.add(gap.size)
        return gap


@pytest.mark.parametrize(
    "protocol, size", [("ea-vfi-256", Size(256, 256)), ("ea-vfi-full", Size(96, 64))]
)
def test_the_thesis_slides_four_key_frames_over_the_test_scenes(bs_ergb, protocol, size):
    model = Watching()
    evaluation = evslomo.evaluate(bs_ergb, protocol=protocol, models=[model, "edi"], rig="none")
    assert (evaluation.scenes, evaluation.failures) == (["1_TEST/ball_05", "1_TEST/horse_11"], {})
    assert model.windows == {(n, n + 2, n + 4, n + 6) for n in range(4)}
    assert model.sizes == {size}
    _, clean, _, horse = evaluation.results
    assert clean.per_frame["frame"].tolist() == [3, 4, 5, 6]
    assert horse.per_frame["psnr"] == pytest.approx(clean.per_frame["psnr"])


def test_the_full_size_protocol_scores_a_scene_with_a_bad_file(bs_ergb):
    with pytest.warns(InputWarning, match="000003.npz is unreadable"):
        evaluation = evslomo.evaluate(bs_ergb, protocol="full-size", models=["edi"], rig="none")
    assert [(row.skip, row.scores.frames) for row in evaluation.overall()] == [(1, 12), (3, 18)]


def test_the_papers_protocols_score_the_model_alone():
    ball = swinging_ball()
    backwards = ball.events.map(lambda events: replace(events, x=95 - events.x, y=63 - events.y))
    ours, theirs = (
        evslomo.evaluate(replace(ball, events=backwards), skips=[1], models=["edi"], **options)
        for options in ({"rig": "none"}, {"protocol": "full-size"})
    )
    assert ours.results[0].fallback_gaps > theirs.results[0].fallback_gaps == 0


def test_one_command_trains_validates_and_tests_each_on_its_own_split(cli, tmp_path, monkeypatch):
    for scene in ("1_TEST/ball", "2_VALIDATION/horse", "3_TRAINING/eggs", "3_TRAINING/test"):
        write_bs_ergb(tmp_path / "data" / scene)
    read, drawn, fit, draw = [], set(), Trainer.fit, data.recorded_clip
    opened = formats.read
    monkeypatch.setattr(
        formats, "read", lambda path, *rest: read.append(path) or opened(path, *rest)
    )
    monkeypatch.setattr(Trainer, "fit", lambda *args: (fit(*args), read.append("trained")))

    def watched(recording, part, *rest):
        drawn.add((recording.name, len(part)))
        return draw(recording, part, *rest)

    monkeypatch.setattr(data, "recorded_clip", watched)
    small = "epochs=0.75 resize=[32,32] side=32 crop=32 workers=0 validation=2 checks=2"
    settings = [*small.split(), "config={bins=4, width=4, head_width=4}"]
    run, options = tmp_path / "run", [f"--set={setting}" for setting in settings]
    done = cli(
        "benchmark",
        "ea-vfi-paper",
        tmp_path / "data",
        "-o",
        run,
        "--protocol=ea-vfi-full",
        *options,
    )
    assert done.returncode == 0, done.stderr
    steps = [step if step == "trained" else step.relative_to(tmp_path).parts[2] for step in read]
    assert list(dict.fromkeys(steps)) == ["eggs", "test", "horse", "trained", "ball"]
    assert drawn == {("eggs", 10), ("test", 10), ("horse", 10)}
    weights = evslomo.load_model(run / "weights.safetensors")
    assert (weights.provenance["data"], weights.provenance["steps"]) == ("2 recordings", "2")
    records = json.loads((run / "test.json").read_text())
    assert [(r["scene"], r["frames"]) for r in records] == [("1_TEST/ball", 4)] * 3
    assert records[0]["weights_sha256"] == weights.digest
    assert f"{records[0]['psnr']:.2f}" in (run / "test.tex").read_text()


def test_test_scenes_are_never_trained_on(tmp_path):
    write_bs_ergb(tmp_path / "far/test/ball")
    with pytest.raises(InputError, match="only test or validation data"):
        evslomo.train("vfit", tmp_path / "run", tmp_path)
    with pytest.raises(InputError, match="is test data"):
        evslomo.benchmark("vfit", tmp_path, tmp_path / "run", data=tmp_path / "far/test")
    with pytest.raises(InputError, match="not divided"):
        evslomo.benchmark("vfit", tmp_path / "far/test", tmp_path / "run")


def write_event_camera_dataset(folder, seconds):
    frames = levels(np.arange(2 * seconds + 1) % 2, step_us=500_000).frames
    write_images(frames, folder / "images")
    (folder / "images/timestamp.txt").unlink()
    lines = (f"{t / 1e6:.9f} images/{n:06d}.png\n" for n, t in enumerate(frames.times_us))
    (folder / "images.txt").write_text("".join(lines))
    (folder / "events.txt").write_text("".join(f"{n / 4:.9f} 3 15 1\n" for n in range(4 * seconds)))


def test_efi_net_scores_its_cuts_of_its_seven_sequences(tmp_path):
    lengths = {
        "boxes_6dof": 22,
        "office_zigzag": 14,
        "slider_depth": 3,
        "urban": 3,
        "calibration": 2,
    }
    for name, seconds in lengths.items():
        write_event_camera_dataset(tmp_path / name, seconds)
    with pytest.warns(InputWarning, match="dynamic_6dof, poster_6dof, shapes_6dof, not found"):
        evaluation = evslomo.evaluate(tmp_path, protocol="efi-net", models=["fade"], rig="none")
    ends = {r.scene: (r.per_frame["time_us"][[0, -1]] / 1e6).tolist() for r in evaluation.results}
    assert ends == {
        "boxes_6dof": [5.5, 19.5],
        "office_zigzag": [5.5, 11.5],
        "slider_depth": [1.5, 1.5],
    }
    assert "0 frames from 5 to 20 s" in evaluation.failures["calibration"]
    with pytest.raises(InputError, match="scores none of: urban"):
        evslomo.evaluate(tmp_path / "urban", protocol="efi-net")

    thinned = evslomo.evaluate(
        tmp_path / "slider_depth", protocol="efi-net-subsampled", models=["edi", "fade"], rig="none"
    )
    shares = [f"edi, {share}% of events" for share in (50, 25, 10)]
    assert [result.method.name for result in thinned.results] == ["edi", *shares, "fade"]


def test_subsampling_keeps_its_share_however_the_stream_is_cut():
    recording = swinging_ball()
    [contender] = load_contenders(["edi"], [0.25])
    stream = contender.feed.of(recording).events
    whole = Events.concatenate(stream)
    parts = Events.concatenate(stream.windows([Span(0, 33_333), Span(33_333, 10**6)]))
    assert len(whole) / len(next(iter(recording.events))) == pytest.approx(0.25, abs=0.02)
    assert (parts.t.tolist(), parts.x.tolist()) == (whole.t.tolist(), whole.x.tolist())


def test_roots_are_searched_for_scenes_and_camera_files(tmp_path):
    files = "a/far/test/x/images_corrected/0.png a/hqf.h5 a/notes.txt a/.old/y.bag b/hqf.h5"
    for name in files.split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a/loop").symlink_to(tmp_path / "a")
    sources = [tmp_path / "a", tmp_path / "a/hqf.h5", tmp_path / "b"]
    scenes = find_scenes(sources, PROTOCOLS["default"])
    assert list(scenes) == ["far/test/x", "hqf.h5", (tmp_path / "b/hqf.h5").as_posix()]
