"""The recordings that are scored."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import cast

import numpy as np

import evslomo
from evslomo.core import Events, EventStream, FrameStream, Recording, Size
from evslomo.scoring.protocols import PROTOCOLS
from evslomo.scoring.scenes import find_scenes
from evslomo.simulation.clips import Shape
from evslomo.simulation.recordings import filmed, sensed
from evslomo.simulation.scenes import Layer, Scene
from evslomo.simulation.sensor import Sensor
from evslomo.simulation.showcase import showcase, wheel
from evslomo.simulation.subjects import subject_clip
from experiments.plan import SKIP, SUBJECTS, WHEELS

_SIZE, _RADIUS_PX = Size(160, 160), 68
_GAPS = 4
_LOOKS = 64  # a gap, so that the rim moves less than a pixel between two looks of the sensor
_SUBJECTS_PX = 192


def dataset(root: Path, frames: int) -> list[Recording]:
    """The first `frames` frames of each scene under `root`, or all of them for 0."""
    scenes = []
    for name, path in find_scenes([root], PROTOCOLS["default"]).items():
        recording = evslomo.open(cast(Path, path))
        kept = range(len(recording.key_frames))[: frames or None]
        scenes.append(replace(recording, name=name, frames=recording.key_frames.select(kept)))
    return scenes


@cache
def fast_subjects(number: int) -> Recording:
    """One gap of things that fly, spin, vibrate and spray. No training run draws this seed."""
    shape = Shape(_SUBJECTS_PX, truths=SKIP)
    clip = subject_clip([], shape, np.random.default_rng([0, 2, 0, 0, number]))
    gap = clip.gap
    frames = [gap.first, *clip.truths, gap.last]
    stream = FrameStream.from_arrays([f.image for f in frames], [f.time_us for f in frames])
    events = replace(EventStream.from_events(gap.events, gap.grid), mask=gap.mask)
    return Recording(f"{SUBJECTS}/{number}", stream, events, aligned=True)


@cache
def spinning_wheel(name: str) -> Recording:
    """The demo's wheel at a steady speed, with `SKIP` true frames between its key frames."""
    rpm, fps = WHEELS[name]
    centre, rigid = np.array(_SIZE) / 2, np.zeros((*_SIZE.shape, 2), np.float32)
    wall = Layer(showcase().layers[0].texture, lambda _: np.array([*centre, 0, 0, 0]), rigid)
    spokes = Layer(
        wheel(_RADIUS_PX), lambda s: np.array([*centre, 2 * np.pi * s * rpm / 60, 0, 0]), rigid
    )
    scene = Scene(_SIZE, [wall, spokes])
    times_us = np.linspace(0, _GAPS * 1e6 / fps, _GAPS * _LOOKS + 1)
    film = filmed(lambda time_us: scene.draw(time_us / 1e6), _SIZE, times_us)
    events = EventStream.from_events(Events.concatenate(sensed(film, Sensor())), _SIZE)
    return Recording(name, film.select(range(0, len(film), _LOOKS // (SKIP + 1))), events)
