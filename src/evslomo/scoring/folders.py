"""Another tool's output, matched to the withheld frames."""

from pathlib import Path

import cv2
import numpy as np

from evslomo.core import FrameStream, InputError, Size
from evslomo.core.recording import KEY_US
from evslomo.imaging.images import resize, to_8bit
from evslomo.io.images import list_images, read_image
from evslomo.io.tables.times import check_times, read_times


def match_folder(folder: Path, frames: FrameStream, scored: np.ndarray) -> list[Path]:
    """The image that stands for each `scored` index of `frames`.

    A `timestamp.txt` decides. Without one, the folder holds the scored frames alone, or every
    frame of the recording up to the last key frame or later. Anything else could be misread, and
    is refused.
    """
    paths = list_images(folder) if folder.is_dir() else []
    if not paths:
        raise InputError(
            f"{folder} is not a folder of images.",
            "Give --folder the other tool's frames, in a subfolder for each of several scenes.",
        )
    listed = folder / "timestamp.txt"
    if listed.is_file():
        times, wanted = read_times(listed), frames.times_us[scored]
        check_times(listed, times, folder, len(paths))
        found = np.searchsorted(times, wanted - KEY_US).clip(max=len(times) - 1)
        if len(missing := wanted[np.abs(times[found] - wanted) > KEY_US]):
            raise InputError(
                f"{listed} lacks {len(missing)} of the {len(wanted)} withheld frames' times, "
                f"first {missing[0]}.",
                "Check --skip, or remove the file to match the images by their order.",
            )
        return [paths[n] for n in found]
    if len(paths) == len(scored):
        return paths
    last = int(scored[-1]) + 1
    if last < len(paths) <= len(frames):
        return [paths[n] for n in scored]
    raise InputError(
        f"{folder} has {len(paths)} images, but there are {len(scored)} withheld frames, "
        f"or {last + 1} with the key frames.",
        "Check --skip, or add a timestamp.txt with each image's time in microseconds.",
    )


def read_like(path: Path, like: np.ndarray, recorded: Size) -> np.ndarray:
    """An image with the size and channels of `like`, from that size or the `recorded` one."""
    image = read_image(path)
    if Size.of(image) not in (Size.of(like), recorded):
        raise InputError(
            f"{path} is {Size.of(image)} but the frames are {recorded}.",
            "Crop any padding from it, or make it again at the frames' size.",
        )
    if image.ndim != like.ndim:
        image = cv2.cvtColor(image, cv2.COLOR_GRAY2RGB if like.ndim == 3 else cv2.COLOR_RGB2GRAY)
    return to_8bit(resize(image, Size.of(like)))
