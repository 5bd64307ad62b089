"""No failure leaves half an output under the final name, or harms what was there before."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from small_recording import EVENTS, IMAGES, TIMES, assert_whole

import evslomo
from evslomo.core import Frame, InputError, Recording
from evslomo.io.output import write_frames

NAMES = ["out", "out.mp4", "out.mkv", "out.gif"]


def frames(count, then=None):
    for n in range(count):
        yield Frame(n, np.random.default_rng(n).integers(0, 256, (32, 32, 3), np.uint8))
    if then:
        raise then


def never():
    return frames(0, AssertionError("work began before the output was checked"))


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("name", NAMES)
def test_existing_output_is_refused_before_any_work(tmp_path, name):
    write_frames(frames(2), tmp_path / name, fps=25)
    with pytest.raises(InputError, match="pass --overwrite"):
        write_frames(never(), tmp_path / name, fps=25)


def test_overwriting_leaves_no_older_frames(tmp_path):
    write_frames(frames(3), tmp_path / "out", fps=25)
    write_frames(frames(1), tmp_path / "out", fps=25, overwrite=True)
    assert {path.name for path in contents(tmp_path)} == {"out", "000000.png", "timestamp.txt"}


def test_an_empty_folder_and_missing_parents_are_fine(tmp_path):
    (tmp_path / "out").mkdir()
    for name in ("out", "a/b/out"):
        write_frames(frames(1), tmp_path / name, fps=25)
        assert (tmp_path / name / "000000.png").exists()


@pytest.mark.parametrize(
    ("name", "theirs"),
    [
        ("out", "out/thesis.tex"),
        ("out", "out/images/000000.png"),
        ("out", "out"),
        ("out.mp4", "out.mp4/a"),
    ],
)
def test_overwrite_spares_what_is_not_our_kind_of_output(tmp_path, name, theirs):
    (tmp_path / theirs).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / theirs).write_text("precious")
    with pytest.raises(InputError, match="Choose another name"):
        write_frames(never(), tmp_path / name, fps=25, overwrite=True)
    assert (tmp_path / theirs).read_text() == "precious"


@pytest.mark.parametrize(
    ("name", "source"), [("out", "out"), ("out", "out/timestamp.txt"), ("out.mp4", "link")]
)
def test_overwrite_spares_the_input(tmp_path, name, source):
    write_frames(frames(2), tmp_path / name, fps=25)
    (tmp_path / "link").symlink_to(tmp_path / name)
    recording = Recording("").with_files(tmp_path / source)
    with pytest.raises(InputError, match="the input"):
        write_frames(never(), tmp_path / name, fps=25, overwrite=True, source=recording)


@pytest.fixture
def scene(tmp_path):
    evslomo.convert(Recording.from_arrays(IMAGES, TIMES, EVENTS), tmp_path / "scene")
    return tmp_path / "scene"


@pytest.mark.parametrize("name", ["", "images", "images/images", "events", "Events.h5"])
def test_no_output_replaces_a_part_of_its_source_or_adds_one(scene, name):
    before, recording = contents(scene), evslomo.open(scene)
    with pytest.raises(InputError, match="the input"):
        evslomo.convert(recording, scene / name, overwrite=True)
    assert contents(scene) == before


def test_nor_a_part_that_the_source_links_to(scene):
    (scene / "images").symlink_to((scene / "images").rename(scene.parent / "kept"))
    with pytest.raises(InputError, match="the input"):
        evslomo.interpolate(scene, model="fade").save(scene.parent / "kept", overwrite=True)


def test_nor_a_file_that_an_option_names(scene):
    out = scene.parent / "out"
    evslomo.interpolate(scene, model="fade").save(out)
    with pytest.raises(InputError, match="the input"):
        evslomo.interpolate(scene, model="fade", times=out / "timestamp.txt").save(
            out, overwrite=True
        )


def test_output_that_no_reader_looks_for_may_lie_in_the_source(scene):
    for name in ("slow", "slow", "images/slow.mkv"):
        evslomo.interpolate(scene, model="fade", factor=2).save(scene / name, overwrite=True)
    assert_whole(evslomo.open(scene))


def test_finished_work_is_kept_if_a_player_holds_the_old_file(tmp_path, monkeypatch):
    def in_use(*_):
        raise PermissionError(13, "The file is in use")

    (tmp_path / "out.mkv").write_text("earlier")
    monkeypatch.setattr(Path, "replace", in_use)
    with pytest.raises(InputError, match=r"in use.\nIt is kept as .*out-2.mkv"):
        write_frames(frames(3), tmp_path / "out.mkv", fps=25, overwrite=True)
    assert {path.name for path in contents(tmp_path)} == {"out.mkv", "out-2.mkv"}
    assert len(evslomo.open(tmp_path / "out-2.mkv").frames) == 3


def test_or_if_its_name_was_taken_meanwhile(tmp_path):
    def slowly():
        yield from frames(2)
        (tmp_path / "out").write_text("theirs")

    with pytest.raises(InputError, match=r"kept as .*out-2"):
        write_frames(slowly(), tmp_path / "out", fps=25)
    assert (tmp_path / "out").read_text() == "theirs"
    assert len(evslomo.open(tmp_path / "out-2").frames) == 2


@pytest.mark.parametrize("name", NAMES)
def test_ctrl_c_changes_nothing(tmp_path, name):
    write_frames(frames(2), tmp_path / name, fps=25)
    before = contents(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        write_frames(frames(9, KeyboardInterrupt), tmp_path / name, fps=25, overwrite=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", NAMES)
def test_a_disk_that_takes_no_more_changes_nothing(tmp_path, name):
    resource = pytest.importorskip("resource")
    write_frames(frames(2), tmp_path / name, fps=25)
    before, limits = contents(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(InputError, match=f"{name} could not be written"):
            write_frames(frames(99), tmp_path / name, fps=25, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path) == before


def test_a_kill_leaves_the_earlier_output(tmp_path):
    (tmp_path / "out.mkv").write_text("earlier")
    script = """if True:
        import os, numpy, evslomo, evslomo.io.output
        image = numpy.zeros((32, 32), numpy.uint8)
        frames = (evslomo.Frame(n, image) if n < 50 else os._exit(9) for n in range(99))
        evslomo.io.output.write_frames(frames, "out.mkv", fps=25, overwrite=True)
    """
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 9
    assert [path.read_text() for path in tmp_path.glob("[!.]*")] == ["earlier"]


@pytest.mark.parametrize(
    "words",
    [
        "demo -o a.mp4",
        "simulate --frames 2 --size 8x8 -o a.mp4",
        "simulate --frames 2 --size 8x8 -o a.npy",
        "convert scene -o a.tiff",
        "interpolate scene -o a.mxf",
        "train guided -o a.safetensors",
    ],
)
def test_no_verb_makes_a_folder_that_is_named_like_a_file(cli, scene, monkeypatch, words):
    monkeypatch.chdir(scene.parent)
    done = cli(*words.split())
    assert (done.returncode, words.split()[-1] in done.stderr) == (1, True)
    assert list(scene.parent.iterdir()) == [scene]


@pytest.mark.parametrize(
    "words",
    [
        "inspect scene --report scene/events.npz",
        "interpolate scene -o scene/images",
        "interpolate scene -o slow --frame-log scene/images/times.csv",
        "evaluate scene --csv scene/images/timestamp.txt",
        "align scene/images --events scene/events.npz -o scene/images/rig.json",
    ],
)
def test_no_verb_changes_what_its_source_means(cli, scene, monkeypatch, words):
    monkeypatch.chdir(scene.parent)
    before, done = contents(scene.parent), cli(*words.split(), "--overwrite")
    assert (done.returncode, "the input" in done.stderr) == (1, True)
    assert contents(scene.parent) == before


def test_a_folder_is_replaced_where_paths_cannot_tell_mount_points(tmp_path, monkeypatch):
    """As on Windows with Python 3.11."""
    monkeypatch.delattr(Path, "is_mount")
    write_frames(frames(3), tmp_path / "out", fps=25)
    assert write_frames(frames(1), tmp_path / "out", fps=25, overwrite=True) == 1


def test_frames_that_share_one_array_are_each_written(tmp_path):
    image = np.zeros((256, 256), np.uint8)
    write_frames((Frame(n, np.add(image, 1, image)) for n in range(20)), tmp_path / "out", fps=25)
    written = evslomo.open(tmp_path / "out", timestamps_unit="us").frames
    assert [frame.image.mean() for frame in written] == list(range(1, 21))
