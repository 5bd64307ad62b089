"""What the benchmarks run on: footage that no shipped model was trained on, and a texture."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

import evslomo
from evslomo.core import Events, EventStream, Frame, FrameStream, Recording, Size, Span
from evslomo.imaging.images import resize
from evslomo.io.output import write_frames
from evslomo.simulation.recordings import sensed
from evslomo.simulation.textures import procedural

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("EVSLOMO_TEST_DATA", ROOT.parent / "shared/data"))
INPUTS = ROOT / "build/bench"
KEY_FPS, STEP = 30, 4  # every fourth frame of the footage is a key frame
FOOTAGE = {"moving": "footage/01_dog.mp4", "still": "footage/SinglePerson_cam01.mp4"}
SWAY_STEP_US, SWAY_PERIOD = 10_000, 16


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
        pace = 3 if self.rate_hz else 1  # At its own pace, no threshold gives events enough.
        last = min((len(footage) - 1) // pace, 96)
        order = last - np.abs(np.arange(self.gaps * STEP + 1) % (2 * last) - last)
        images = [self._fitted(image) for image in footage.read(pace * np.arange(order.max() + 1))]
        return FrameStream.from_arrays(
            [images[n] for n in order], np.arange(len(order)) * 1e6 / KEY_FPS / STEP
        )

    def _fitted(self, image: np.ndarray) -> np.ndarray:
        image = np.rot90(image).copy() if image.shape[0] > image.shape[1] else image
        return resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if self.grey else image, self.size)

    def files(self) -> tuple[Path, Path]:
        folder = (
            INPUTS
            / f"{self.size}-{self.camera}-{self.gaps}-{self.rate_hz or 0:.0f}{'-grey' * self.grey}"
        )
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


def swaying(size: Size, count: int) -> Recording:
    """A texture that sways from side to side. One period is kept, so any length costs the same."""
    rng = np.random.default_rng(0)
    texture = resize(procedural(rng), size)
    noise = rng.normal(0, 2, (SWAY_PERIOD, *texture.shape))
    shifts = np.rint(
        size.width / 100 * np.cos(2 * np.pi * np.arange(SWAY_PERIOD + 1) / SWAY_PERIOD)
    )
    clean = [np.roll(texture, int(shift), axis=1) for shift in shifts]
    images = np.clip(clean[:-1] + noise, 0, 255).astype(np.uint8)
    steps = list(
        evslomo.Sensor().watch(Frame(n * SWAY_STEP_US, image) for n, image in enumerate(clean))
    )

    def read_events(span: Span) -> Iterator[Events]:
        for n in range(
            max(span.start_us // SWAY_STEP_US - 1, 0), min(span.end_us // SWAY_STEP_US + 1, count)
        ):
            step = steps[n % SWAY_PERIOD]
            yield Events(
                step.x, step.y, step.t + (n - n % SWAY_PERIOD) * SWAY_STEP_US, step.p
            ).during(span)

    frames = FrameStream.from_arrays(
        [images[n % SWAY_PERIOD] for n in range(count)], SWAY_STEP_US * np.arange(count)
    )
    return Recording("swaying", frames, EventStream(size, read_events))
