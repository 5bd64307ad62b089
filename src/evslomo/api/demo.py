"""A demonstration that needs no files."""

from pathlib import Path

import numpy as np

from evslomo.api.interpolate import interpolate
from evslomo.core import Events, EventStream, Frame, Recording
from evslomo.io.formats.scene_writer import SCENE_FILES, write_scene
from evslomo.io.images import write_image
from evslomo.io.output import write_frames
from evslomo.io.staging import staged
from evslomo.report.panels import side_by_side
from evslomo.scoring.metrics import psnr
from evslomo.simulation.clips import GAP_US
from evslomo.simulation.recordings import filmed, sensed
from evslomo.simulation.sensor import Sensor
from evslomo.simulation.showcase import showcase

_GAPS, _FACTOR, _LOOKS = 9, 16, 64  # the sensor looks at the scene `_LOOKS` times a gap
_METHODS = {"frames only": "flow", "evslomo": "guided"}
_FILES = rf"demo\.(mp4|png)|scene/({SCENE_FILES})"


def demo(
    output: str | Path = "demo", *, overwrite: bool = False, device: str | None = None
) -> dict[str, float]:
    """Render a scene, simulate its events and slow it down. Returns each method's PSNR in dB.

    The folder gets `demo.mp4`, one frame of it as `demo.png`, and the input as `scene/`.
    """
    with staged(output, overwrite, holds=_FILES) as folder:
        scene, times_us = showcase(), np.linspace(0, _GAPS * GAP_US, _GAPS * _LOOKS + 1)
        film = filmed(lambda time_us: scene.draw(time_us / GAP_US), scene.size, times_us)
        events = EventStream.from_events(Events.concatenate(sensed(film, Sensor())), scene.size)
        recording = Recording("demo", film.select(range(0, len(film), _LOOKS)), events)
        truths = list(film.select(range(0, len(film), _LOOKS // _FACTOR)))
        results = {
            label: [
                f.image for f in interpolate(recording, factor=_FACTOR, model=model, device=device)
            ]
            for label, model in _METHODS.items()
        }

        pictures = []
        for n, truth in enumerate(truths):
            views = {"input": truths[n - n % _FACTOR].image}
            views |= {label: images[n] for label, images in results.items()} | {
                "truth": truth.image
            }
            caption = f"{truth.time_us / 1000:5.1f} ms, {_FACTOR} times slower, simulated events"
            pictures.append(Frame(truth.time_us, side_by_side(views, caption)))
        folder.mkdir()
        write_frames(pictures, folder / "demo.mp4", fps=1e6 / GAP_US)
        write_image(pictures[3 * _FACTOR + 3 * _FACTOR // 8].image, folder / "demo.png")
        write_scene(recording, folder / "scene")

    new = [n for n in range(len(truths)) if n % _FACTOR]
    return {
        label: float(np.mean([psnr(images[n], truths[n].image) for n in new]))
        for label, images in results.items()
    }
