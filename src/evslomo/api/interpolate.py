"""Slow motion from a recording."""

from bisect import bisect_left, bisect_right
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, overload

import numpy as np

from evslomo.api.interpolate_options import InterpolateOptions, SaveOptions
from evslomo.api.open import as_recording
from evslomo.checks.switches import Checks
from evslomo.core import DamagedInput, InputError, Recording, warn
from evslomo.io.output import Output, Target
from evslomo.io.shaping import Shaping
from evslomo.models import Model, load_model
from evslomo.models.catalogue import model_files
from evslomo.options import keywords
from evslomo.pipeline import SlowMotion, Summary
from evslomo.pipeline.batch import no_progress
from evslomo.pipeline.cluster import connected
from evslomo.pipeline.deblur import deblurred, with_exposures
from evslomo.pipeline.job import Job, View
from evslomo.pipeline.summary import OutputFrame
from evslomo.pipeline.timeline import Timeline, playback_rate
from evslomo.rig import aligned


class Interpolation(SlowMotion):
    """Slow motion to iterate over, index, turn into an array, show in a notebook or save."""

    playback_fps: float | str | None = None

    @keywords(SaveOptions)
    def save(self, path: str | Path, options: SaveOptions) -> Summary:
        """Write a video or a TIFF stack if `path` ends like one, else a folder of images.

        A long run is written in segments of about `segment_frames`, and the same call carries on
        from those that an interrupted one finished. `workers` processes make the segments, on this
        machine or on the Ray `cluster` at that address. `panels` shows each frame among what went
        into it, and `frame_log` names a CSV file with a row for each frame.
        """
        return self.write(target_of(path, options), options)

    def write(self, target: Target, options: SaveOptions) -> Summary:
        """`save`, with its options as records."""
        target.check(self.recording)
        if not len(self):
            raise InputError(f"There are no frames to write to {target.path}.")
        given_fps = self.playback_fps if options.playback_fps is None else options.playback_fps
        fps = playback_rate(self.recording, given_fps)
        output = Output.plan(target, fps, self.recording, self.times_us, self.scene)
        view: View | None = None
        if options.panels:
            from evslomo.report.panels import panels

            view = panels
        slow = self.part(slice(None))
        slow.explains = bool(options.panels or target.log)
        job = Job(slow, output, view, options.segment_frames)
        with connected(options.workers, options.cluster) as pool:
            self.summary = job.run(pool, options.progress or no_progress)
        return self.summary

    @overload
    def __getitem__(self, index: int) -> OutputFrame: ...

    @overload
    def __getitem__(self, index: slice) -> Self: ...

    def __getitem__(self, index: int | slice) -> OutputFrame | Self:
        """One frame, which is made now; or a slice of the frames, which are not."""
        if isinstance(index, slice):
            if (index.step or 1) < 0:
                raise InputError("Frames are made forwards.", "Reverse a list or array of them.")
            return self.part(index)
        number = range(len(self))[index]
        [frame] = self.part(slice(number, number + 1))
        return frame

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        """All images, as (N, H, W) or (N, H, W, 3)."""
        if copy is False:
            raise ValueError("The frames do not exist yet, so an array of them is always new.")
        images = np.empty(0, dtype)
        for number, frame in enumerate(self):
            if not number:
                images = np.empty((len(self), *frame.image.shape), dtype or frame.image.dtype)
            images[number] = frame.image
        return images

    def __repr__(self) -> str:
        return f"<Interpolation of {self.recording.name}: {len(self)} frames>"

    def _repr_html_(self) -> str:
        from evslomo.report.notebook import MOST_FRAMES, video_html

        shown = self[:MOST_FRAMES]
        fps = playback_rate(self.recording, self.playback_fps)
        return video_html(shown, fps, f"{len(shown)} of {len(self)} frames")


