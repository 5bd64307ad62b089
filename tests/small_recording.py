"""Four flat frames and random events, for readers and writers to give back unchanged."""

import cv2
import numpy as np
from event_files import rows, some_events

from evslomo.core import Size

SIZE = Size(64, 48)
TIMES = np.array([1_000_000, 1_040_000, 1_080_000, 1_120_000])
EVENTS = some_events(2000, 1_000_000, 120_000, SIZE)
IMAGES = [np.full((*SIZE.shape, 3), (n, 100, 200), np.uint8) for n in range(4)]


def assert_whole(recording):
    assert rows(recording) == rows(EVENTS)
    assert recording.events.size == SIZE
    assert recording.frames.times_us.tolist() == TIMES.tolist()
    assert np.array_equal([frame.image for frame in recording.frames], IMAGES)


def save_images(folder, times=TIMES, images=IMAGES, names=None):
    folder.mkdir(parents=True, exist_ok=True)
    for n, image in enumerate(images):
        name = names[n] if names else f"{n:06d}.png"
        cv2.imwrite(str(folder / name), image[..., ::-1] if image.ndim == 3 else image)
    if times is not None:
        np.savetxt(folder / "timestamp.txt", times, "%d")
    return folder
