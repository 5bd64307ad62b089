"""The README's commands and the manual's examples, run on small stand-ins for their files."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import event_files
import imperfect as make
import pytest
from typer.main import get_command

import evslomo
from evslomo.cli import app

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    fenced = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    return [text for named, text in fenced if named in language]


def commands(page):
    lines = "".join(blocks(page, ("sh", ""))).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("evslomo ")]


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """Files are recognised by content, so an HDF5 file can stand in for a camera's."""
    folder = tmp_path_factory.mktemp("manual")
    recording = evslomo.simulate(size=make.SHAPE[::-1], frames=33, skip=3, seed=1)
    evslomo.convert(recording, folder / "davis.h5")
    (folder / "davis.h5").rename(folder / "davis.aedat4")
    event_files.write_two_cameras(recording, folder)
    return folder


@pytest.fixture
def desk(originals, tmp_path, monkeypatch):
    shutil.copytree(originals, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_readmes_commands_work_and_the_demo_beats_frames_alone_by_far(cli, desk):
    runs = [cli(*words) for words in commands(README)]
    assert [(run.args, run.stderr) for run in runs if run.returncode] == []
    frames_only, ours = (float(line.split()[-2]) for line in runs[0].stdout.splitlines()[1:3])
    assert ours > frames_only + 12
    lengths = {
        name: len(evslomo.open(name).frames) for name in ("demo/demo.mp4", "davis.mp4", "rig.mp4")
    }
    assert lengths == {"demo/demo.mp4": 145, "davis.mp4": 65, "rig.mp4": 65}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_its_commands_parse_and_its_links_lead_somewhere(page, desk):
    for code in blocks(page, ("python",)):
        exec(code, {})
    for verb, *words in commands(page):
        get_command(app).commands[verb].make_context(verb, words)
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_example_script_runs(capsys):
    runpy.run_path(ROOT / "examples/sensor_study.py")
    scores = [float(score) for score in re.findall(r"([\d.]+) dB", capsys.readouterr().out)]
    assert scores[-1] > scores[0]


def test_the_command_reference_is_current():
    written = runpy.run_path(ROOT / "docs/reference.py")
    assert written["PAGE"].read_text("utf-8") == written["reference"](), "run `make reference`"


def test_help_imports_no_heavy_package():
    code = "import sys, evslomo.cli; print({'numpy', 'torch', 'cv2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