def target_of(path: str | Path, options: SaveOptions) -> Target:
    log = Path(options.frame_log) if options.frame_log else None
    codec = options.codec and options.codec.lower()
    return Target(Path(path), options.overwrite, options.image_format, codec, log)


@keywords(InterpolateOptions)
def interpolate(recording: Recording | str | Path, options: InterpolateOptions) -> Interpolation:
    """The slow motion of a recording or a path: frames that are made as they are asked for.

    Give one of `factor` (times the input's median rate; 8 by default), `fps` (frames per second
    of scene time) and `times` (microseconds on the frames' clock, or a file of them). `ramp` is
    "auto", or rows of seconds and speeds, or a file of them. `crop` is (x, y, width, height).

    `deblur` sharpens the key frames first; `exposure_us` is for files that do not state it.
    `adapt` tunes the model on this recording for that many minutes, and `save_model` names a new
    file for the result, if it wins.
    """
    return slow_motion(as_recording(recording, options), options)


def slow_motion(recording: Recording, options: InterpolateOptions) -> Interpolation:
    """The window decides only the output times. All else comes from the whole recording."""
    keys, checks = recording.whole.key_frames, Checks.without(options.no_check or ())
    shaping = Shaping.of(
        keys.size, keys.times_us[0], options.crop, options.scale, options.gain, options.stamp
    )
    timeline = Timeline(options.factor, options.fps, options.times, options.ramp)
    times_us = None if timeline.needs_events else timeline.times_us(recording, options.playback_fps)
    if options.save_model and options.adapt is None:
        raise InputError("--save-model is for an adapted model.", "Add --adapt MINUTES.")
    model = load_model(options.model, options.device, options.quality)

    def estimated(basis: Recording) -> Interpolation:
        if options.exposure_us is not None:  # Alignment allows for the blur.
            basis = with_exposures(basis, options.exposure_us)
        basis, times = aligned(basis, options.rig), times_us
        if times is None:
            times = timeline.times_us(basis.between(*recording.window_us), options.playback_fps)
        tuned = model if options.adapt is None else adapted(model, [basis], options)
        if deblurs := options.deblur or options.exposure_us is not None:
            basis = deblurred(basis, options.exposure_us)
        slow = Interpolation(basis, times, tuned, checks=checks, shaping=shaping)
        slow.playback_fps, slow.deblurs = options.playback_fps, deblurs
        return slow

    whole = recording.whole.with_files(*named_files(options))
    if not recording.window:
        return estimated(whole)
    try:
        return estimated(whole)[:]  # Slicing makes the last of the estimates.
    except DamagedInput as damage:
        slow = estimated(_around(whole, *recording.window_us))[:]
        warn(f"{str(damage).splitlines()[0]} So the estimates come from --start to --end alone.")
        return slow


def named_files(options: InterpolateOptions) -> list[object]:
    """The options that may name files which the job reads."""
    return [options.times, options.ramp, options.rig, *model_files(options.model)]


def _around(recording: Recording, first_us: int, last_us: int) -> Recording:
    """The recording with only the gaps that those times reach into."""
    keys = recording.key_frames
    first = min(bisect_right(keys.times_us, first_us) - 1, len(keys) - 2)
    last = max(bisect_left(keys.times_us, last_us), first + 1)
    return replace(recording, frames=keys.select(range(first, last + 1)))


def adapted(model: Model, recordings: list[Recording], options: InterpolateOptions) -> Model:
    """The model after `options.adapt` minutes on aligned recordings, or as saved by that before."""
    from evslomo.api.adapt import adapt

    assert options.adapt is not None
    existed = options.save_model and Path(options.save_model).exists()
    try:
        return adapt(recordings, options.save_model, minutes=options.adapt, model=model)[0]
    except InputError as error:
        if not existed:
            raise
        raise InputError(
            f"{options.save_model} is from another job, and --save-model never replaces a file.",
            "Choose another name, or pass that file to --model to use it.",
        ) from error
