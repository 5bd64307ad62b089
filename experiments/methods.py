"""Scoring a model, or ffmpeg, through `evslomo.evaluate`."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import evslomo
from evslomo.core import Recording
from evslomo.io.images import list_images, read_image, write_images
from evslomo.models import Model
from evslomo.scoring.protocols import Protocol
from evslomo.scoring.withhold import withhold
from experiments.store import Record

_MEASURES = ("psnr", "ssim", "moving_psnr", "colour_error")
Method = Model | None
"""None stands for ffmpeg's `minterpolate`."""


@contextmanager
def _minterpolated(scene: Recording, skip: int) -> Iterator[Path]:
    """A folder of every frame from the first key frame to the last."""
    keys, step = withhold(scene, skip)[0].key_frames, skip + 1
    # The filter stops short of the last key frame unless more follow, and skips what it
    # takes for scene cuts.
    graph = (
        "format=yuv444p,tpad=stop=2:stop_mode=clone,"
        f"minterpolate=fps={step}:mc_mode=aobmc:me_mode=bidir:vsbmc=1:scd=none"
    )
    with TemporaryDirectory() as scratch, TemporaryDirectory() as made:
        write_images(keys, given := Path(scratch, "keys"))
        reading = ["-nostdin", "-v", "error", "-framerate", "1", "-i", f"{given}/%06d.png"]
        writing = ["-frames:v", str((len(keys) - 1) * step + 1), f"{made}/%06d.png"]
        subprocess.run(["ffmpeg", *reading, "-vf", graph, *writing], check=True)
        yield Path(made)


def score(method: Method, scenes: list[Recording], skip: int, share: float = 1.0) -> list[Record]:
    """A row for each scene that is long enough, with the given share of its events."""
    protocol, rows = Protocol("default", (skip,), event_shares=(share,)), []
    for scene in scenes:
        if len(scene.key_frames) < protocol.frames_needed(skip):
            continue
        if method is None:
            with _minterpolated(scene, skip) as folder:
                done = evslomo.evaluate(scene, protocol=protocol, models=["fade"], folders=[folder])
        else:
            done = evslomo.evaluate(scene, protocol=protocol, models=[method])
        record = done.records()[-1]
        measures = {name: record[name] and round(record[name], 4) for name in _MEASURES}
        rows.append(
            {"scene": scene.name, "skip": skip, "events": share, **measures}
            | {name: record[name] for name in ("frames", "fallback_gaps", "parameters")}
            | {"ms_per_frame": record["ms_per_frame"] and round(record["ms_per_frame"], 1)}
        )
    return rows


def rebuilt(method: Method, scene: Recording, skip: int, index: int) -> np.ndarray:
    """What the method makes of the scene's withheld frame `index`."""
    if method is None:
        with _minterpolated(scene, skip) as folder:
            return read_image(list_images(folder)[index])
    times_us = scene.key_frames.times_us[[index]]
    [frame] = evslomo.interpolate(withhold(scene, skip)[0], times=times_us, model=method)
    return frame.image
