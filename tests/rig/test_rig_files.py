import json

import cv2
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from rig_scenes import FRAME, GRID, film, mounting, pixels, shaky, still, worst_px

import evslomo
from evslomo.core import Events, InputError
from evslomo.io.images import read_image
from evslomo.rig import aligned
from evslomo.rig.files import read_geometry, rig_text

MATRIX = mounting(2, mirrored=True)
EVENT_K, EVENT_D = (
    np.array([[80.0, 0, 47], [0, 81, 36], [0, 0, 1]]),
    np.array([-0.2, 0.05, 1e-3, 0]),
)
FRAME_K, FRAME_D = np.array([[105.0, 0, 61], [0, 104, 44], [0, 0, 1]]), np.array([0.1, 0, 0, 2e-3])
TURN, ZERO = np.array([0.02, -0.03, 0.05]), np.zeros(3)
RAYS = np.random.default_rng(0).uniform([-0.4, -0.3, 1], [0.4, 0.3, 1], (30, 1, 3))


def kalibr(path, fisheye=False):
    def camera(k, terms, size):
        return {
            "camera_model": "pinhole",
            "intrinsics": k[[0, 1, 0, 1], [0, 1, 2, 2]].tolist(),
            "distortion_model": "equidistant" if fisheye else "radtan",
            "distortion_coeffs": terms.tolist(),
            "resolution": list(size),
        }

    to_events = np.eye(4)
    to_events[:3, :3] = cv2.Rodrigues(-TURN)[0]
    second = {**camera(EVENT_K, EVENT_D, GRID), "T_cn_cnm1": to_events.tolist()}
    path.write_text(yaml.safe_dump({"cam0": camera(FRAME_K, FRAME_D, FRAME), "cam1": second}))
    return path


def opencv(path, **matrices):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for name, value in matrices.items():
        storage.write(name, value)
    storage.release()
    return path


def assert_maps_rays(path, project=cv2.projectPoints):
    geometry = read_geometry(path, GRID, FRAME)
    seen = project(RAYS, ZERO, ZERO, EVENT_K, EVENT_D)[0]
    truth = project(RAYS, TURN, ZERO, FRAME_K, FRAME_D)[0]
    assert geometry.project(seen) == pytest.approx(truth, abs=0.02)
    again = path.with_name("again.json")
    again.write_text(rig_text(geometry, {}))
    assert read_geometry(again, GRID, FRAME).project(seen) == pytest.approx(truth, abs=0.02)


def test_kalibr(tmp_path):
    assert_maps_rays(kalibr(tmp_path / "camchain.yaml"))
    assert_maps_rays(kalibr(tmp_path / "fisheye.yaml", True), cv2.fisheye.projectPoints)


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
def test_opencv_with_the_cameras_in_either_order(tmp_path, suffix):
    turn, path = cv2.Rodrigues(TURN)[0], tmp_path / f"stereo.{suffix}"
    assert_maps_rays(opencv(path, M1=EVENT_K, D1=EVENT_D, M2=FRAME_K, D2=FRAME_D, R=turn))
    assert_maps_rays(opencv(path, K2=EVENT_K, D2=EVENT_D, K1=FRAME_K, D1=FRAME_D, R=turn.T))


def test_a_matrix_in_its_usual_forms(tmp_path):
    np.savetxt(tmp_path / "h.txt", MATRIX, header="events to frames")
    np.savetxt(tmp_path / "h.csv", MATRIX, delimiter=",")
    np.savetxt(tmp_path / "quoted.csv", MATRIX, '"%.18e"', ";")
    np.save(tmp_path / "h.npy", MATRIX)
    (tmp_path / "h.json").write_text(json.dumps(MATRIX.tolist()))
    opencv(tmp_path / "h.yml", H=MATRIX)
    for path in tmp_path.iterdir():
        assert worst_px(read_geometry(path, GRID, FRAME), MATRIX) < 1e-9


def test_a_calibration_is_completed_by_the_shift_of_a_near_scene(tmp_path):
    path = kalibr(tmp_path / "camchain.yaml")
    truth = read_geometry(path, GRID, FRAME).project(pixels(GRID)) + np.array([7, 0])
    found = evslomo.align(film(shaky(), bend=lambda _: truth, late_us=10**7), rig=path)
    assert np.abs(found.geometry.project(pixels(GRID)) - truth)[10:-10, 10:-10].max() < 0.5


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("", "3x3 matrix"),
        ("1 0 0 0 1 0", "3x3 matrix"),
        ("0 0 0 0 0 0 0 0 0", "do not map"),
        ("nan 0 0 0 1 0 0 0 1", "do not map"),
        ("1 0 5000 0 1 0 0 0 1", "outside the frames"),
        ('{"format": "evslomo rig", "version": 2}', "version 2"),
        ('{"format": "evslomo rig", "version": 1}', "lacks 'event_size'"),
        ('{"a": ', "Expecting value"),
        ("cam0: {resolution: [640, 480]}", "one 96x72 event camera"),
        ("cam0: [", "not valid YAML"),
        ("K1: !!opencv-matrix [", "cannot be used"),
    ],
)
def test_bad_files_are_named_with_their_fault(tmp_path, text, fault):
    (tmp_path / "bad.txt").write_text(text)
    with pytest.raises(InputError, match=fault) as error:
        read_geometry(tmp_path / "bad.txt", GRID, FRAME)
    assert "bad.txt" in str(error.value)


@given(data=st.data())
def test_a_damaged_file_is_read_or_refused_cleanly(tmp_path_factory, data):
    path = kalibr(tmp_path_factory.getbasetemp() / "damaged")
    text = data.draw(
        st.sampled_from([path.read_text(), rig_text(read_geometry(path, GRID, FRAME), {})])
    )
    start = data.draw(st.integers(0, len(text)))
    path.write_text(text[:start] + text[start + data.draw(st.integers(1, 40)) :])
    try:
        assert read_geometry(path, GRID, FRAME).scale > 0
    except InputError as error:
        assert "damaged" in str(error)


def test_align_writes_a_rig_that_serves_a_later_recording(cli, tmp_path):
    evslomo.convert(film(shaky(0), MATRIX, late_us=137_000), tmp_path / "first")
    rig = tmp_path / "rig.json"
    run = cli("align", tmp_path / "first", "-o", rig)
    assert run.returncode == 0
    assert all(word in run.stdout for word in ("mirrored", "residual", "confidence"))
    assert json.loads(rig.read_text())["version"] == 1
    assert read_image(tmp_path / "rig.overlay.png").shape[1] == 2 * FRAME.width
    assert "already exists" in cli("align", tmp_path / "first", "-o", rig).stderr

    later = film(shaky(1), MATRIX, late_us=9_000_000)
    assert worst_px(evslomo.align(later, rig=rig).geometry, MATRIX) < 0.5
    start_us = Events.concatenate(aligned(later, rig).events).t[0]
    assert start_us == pytest.approx(Events.concatenate(later.events).t[0] - 9_000_000, abs=2000)

    other = evslomo.Recording.from_arrays(
        np.zeros((2, 9, 9), np.uint8), [0, 1], Events.concatenate([])
    )
    with pytest.raises(InputError, match="is for 96x72 events and 120x90 frames"):
        aligned(other, rig)


def test_an_undetermined_alignment_writes_nothing(cli, tmp_path):
    evslomo.convert(film(still()), tmp_path / "still")
    run = cli("align", tmp_path / "still", "-o", tmp_path / "rig.json")
    assert run.returncode == 1
    assert "undetermined: the scene is still" in run.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["still"]
