"""Rewriting a recording in a plain, seekable form, or its events as a video."""

from dataclasses import fields, replace
from pathlib import Path

import numpy as np

from evslomo.api.convert_options import ConvertOptions, EventVideoOptions
from evslomo.api.open import as_recording
from evslomo.core import ALL_TIME, Frame, InputError, Recording, Span, Triggers, warn
from evslomo.io.excerpt import events_during
from evslomo.io.formats.hdf5.writer import write_hdf5
from evslomo.io.formats.scene_writer import SCENE_FILES, write_scene
from evslomo.io.output import Output, Target
from evslomo.io.scene_time import SceneTime, positive
from evslomo.io.shaping import Shaping
from evslomo.io.staging import check_output, names_a_file
from evslomo.options import keywords
from evslomo.report.event_video import event_frames
from evslomo.rig import aligned

_PLAYBACK_FPS = 30


@keywords(ConvertOptions)
def convert(recording: Recording | str | Path, output: str | Path, options: ConvertOptions) -> None:
    """Write frames, exposures, events and triggers, by default just as they are.

    An `output` that ends in .h5 or .hdf5 is an HDF5 file, and one without such an ending a scene
    folder. With a `rig` file or "auto", events are aligned to the frames first. `trim` leaves out
    the events before and after the frames; by default it does if `start` or `end` is given.

    An `output` that ends like a video shows the events, `fps` times in a second of scene time.
    """
    rewrite(recording, Path(output), options)


def rewrite(source: Recording | str | Path, output: Path, options: ConvertOptions) -> None:
    """`convert`, with its options as a record."""
    if (target := Target(output, options.overwrite)).container:
        _write_event_video(source, target, options)
        return
    hdf5 = output.suffix.lower() in (".h5", ".hdf5")
    if not hdf5 and names_a_file(output):
        raise InputError(
            f"{output}: a recording cannot be written as a {output.suffix} file.",
            "Name a .h5 file, or a folder, which will hold images/ and events.npz.",
        )
    for field in fields(EventVideoOptions):
        if getattr(options, field.name) != field.default:
            option = "--" + field.name.replace("_", "-")
            raise InputError(f"{option} is for a video of the events.", "Name one, such as a.mp4.")
    recording = as_recording(source, options)
    holds = None if hdf5 else SCENE_FILES
    check_output(output, options.overwrite, recording, options.rig, holds=holds)
    if recording.unread:
        warn(f"{output} will lack {', '.join(recording.unread)}; keep {recording.name} for that.")
    (write_hdf5 if hdf5 else write_scene)(_chosen(recording, options), output, options.overwrite)


def _chosen(source: Recording, options: ConvertOptions) -> Recording:
    """The recording as it is to be stored: aligned, trimmed, and with its own pixel values."""
    if source.window and not source.frames:
        raise InputError(f"{source.name} has no frame between --start and --end.", "Widen them.")
    recording = aligned(source, options.rig)
    if recording.events is not source.events and source.triggers:
        warn(f"The triggers of {source.name} were left out, as its events moved to another clock.")
        recording = replace(recording, triggers=Triggers())
    if not (frames := recording.frames):
        return recording
    # A separate file of events may be on another clock, where the frames' times mean nothing.
    one_clock = options.events is None or options.rig != "none"
    windowed = (options.start, options.end) != (None, None)
    if (one_clock and windowed) if options.trim is None else options.trim:
        start_us = frames.times_us[0] - frames.exposures_us[0] // 2
        end_us = frames.times_us[-1] + frames.exposures_us[-1] // 2
        recording = events_during(recording, Span(int(start_us), int(end_us) + 1))
    return replace(recording, frames=frames.map(frames.as_stored))


def _write_event_video(
    source: Recording | str | Path, target: Target, options: ConvertOptions
) -> None:
    if options.fps is None:
        raise InputError(
            f"{target.path} names a video, in which convert draws the events.",
            "Say how many pictures a second with --fps 1000. For the frames, use interpolate.",
        )
    fps = positive(options.fps, "--fps")
    given = options.playback_fps
    playback_fps = positive(_PLAYBACK_FPS if given is None else given, "--playback-fps")
    if fps > 1e6:
        raise InputError("The pictures would be under 1 µs apart.", "Lower --fps.")
    recording = as_recording(source, replace(options, start=None, end=None))
    target.check(recording, options.rig)
    stream = aligned(recording, options.rig).events
    if not stream or not (first := next(filter(len, stream), None)):
        raise InputError(f"{recording.name} holds no events.", "Name them with --events.")

    keys = recording.whole.frames
    on_frames_clock = keys and (options.events is None or options.rig != "none")
    origin_us = int(keys.times_us[0] if keys and on_frames_clock else first.t[0])
    span = Span(origin_us, ALL_TIME.end_us)
    if recording.window and on_frames_clock:
        span = Span(*recording.window_us)
    ends = zip((options.start, options.end), span, strict=True)
    span = Span(*(own if s is None else _time_us(origin_us, s) for s, own in ends))

    shaping = Shaping.of(
        stream.size, origin_us, options.crop, options.scale, options.gain, options.stamp
    )
    pictures = event_frames(stream, span, 1e6 / fps)
    frames = (Frame(p.time_us, shaping(p.image, p.time_us)) for p in pictures)
    output = Output.plan(target, playback_fps, None, None, SceneTime(origin_us, span.start_us, fps))
    with target.staged() as draft:
        output.write(frames, draft)


def _time_us(origin_us: int, seconds: float) -> int:
    if np.isnan(seconds):
        raise InputError("--start and --end must be numbers.")
    return origin_us + round(np.clip(seconds * 1e6, 0, ALL_TIME.end_us / 2))
