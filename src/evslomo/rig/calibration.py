"""Geometry from the stereo calibrations of other tools. Faults are raised as ValueError.

A calibration fixes the mapping for distant things only. The shift that the distance between the
cameras adds for a nearer scene is found from the content.
"""

import re
from itertools import accumulate, count, takewhile
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from evslomo.core import Size
from evslomo.rig.geometry import Geometry, Lens, centre

_EVENT_TOPIC = re.compile("event|dvs|davis|prophesee|e2vid|e2calib|reconstruct", re.IGNORECASE)
_FISHEYE_TERMS, _PINHOLE_TERMS = 4, 8
_IS_FISHEYE = {
    "fisheye": True,
    "equidistant": True,
    "pinhole": False,
    "radtan": False,
    "plumb_bob": False,
}
"""The values of `distortion_model` in an OpenCV file."""
_OPENCV_NAMES = {
    "matrix": ("K{}", "M{}", "cameraMatrix{}", "camera_matrix_{}"),
    "distortion": ("D{}", "distCoeffs{}", "dist_coeffs_{}"),
    "rotation": ("R",),
    "homography": ("H", "homography"),
}


def matrix(values: ArrayLike) -> np.ndarray:
    try:
        return np.array(values, float).reshape(3, 3)
    except ValueError:
        raise ValueError("a 3x3 matrix of nine plain numbers was expected") from None


def lens(matrix: ArrayLike, distortion: ArrayLike, fisheye: bool = False) -> Lens:
    terms = np.trim_zeros(np.array(distortion, float).ravel(), "b")
    most = _FISHEYE_TERMS if fisheye else _PINHOLE_TERMS
    if len(terms) > most:
        raise ValueError(f"only {most} distortion terms are supported")
    return Lens(
        np.array(matrix, float).reshape(3, 3), np.pad(terms, (0, most - len(terms))), fisheye
    )


def from_yaml(text: str, event_size: Size, frame_size: Size, camera: str | None) -> Geometry:
    """A Kalibr camchain. Other calibrations that people have to hand are refused by name."""
    import yaml

    try:
        fields = yaml.safe_load(re.sub("^%YAML:.*", "", text))  # OpenCV's header is not YAML.
    except yaml.YAMLError as error:
        raise ValueError(f"it is not valid YAML: {error}") from error
    if "intrinsics" in fields and "extrinsics" in fields:
        raise ValueError(
            "it is DSEC's cam_to_cam.yaml, which does not say whether these images are the raw or "
            "the rectified ones"
        )
    if "camera_matrix" in fields or "K" in fields or "k" in fields:
        raise ValueError(
            "it is a ROS camera_info, which describes one camera and not how two are mounted"
        )
    cameras = [
        fields[name] for name in takewhile(fields.__contains__, map("cam{}".format, count()))
    ]
    if not cameras:
        raise KeyError("cam0")
    event = _kalibr_camera(cameras, event_size, "event", camera)
    frame = _kalibr_camera(cameras, frame_size, "frame", camera)
    lenses = _kalibr_lens(cameras[event]), _kalibr_lens(cameras[frame])
    turns = _kalibr_turns(cameras)
    return _turned(event_size, frame_size, *lenses, turns[frame] @ turns[event].T)


def _kalibr_camera(cameras: list[dict[str, Any]], size: Size, kind: str, wanted: str | None) -> int:
    """The index of the "event" or "frame" camera: by its size, its topic, and the `wanted` name."""
    topics = [str(camera.get("rostopic", "")).lower() for camera in cameras]
    fits = [n for n, camera in enumerate(cameras) if tuple(map(int, camera["resolution"])) == size]
    if len(fits) > 1:
        # A DAVIS has one calibration for its events and its frames.
        of_kind = [n for n in fits if bool(_EVENT_TOPIC.search(topics[n])) == (kind == "event")]
        fits = of_kind or fits
    if len(fits) > 1 and wanted:
        fits = [n for n in fits if wanted.lower() in topics[n]] or fits
    if not fits:
        raise ValueError(f"it has no {size} {kind} camera")
    if len(fits) > 1:
        names = " and ".join(f"cam{n} ({topics[n] or 'no rostopic'})" for n in fits)
        raise ValueError(
            f"{names} could each be the {kind} camera. Put 'event' in the rostopic of event "
            "cameras alone, and give part of the right ones' rostopic with --camera"
        )
    return fits[0]


