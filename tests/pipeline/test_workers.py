"""Real Ray processes, on loopback."""

import json
import logging
import os
import re
import socket
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from long_jobs import GAPS, Watch, images, names, pan
from scored_scenes import levels, swinging_ball

import evslomo
from evslomo.core import InputError, InputWarning, warn
from evslomo.io.formats.scene_writer import write_scene
from evslomo.pipeline.cluster import connected

ray = pytest.importorskip("ray")
psutil = pytest.importorskip("psutil")


@pytest.fixture(scope="module")
def recording():
    return pan()


def on_workers(recording, frame, act):
    """The recording, which calls `act` whenever another process reads this key frame."""
    driver, frames = os.getpid(), recording.frames

    def read(indices):
        for index, image in zip(indices, frames.read(indices), strict=True):
            if index == frame and os.getpid() != driver:
                act()
            yield image

    return replace(recording, frames=replace(frames, read=read))


def die_once(marker):
    def act():
        if not marker.exists():
            marker.touch()
            os.kill(os.getpid(), 9)

    return act


@pytest.fixture(scope="class")
def address():
    with connected(2):
        yield ray.get_runtime_context().gcs_address
    assert not ray.is_initialized()


@pytest.mark.usefixtures("address")
class TestWithRay:
    def test_a_killed_worker_changes_no_frame(self, tmp_path, recording):
        risky = on_workers(recording, GAPS // 2, die_once(tmp_path / "killed"))
        summary = evslomo.interpolate(risky, factor=4).save(tmp_path / "out.mkv", workers=2)
        assert names(tmp_path) == ["killed", "out.mkv"]
        unbroken = evslomo.interpolate(recording, factor=4)
        assert np.array_equal(images(tmp_path / "out.mkv"), [frame.image for frame in unbroken])
        assert replace(summary, seconds=0) == replace(unbroken.summary, seconds=0)

    def test_evaluation_with_a_killed_worker_has_the_same_scores_and_pictures(
        self, tmp_path, recording
    ):
        def evaluated(pan, **options):
            scenes = replace(pan, name="pan"), swinging_ball()
            page = tmp_path / "report.html"
            options |= {"skips": [1, 3], "models": ["guided", "edi"], "overwrite": True}
            results = evslomo.evaluate(*scenes, report=page, **options).results
            scores = [(r.scene, r.skip, r.method, r.per_frame.tobytes()) for r in results]
            return scores, re.findall(r"data:image/jpeg[^\"]+", page.read_text("utf-8"))

        shared = evaluated(on_workers(recording, 1, die_once(tmp_path / "killed")), workers=2)
        assert (tmp_path / "killed").exists()
        scores, pictures = evaluated(recording)
        assert len(scores) == 8
        assert pictures
        assert shared == (scores, pictures)

    def test_the_evaluate_command_names_a_bad_scene_and_scores_the_rest(self, cli, tmp_path):
        write_scene(levels([0, 51, 0]), tmp_path / "good")
        write_scene(levels([0, 51, 0]), tmp_path / "bad")
        (tmp_path / "bad/images/000001.png").write_bytes(b"not a picture")
        done = cli("evaluate", tmp_path, "--skip", 1, "--model", "fade", "--json", "--workers", 2)
        assert done.returncode == 1
        assert re.search("Could not score bad: .*000001.png is not a readable", done.stderr)
        [result] = json.loads(done.stdout)
        assert (result["scene"], result["mse"]) == ("good", pytest.approx(0.04))

    def test_ray_keeps_to_loopback_and_has_no_dashboard(self):
        processes = psutil.Process().children(recursive=True)
        alive = [process for process in processes if process.status() != psutil.STATUS_ZOMBIE]
        links = [link for process in alive for link in process.net_connections()]
        hosts = {end.ip for link in links for end in (link.laddr, link.raddr) if end}
        assert hosts
        assert hosts <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
        assert not any(word.endswith("dashboard.py") for p in alive for word in p.cmdline())

    def test_one_process_finishes_what_workers_began(self, tmp_path, recording):
        def refuse():
            raise InputError("The last frame is damaged.", "Replace it.")

        options, watch = {"factor": 4, "model": "edi", "rig": "none"}, Watch()
        slow = evslomo.interpolate(on_workers(recording, GAPS, refuse), **options)
        with pytest.raises(InputError, match=r"^The last frame is damaged.\nReplace it.$"):
            slow.save(tmp_path / "out", workers=1)
        slow.save(tmp_path / "out", progress=watch)
        assert watch.total == 13  # the last of four segments
        assert np.array_equal(images(tmp_path / "out"), [frame.image for frame in slow])

    def test_warnings_and_notes_come_back(self, tmp_path, recording, caplog):
        def remark():
            warn("Frame 1 is odd.")
            logging.getLogger("evslomo").info("Frame %d was read.", 1)

        odd = on_workers(recording, 1, remark)
        caplog.set_level(logging.INFO, "evslomo")
        with pytest.warns(InputWarning, match="Frame 1 is odd"):
            evslomo.interpolate(odd, model="fade", rig="none").save(tmp_path / "out", workers=2)
        assert "Frame 1 was read." in caplog.messages

    def test_the_command_joins_a_cluster_by_address(self, tmp_path, recording, address):
        write_scene(recording, tmp_path / "scene")
        words = ["interpolate", "scene", "-o", "out", "--model", "edi", "--cluster", address]
        on_loopback = os.environ | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        command = [sys.executable, "-m", "evslomo", *words]
        printed = subprocess.check_output(command, cwd=tmp_path, env=on_loopback, text=True)
        assert printed.startswith("out: 97 frames")
        assert printed.count("\n") == 1
        unbroken = evslomo.interpolate(evslomo.open(tmp_path / "scene"), model="edi")
        assert np.array_equal(images(tmp_path / "out"), [frame.image for frame in unbroken])


def test_an_address_without_a_cluster_is_refused(tmp_path, recording):
    slow = evslomo.interpolate(recording, model="fade", rig="none")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{deaf.getsockname()[1]}", "no-port"):
            with pytest.raises(InputError, match=f"cluster at {address} cannot be joined"):
                slow.save(tmp_path / "out", cluster=address)
    assert names(tmp_path) == []
