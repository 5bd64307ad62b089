"""A recording with enough gaps for several segments, and ways to interrupt and compare runs."""

import numpy as np
from imperfect import texture

from evslomo.core import Events, Frame, Recording
from evslomo.io.images import list_images, read_image
from evslomo.io.video.reader import read_video
from evslomo.simulation.sensor import Sensor

GAPS, GAP_US = 12, 40_000
QUIET_GAP = 1


def pan():
    """48x32 frames that move by 2 px in each gap. One gap has lost its events."""
    wide = texture(0, (32, 48 + 2 * GAPS)).astype(np.float32)
    steps = [Frame(x * GAP_US // 2, wide[:, x : x + 48].copy()) for x in range(2 * GAPS + 1)]
    events = Events.concatenate(Sensor(noise_hz=0).watch(steps))
    images = [frame.image.astype(np.uint8) for frame in steps[::2]]
    heard = events[events.t // GAP_US != QUIET_GAP]
    return Recording.from_arrays(images, np.arange(GAPS + 1) * GAP_US, heard)


class Watch:
    """A progress display that notes how many frames are to be made, and may press Ctrl-C."""

    def __init__(self, stop_at=None):
        self.stop_at = stop_at

    def __call__(self, items, total, label):
        self.total = total
        for n, item in enumerate(items):
            if n == self.stop_at:
                raise KeyboardInterrupt
            yield item


def images(path):
    if path.is_dir():
        return np.array([read_image(file) for file in list_images(path)])
    return np.array([frame.image for frame in read_video(path).frames])


def names(folder):
    return sorted(path.name for path in folder.iterdir())
