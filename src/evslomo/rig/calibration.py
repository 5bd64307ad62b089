"""Geometry from the stereo calibrations of other tools. Faults are raised as ValueError.

A calibration fixes the mapping for distant things only. The shift that the distance between the
cameras adds for a nearer scene is found from the content.
"""

import re
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from evslomo.core import Size
from evslomo.rig.geometry import Geometry, Lens, centre

_EVENT_TOPIC = re.compile("event|dvs|davis|prophesee|e2vid|e2calib|reconstruct", re.IGNORECASE)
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
        raise ValueError("a 3x3 matrix of nine numbers was expected") from None


def lens(matrix: ArrayLike, distortion: ArrayLike, fisheye: bool = False) -> Lens:
    terms = np.trim_zeros(np.array(distortion, float).ravel(), "b")
    count = 4 if fisheye else 8
    if len(terms) > count:
        raise ValueError(f"only {count} distortion terms are supported")
    return Lens(
        np.array(matrix, float).reshape(3, 3), np.pad(terms, (0, count - len(terms))), fisheye
    )


def from_kalibr(text: str, event_size: Size, frame_size: Size) -> Geometry:
    """A camchain. The cameras are told apart by resolution, and then by topic."""
    import yaml

    try:
        chain = yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise ValueError(f"it is not valid YAML: {error}") from error
    cameras = [
        chain[f"cam{n}"] for n in range(sum(key.startswith("cam") for key in map(str, chain)))
    ]
    turns = [np.eye(3)]
    for camera in cameras[1:]:
        turns.append(np.array(camera["T_cn_cnm1"], float)[:3, :3] @ turns[-1])

    def pick(size: Size, events: bool) -> int:
        fits = [n for n, camera in enumerate(cameras) if tuple(camera["resolution"]) == size]
        if len(fits) > 1:
            topics = [str(camera.get("rostopic")) for camera in cameras]
            fits = [n for n in fits if bool(_EVENT_TOPIC.search(topics[n])) == events]
        if len(fits) != 1:
            raise ValueError(
                f"it must have one {size} {'event' if events else 'frame'} camera; where sizes are "
                "equal, only the event camera's rostopic must contain 'event'"
            )
        return fits[0]

    event, frame = pick(event_size, True), pick(frame_size, False)
    lenses = _kalibr_lens(cameras[event]), _kalibr_lens(cameras[frame])
    return _turned(event_size, frame_size, *lenses, turns[frame] @ turns[event].T)


def _kalibr_lens(camera: dict[str, Any]) -> Lens:
    model, distortion = camera["camera_model"], camera["distortion_model"]
    if model != "pinhole" or distortion not in ("radtan", "equidistant", "none"):
        raise ValueError(f"its lens is {model}-{distortion}, not pinhole-radtan or pinhole-equi")
    fx, fy, cx, cy = camera["intrinsics"]
    terms = camera.get("distortion_coeffs", [])
    return lens([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], terms, distortion == "equidistant")


def from_opencv(text: str, event_size: Size, frame_size: Size) -> Geometry:
    """A FileStorage with a homography from events to frames, or the results of stereoCalibrate.

    Camera 1 is the event camera, unless the principal points say otherwise.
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
    lenses = [lens(read("matrix", n), read("distortion", n)) for n in (1, 2)]
    turn = read("rotation")
    turn = cv2.Rodrigues(turn)[0] if turn.size == 3 else matrix(turn)
    points = np.array([each.matrix[:2, 2] for each in lenses])
    middles = np.array([centre(event_size), centre(frame_size)])
    if np.linalg.norm(points[::-1] - middles) < np.linalg.norm(points - middles):
        lenses, turn = lenses[::-1], turn.T
    return _turned(event_size, frame_size, lenses[0], lenses[1], turn)


def _turned(
    event_size: Size, frame_size: Size, event_lens: Lens, frame_lens: Lens, turn: np.ndarray
) -> Geometry:
    """`turn` takes directions from the event camera's axes to the frame camera's."""
    at_infinity = frame_lens.matrix @ turn @ np.linalg.inv(event_lens.matrix)
    return Geometry(event_size, frame_size, at_infinity, event_lens, frame_lens)
