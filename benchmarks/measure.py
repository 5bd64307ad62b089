"""Timing whole processes, on inputs made from footage that no shipped model was trained on."""

import os
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

import evslomo
from evslomo.core import FrameStream, Recording, Size
from evslomo.io.output import write_frames
from evslomo.signal.images import resize
from evslomo.simulation.recordings import sensed

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("EVSLOMO_TEST_DATA", ROOT.parent / "shared/data"))
INPUTS = ROOT / "build/bench"
EVSLOMO = [sys.executable, "-m", "evslomo"]
KEY_FPS, STEP = 30, 4  # every fourth frame of the footage is a key frame
FOOTAGE = {"moving": "footage/01_dog.mp4", "still": "footage/SinglePerson_cam01.mp4"}

# A child's peak memory starts from its parent's, so a small process stands in between.
_STOPWATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def timed(*command: object) -> tuple[float, float]:
    """A process's seconds and peak megabytes."""
    words = [sys.executable, "-c", _STOPWATCH, *map(str, command)]
    run = subprocess.run(words, capture_output=True, text=True)
    if run.returncode:
        raise SystemExit(run.stderr)
    seconds, peak = map(float, run.stdout.split())
    return seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)


@dataclass(frozen=True)
class Clip:
    """A video of key frames and a file of simulated events, made once and kept in build/bench.

    `rate_hz` is the event rate to aim for; without it the sensor has its usual threshold.
    """

    size: Size
    camera: str = "moving"
    gaps: int = 24
    rate_hz: float | None = None
    grey: bool = False

    def film(self) -> FrameStream:
        """All frames, the withheld ones too. Short footage runs to and fro."""
        path = DATA / FOOTAGE[self.camera]
        source = (
            evslomo.open(path) if path.exists() else evslomo.simulate(size=(960, 540), frames=97)
        )
        footage = source.key_frames
        last = min(len(footage), 97) - 1
        order = last - np.abs(np.arange(self.gaps * STEP + 1) % (2 * last) - last)
        images = [self._fitted(image) for image in footage.read(range(order.max() + 1))]
        return FrameStream.from_arrays(
            [images[n] for n in order], np.arange(len(order)) * 1e6 / KEY_FPS / STEP
        )

    def _fitted(self, image: np.ndarray) -> np.ndarray:
        image = np.rot90(image).copy() if image.shape[0] > image.shape[1] else image
        return resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if self.grey else image, self.size)

    def files(self) -> tuple[Path, Path]:
        folder = INPUTS / f"{self.size}-{self.camera}-{self.gaps}-{self.rate_hz or 0:.0f}"
        video, events = folder / "keys.mp4", folder / "events.h5"
        if not events.exists():
            film, sensor = self.film(), evslomo.Sensor(0.3, 0.3)
            for _ in range(3 if self.rate_hz else 0):
                sample = film.select(range(min(len(film), 49)))
                rate_hz = sum(map(len, sensed(sample, sensor))) / sample.times_us[-1] * 1e6
                threshold = max(sensor.on * (rate_hz / self.rate_hz) ** 0.7, 0.01)
                sensor = replace(sensor, on=threshold, off=threshold)
            write_frames(film.select(range(0, len(film), STEP)), video, fps=KEY_FPS, overwrite=True)
            evslomo.convert(Recording("events", events=sensed(film, sensor)), events)
        return video, events

    def arguments(self) -> list[object]:
        video, events = self.files()
        return [video, "--events", events]
