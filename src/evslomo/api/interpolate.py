"""Slow motion from a recording."""

from pathlib import Path

from evslomo.api.interpolate_options import InterpolateOptions, SaveOptions
from evslomo.api.open import as_recording
from evslomo.core import InputError, Recording
from evslomo.io.output import Output
from evslomo.models import Model, load_model
from evslomo.options import keywords
from evslomo.pipeline import SlowMotion, Summary, output_times
from evslomo.pipeline.batch import no_progress
from evslomo.pipeline.cluster import connected
from evslomo.pipeline.deblur import deblurred
from evslomo.pipeline.job import Job, View
from evslomo.pipeline.timeline import positive
from evslomo.rig import aligned


class Interpolation(SlowMotion):
    """Slow motion to iterate over or to save."""

    @keywords(SaveOptions)
    def save(self, path: str | Path, options: SaveOptions) -> Summary:
        """Write a video if `path` has a video extension, else a folder of images.

        A long run is written in segments of about `segment_frames`, and the same call carries on
        from those that an interrupted one finished. `workers` processes make the segments, on this
        machine or on the Ray `cluster` at that address. `panels` shows each frame among what went
        into it.
        """
        return self.write(path, options)

    def write(self, path: str | Path, options: SaveOptions) -> Summary:
        """`save`, with its options as a record."""
        fps = 1e6 / self.recording.key_frames.interval_us
        if options.playback_fps is not None:
            fps = positive(options.playback_fps, "--playback-fps")
        output = Output.plan(
            path, fps, options.overwrite, self.recording, self.times_us, options.image_format
        )
        view: View | None = None
        if options.panels:
            from evslomo.report import panels as comparison

            view = comparison.panels
        job = Job(self, output, view, options.segment_frames)
        with connected(options.workers, options.cluster) as pool:
            self.summary = job.run(pool, options.progress or no_progress)
        return self.summary


@keywords(InterpolateOptions)
def interpolate(recording: Recording | str | Path, options: InterpolateOptions) -> Interpolation:
    """The slow motion of a recording or a path: frames that are made as they are asked for.

    Give one of `factor` (times the input's median rate; 8 by default), `fps` (frames per second
    of scene time) and `times` (microseconds on the frames' clock, or a file of them).

    `deblur` sharpens the key frames first; `exposure_us` is for files that do not state it.
    `adapt` tunes the model on this recording for that many minutes, and `save_model` names a new
    file for the result, if it wins.
    """
    return slow_motion(as_recording(recording, options), options)


def slow_motion(recording: Recording, options: InterpolateOptions) -> Interpolation:
    """The window decides only the output times. All else comes from the whole recording."""
    times_us = output_times(recording, options.factor, options.fps, options.times)
    model, save_model = _model(options), options.save_model
    if save_model and options.adapt is None:
        raise InputError("--save-model is for an adapted model.", "Add --adapt MINUTES.")
    if save_model and Path(save_model).exists():
        raise InputError(
            f"{save_model} already exists, and --save-model never replaces a file.",
            "Choose another name, or pass that file to --model to use it.",
        )
    whole = recording.whole.with_files(options.times, options.model, options.rig)
    whole = aligned(whole, options.rig)
    if options.adapt is not None:
        from evslomo.api.adapt import adapt

        model, _ = adapt(whole, save_model, minutes=options.adapt, model=model, rig="none")
    if options.deblur or options.exposure_us is not None:
        whole = deblurred(whole, options.exposure_us)
    return Interpolation(whole, times_us, model, "none")


def _model(options: InterpolateOptions) -> Model:
    if isinstance(options.model, Model):
        return options.model
    return load_model(options.model, options.device, options.quality or "standard")
