"""Slow motion from a recording."""

from collections.abc import Iterable
from pathlib import Path

from numpy.typing import ArrayLike

from evslomo.core import InputError, Recording
from evslomo.io.output import ImageFormat, Output
from evslomo.io.tables.times import read_times
from evslomo.models import Model, load_model
from evslomo.pipeline import SlowMotion, Summary, output_times
from evslomo.pipeline.batch import Progress, no_progress
from evslomo.pipeline.cluster import connected
from evslomo.pipeline.deblur import deblurred
from evslomo.pipeline.job import Job, View
from evslomo.rig import Rig, aligned


class Interpolation(SlowMotion):
    """Slow motion to iterate over or to save."""

    def save(
        self,
        path: str | Path,
        *,
        playback_fps: float | None = None,
        image_format: ImageFormat = "png",
        panels: bool = False,
        overwrite: bool = False,
        workers: int | None = None,
        cluster: str | None = None,
        segment_frames: int | None = None,
        inputs: Iterable[str | Path | None] = (),
        progress: Progress = no_progress,
    ) -> Summary:
        """Write a video if `path` has a video extension, else a folder of images.

        A long run is written in segments of about `segment_frames`, and the same call carries on
        from those that an interrupted one finished. `workers` processes make the segments, on this
        machine or on the Ray `cluster` at that address. `panels` shows each frame among what went
        into it. `inputs` are the paths that `overwrite` must spare.
        """
        fps = 1e6 / self.recording.key_frames.interval_us if playback_fps is None else playback_fps
        output = Output.plan(
            path, fps, overwrite, self.recording, self.times_us, image_format, inputs
        )
        view: View | None = None
        if panels:
            from evslomo.report import panels as comparison

            view = comparison.panels
        job = Job(self, output, view, segment_frames)
        with connected(workers, cluster) as pool:
            self.summary = job.run(pool, progress)
        return self.summary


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
    deblur: bool = False,
    exposure_us: int | None = None,
    adapt: float | None = None,
    save_model: str | Path | None = None,
) -> Interpolation:
    """The recording's slow motion: an iterable of frames, which are made as they are asked for.

    Give one of `factor` (times the input's median rate; 8 by default), `fps` (frames per second
    of scene time) and `times` (microseconds on the frames' clock, or a file of them).

    `deblur` sharpens the key frames first; `exposure_us` is for files that do not state it.
    `adapt` tunes the model on this recording for that many minutes, and `save_model` names a new
    file for the result, if it wins.
    """
    times_us = read_times(times) if isinstance(times, str | Path) else times
    timeline = output_times(recording.key_frames, factor, fps, times_us)
    loaded = model if isinstance(model, Model) else load_model(model, device, quality)
    if save_model and adapt is None:
        raise InputError("--save-model is for an adapted model.", "Add --adapt MINUTES.")
    if save_model and Path(save_model).exists():
        raise InputError(
            f"{save_model} already exists, and --save-model never replaces a file.",
            "Choose another name, or pass that file to --model to use it.",
        )
    recording = aligned(recording, rig)
    if adapt is not None:
        from evslomo.api.adapt import adapt as adapted

        loaded, _ = adapted(recording, save_model, minutes=adapt, model=loaded, rig="none")
    if deblur or exposure_us is not None:
        recording = deblurred(recording, exposure_us)
    return Interpolation(recording, timeline, loaded, "none")
