import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from long_jobs import images, names

from evslomo.api import interpolate_files as module
from evslomo.core import Recording
from evslomo.io.formats.scene_writer import write_scene

FADE = ("--model", "fade", "--factor", 2)


@pytest.fixture(autouse=True)
def scenes(tmp_path, monkeypatch):
    """Two scenes of two flat frames each."""
    monkeypatch.chdir(tmp_path)
    for name, level in (("a", 20), ("b", 100)):
        frames = [np.full((16, 16), value, np.uint8) for value in (level, level + 10)]
        write_scene(Recording.from_arrays(frames, [0, 40_000]), name)


def levels(name):
    return images(Path(name))[:, 0, 0].tolist()


def test_a_bad_file_does_not_stop_the_rest(cli):
    Path("bad.aedat4").write_bytes(b"#!AER-DAT4.0\r\n")
    done = cli("interpolate", "a", "bad.aedat4", "missing", "b", "-o", "slow/{name}.mkv", *FADE)
    assert done.returncode == 1
    assert [line.split(":")[0] for line in done.stdout.splitlines()] == [
        str(Path("slow", name)) for name in ("a.mkv", "b.mkv")
    ]
    assert "Could not interpolate bad.aedat4: " in done.stderr
    assert "Could not interpolate missing: " in done.stderr
    assert names(Path("slow")) == ["a.mkv", "b.mkv"]
    assert (levels("slow/a.mkv"), levels("slow/b.mkv")) == ([20, 25, 30], [100, 105, 110])


def test_nor_does_a_fault_of_the_program(monkeypatch):
    def open_but_a(source, options, real=module.as_recording):
        return 1 / 0 if source == "a" else real(source, options)

    monkeypatch.setattr(module, "as_recording", open_but_a)
    batch = module.interpolate_files("a", "b", output="slow", model="fade")
    assert (list(batch.written), list(batch.failures)) == ([Path("slow/b")], ["a"])
    with pytest.raises(ZeroDivisionError):
        module.interpolate_files("a", output="out", model="fade")


def test_namesakes_are_told_apart_by_their_folders(cli):
    assert cli("interpolate", "a/images", "b/images", "-o", "slow", *FADE).returncode == 0
    assert (levels("slow/a-images"), levels("slow/b-images")) == ([20, 25, 30], [100, 105, 110])


def test_or_by_their_extensions(cli):
    for source, name in (("a", "clip.mkv"), ("b", "clip.avi")):
        cli("interpolate", source, "-o", name, *FADE)
    assert cli("interpolate", "clip.mkv", "clip.avi", "-o", "slow", *FADE).returncode == 0
    assert names(Path("slow")) == ["clip-avi", "clip-mkv"]


def test_no_output_replaces_any_source(cli):
    done = cli("interpolate", "a/images", "b", "-o", "{name}", "--overwrite", *FADE)
    assert "b is, or holds, the input" in done.stderr
    assert levels("b/images") == [100, 110]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["b", "-o", "out.mp4"], "-o 'slow/{name}.mp4'"),
        (["b", "-o", "out", "--timestamps", "a/images/timestamp.txt"], "belong to one recording"),
        (["-o", "out", "--adapt", 1, "--save-model", "b", "--overwrite"], "never replaces a file"),
        (["-o", "out", "--workers", 0], "--workers cannot be 0"),
        (["-o", "out", "--segment-frames", 0], "--segment-frames cannot be 0"),
        (["-o", "out", "--workers", 2], "pip install ray"),
    ],
)
def test_refusals_leave_nothing(cli, monkeypatch, words, message):
    monkeypatch.setitem(sys.modules, "ray", None)
    done = cli("interpolate", "a", *words, *FADE)
    assert done.returncode == 1
    assert message in done.stderr
    assert names(Path()) == ["a", "b"]


def test_one_model_is_adapted_to_all_sources(cli, monkeypatch):
    calls = []

    def adapt(recordings, output, minutes, model):
        calls.append(([recording.name for recording in recordings], output))
        return model, None

    monkeypatch.setattr("evslomo.api.adapt.adapt", adapt)
    saving = ("--adapt", 1, "--save-model", "m.safetensors")
    done = cli("interpolate", "a", "missing", "b", "-o", "slow", *saving, *FADE)
    assert calls == [(["a", "b"], Path("m.safetensors"))]
    assert (done.returncode, names(Path("slow"))) == (1, ["a", "b"])


def test_each_source_gets_its_own_frame_log(cli):
    assert "one frame log" in cli("interpolate", "a", "b", "-o", "s", "--frame-log", "l.csv").stderr
    cli("interpolate", "a", "b", "-o", "s", "--frame-log", "s/{name}.csv", *FADE)
    assert names(Path("s")) == ["a", "a.csv", "b", "b.csv"]


def test_a_short_run_loads_nothing_for_long_ones():
    script = """if True:
        import sys
        from evslomo.api.interpolate_files import interpolate_files
        assert interpolate_files("a", output="out", model="fade").written
        assert not {"av", "filelock", "ray"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], check=True)
