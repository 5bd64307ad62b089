"""Slow motion from a recording."""

from pathlib import Path

from numpy.typing import ArrayLike

from evslomo.core import Recording
from evslomo.io.text import read_times
from evslomo.models import Model, load_model
from evslomo.pipeline import SlowMotion, output_times
from evslomo.rig import Rig


def interpolate(
    recording: Recording,
    *,
    factor: float | None = None,
    fps: float | None = None,
    times: ArrayLike | str | Path | None = None,
    model: str | Path | Model = "guided",
    quality: str = "standard",
    device: str | None = None,
    rig: str | Path | Rig = "auto",
) -> SlowMotion:
    """The recording's slow motion: an iterable of frames, which are made as they are asked for.

    Give one of `factor` (times the input's median rate; 8 by default), `fps` (frames per second
    of scene time) and `times` (microseconds on the frames' clock, or a file of them).
    """
    times_us = read_times(times) if isinstance(times, str | Path) else times
    timeline = output_times(recording.key_frames, factor, fps, times_us)
    loaded = model if isinstance(model, Model) else load_model(model, device, quality)
    return SlowMotion(recording, timeline, loaded, rig)