def _kalibr_turns(cameras: list[dict[str, Any]]) -> list[np.ndarray]:
    """For each camera, the rotation to its axes from those of the first camera or of an IMU."""

    def rotations(key: str, among: list[dict[str, Any]]) -> list[np.ndarray]:
        return [np.array(camera[key], float)[:3, :3] for camera in among]

    if all("T_cam_imu" in camera for camera in cameras):
        return rotations("T_cam_imu", cameras)
    if all("T_imu_cam" in camera for camera in cameras):
        return [turn.T for turn in rotations("T_imu_cam", cameras)]
    steps = [np.eye(3), *rotations("T_cn_cnm1", cameras[1:])]
    return list(accumulate(steps, lambda before, step: step @ before))


def _kalibr_lens(camera: dict[str, Any]) -> Lens:
    model, distortion = (str(camera[key]).lower() for key in ("camera_model", "distortion_model"))
    if model != "pinhole" or distortion not in ("radtan", "equidistant", "none"):
        raise ValueError(f"its lens is {model}-{distortion}, not pinhole-radtan or pinhole-equi")
    fx, fy, cx, cy = camera["intrinsics"]
    terms = camera.get("distortion_coeffs", [])
    return lens([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], terms, distortion == "equidistant")


def from_opencv(text: str, event_size: Size, frame_size: Size) -> Geometry:
    """A FileStorage with a homography from events to frames, or the results of stereoCalibrate.

    Camera 1 is the event camera, unless the principal points plainly say otherwise.
    """
    storage = cv2.FileStorage()
    storage.open(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)

    def read(kind: str, camera: int = 0) -> np.ndarray:
        names = [name.format(camera) for name in _OPENCV_NAMES[kind]]
        for node in map(storage.getNode, names):
            if not node.empty():
                return node.mat()
        raise KeyError(" or ".join(names))

    if any(not storage.getNode(name).empty() for name in _OPENCV_NAMES["homography"]):
        return Geometry(event_size, frame_size, matrix(read("homography")))
    terms = {n: read("distortion", n) for n in (1, 2)}
    lenses = [
        lens(read("matrix", n), each, each.size == _FISHEYE_TERMS and _is_fisheye(storage))
        for n, each in terms.items()
    ]
    turn = read("rotation")
    turn = cv2.Rodrigues(turn)[0] if turn.size == 3 else matrix(turn)
    points = np.array([each.matrix[:2, 2] for each in lenses])
    middles = np.array([centre(event_size), centre(frame_size)])
    if np.linalg.norm(points[::-1] - middles) < np.linalg.norm(points - middles) / 2:
        lenses, turn = lenses[::-1], turn.T
    return _turned(event_size, frame_size, lenses[0], lenses[1], turn)


def _is_fisheye(storage: cv2.FileStorage) -> bool:
    """Both of OpenCV's lens models can have four terms, so the file must say which it is."""
    if (flag := storage.getNode("fisheye_model")).isInt():  # as OpenCV's own sample writes it
        return bool(flag.real())
    model = storage.getNode("distortion_model").string().strip().lower()
    if model not in _IS_FISHEYE:
        raise ValueError(
            "its four distortion terms could be a pinhole's or those of cv2.fisheye. Which are "
            "they? Add the entry distortion_model: pinhole, or distortion_model: fisheye"
        )
    return _IS_FISHEYE[model]


def _turned(
    event_size: Size, frame_size: Size, event_lens: Lens, frame_lens: Lens, turn: np.ndarray
) -> Geometry:
    """`turn` takes directions from the event camera's axes to the frame camera's."""
    at_infinity = frame_lens.matrix @ turn @ np.linalg.inv(event_lens.matrix)
    return Geometry(event_size, frame_size, at_infinity, event_lens, frame_lens)
