import json
from functools import partial

import cv2
import numpy as np
import pytest
import yaml
from event_files import write_two_cameras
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


def test_a_rig_file_of_the_first_release_opens(tmp_path):
    (tmp_path / "rig.json").write_text("""{
  "format": "evslomo rig",
  "version": 1,
  "event_size": [96, 72],
  "frame_size": [120, 90],
  "matrix": [[-1.25, 0.0, 119.0], [0.0, 1.25, 2.0], [0.0, 0.0, 1.0]],
  "frame_lens": {"matrix": [[100.0, 0.0, 59.0], [0.0, 100.0, 2.0], [0.0, 0.0, 1.0]],
    "distortion": [0.1, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0], "fisheye": false},
  "correction_px": [[[2.0, 0.0], [2.0, 0.0]], [[2.0, 0.0], [2.0, 0.0]]],
  "notes": {"recording": "take", "clock": "events +9.00 ms"}
}""")
    # (46, 40) is corrected to (48, 40) and mapped to (59, 52), where the lens adds 2.5 % of 50.
    geometry = read_geometry(tmp_path / "rig.json", GRID, FRAME)
    assert geometry.project(np.array([46, 40])) == pytest.approx([59, 53.25])


def test_kalibr(tmp_path):
    assert_maps_rays(kalibr(tmp_path / "camchain.yaml"))
    assert_maps_rays(kalibr(tmp_path / "fisheye.yaml", True), cv2.fisheye.projectPoints)


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
def test_opencv_with_the_cameras_in_either_order(tmp_path, suffix):
    turn, path = cv2.Rodrigues(TURN)[0], tmp_path / f"stereo.{suffix}"
    event_d, frame_d = np.append(EVENT_D, 0), np.append(FRAME_D, 0)
    assert_maps_rays(opencv(path, M1=EVENT_K, D1=event_d, M2=FRAME_K, D2=frame_d, R=turn))
    assert_maps_rays(opencv(path, K2=EVENT_K, D2=event_d, K1=FRAME_K, D1=frame_d, R=turn.T))


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
def test_four_distortion_terms_need_their_model_named(tmp_path, suffix):
    path = tmp_path / f"stereo.{suffix}"
    stereo = partial(opencv, path, K1=EVENT_K, D1=EVENT_D, K2=FRAME_K, D2=FRAME_D, R=TURN)
    with pytest.raises(InputError, match="distortion_model: fisheye"):
        read_geometry(stereo(), GRID, FRAME)
    assert_maps_rays(stereo(distortion_model="pinhole"))
    assert_maps_rays(stereo(distortion_model="Fisheye"), cv2.fisheye.projectPoints)
    assert_maps_rays(stereo(fisheye_model=1), cv2.fisheye.projectPoints)


@pytest.mark.parametrize("key", ["T_cn_cnm1", "T_cam_imu", "T_imu_cam"])
def test_kalibr_as_odometry_tools_keep_it(tmp_path, key):
    path = kalibr(tmp_path / "chain.yaml")
    chain = yaml.safe_load(path.read_text())
    if key != "T_cn_cnm1":
        from_imu = np.eye(4)
        from_imu[:3, :3] = cv2.Rodrigues(np.array([1.0, 0.3, -0.5]))[0]
        moves = {"cam0": from_imu, "cam1": chain["cam1"].pop("T_cn_cnm1") @ from_imu}
        for name, move in moves.items():
            chain[name][key] = (move if key == "T_cam_imu" else np.linalg.inv(move)).tolist()
    path.write_text("%YAML:1.0 # for OpenCV\n" + yaml.safe_dump(chain))
    assert_maps_rays(path)


def test_kalibr_with_two_event_cameras_needs_one_named(tmp_path):
    path = kalibr(tmp_path / "chain.yaml")
    expected, chain = read_geometry(path, GRID, FRAME), yaml.safe_load(path.read_text())
    chain["cam1"]["rostopic"] = "/dvs/left/events"
    chain["cam2"] = {**chain["cam1"], "rostopic": "/dvs/right/events"}
    path.write_text(yaml.safe_dump(chain))
    with pytest.raises(InputError, match=r"cam1 \(/dvs/left/events\) and cam2 .* --camera"):
        read_geometry(path, GRID, FRAME)
    assert read_geometry(path, GRID, FRAME, "Left").distance_px(expected) < 1e-6
    assert read_geometry(path, GRID, FRAME, "right").distance_px(expected) > 1


def test_a_matrix_in_its_usual_forms(tmp_path):
    np.savetxt(tmp_path / "h.txt", MATRIX, header="events to frames")
    np.savetxt(tmp_path / "h.csv", MATRIX, delimiter=",")
    np.savetxt(tmp_path / "quoted.csv", MATRIX, '"%.18e"', ";")
    german = (";".join(f"{value:.15f}".replace(".", ",") for value in row) for row in MATRIX)
    (tmp_path / "german.csv").write_text("Rig 2\n\n" + "\n".join(german))
    (tmp_path / "matlab.txt").write_text(f"[{'; '.join(' '.join(map(str, r)) for r in MATRIX)}]")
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
        ("nan 0 0 0 1 0 0 0 1", "3x3 matrix"),
        ("1 0 5000 0 1 0 0 0 1", "outside the frames"),
        ('{"format": "evslomo rig", "version": 2}', "version 2"),
        ('{"format": "evslomo rig", "version": 1}', "lacks 'event_size'"),
        ('{"a": ', "Expecting value"),
        ("cam0: {resolution: [640, 480]}", "no 96x72 event camera"),
        ("intrinsics:\n  cam0:\n    camera_type: event\nextrinsics: {}", "DSEC's cam_to_cam"),
        ("image_width: 96\ncamera_matrix:\n  rows: 3", "ROS camera_info"),
        ("height: 72\nK: [80, 0, 47, 0, 81, 36, 0, 0, 1]", "ROS camera_info"),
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


def test_frame_times_that_metavision_shifted_to_zero_are_aligned(tmp_path):
    write_two_cameras(film(shaky(), keys=5, late_us=11_190_000), tmp_path)
    take = evslomo.open(tmp_path / "phone.mp4", events=tmp_path / "events.raw")
    moved_us = next(iter(take.events)).t[0] - next(iter(aligned(take).events)).t[0]
    assert moved_us == pytest.approx(11_190_000, abs=600)


def test_align_spares_its_inputs(tmp_path):
    scene, rig = tmp_path / "scene", tmp_path / "rig.json"
    evslomo.convert(film(still(), keys=2), scene)
    rig.write_text(json.dumps(MATRIX.tolist()))
    with pytest.raises(InputError, match="is read as part of it"):
        evslomo.align(scene / "images", scene / "images/rig.json", events=scene / "events.npz")
    with pytest.raises(InputError, match="is, or holds, the input"):
        evslomo.align(evslomo.open(scene), rig, rig=rig, overwrite=True)


def test_an_undetermined_alignment_writes_nothing(cli, tmp_path):
    evslomo.convert(film(still()), tmp_path / "still")
    run = cli("align", tmp_path / "still", "-o", tmp_path / "rig.json")
    assert run.returncode == 1
    assert "undetermined: the scene is still" in run.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["still"]
