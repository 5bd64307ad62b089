"""Sound, carried from the source video to an output that plays at the scene's own speed."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import cast

import av
import numpy as np
from av.container import OutputContainer

from evslomo.core import warn
from evslomo.io.video.index import VideoIndex, opened

_BITS_PER_CHANNEL = 128_000


@dataclass(frozen=True)
class Sound:
    """The stretch of a video's sound that goes with the output, on the container's clock."""

    video: Path
    start_s: float
    end_s: float


def matching_sound(
    index: VideoIndex, keys_us: np.ndarray, times_us: np.ndarray, fps: float
) -> Sound | None:
    """The sound for frames at `times_us`, or None, with a note, if it would not stay in step.

    `keys_us` are the key frames' times on the same clock, which may not be the video's own.
    """
    video = index.path
    with opened(video) as container:
        if not container.streams.audio:
            return None
    own_us = index.times_us
    if len(keys_us) == len(own_us):
        times_us = np.interp(times_us, keys_us, own_us)
    elif not np.isin(keys_us, own_us).all():
        warn(f"The sound of {video} is left out, as its frames were given other times.")
        return None
    times_s, frame_s = times_us / 1e6, float(np.median(np.diff(own_us))) / 1e6
    lag_s = times_s - times_s[0] - np.arange(len(times_s)) / fps
    if np.abs(lag_s).max() > frame_s * 0.49:
        warn(
            f"The sound of {video} is left out, as the output does not play at the scene's speed. "
            "To keep it, set --playback-fps to the output's rate in scene time."
        )
        return None
    return Sound(video, index.start_s + times_s[0], index.start_s + times_s[-1] + frame_s)


class SoundTracks:
    """Encodes each track of a `Sound` into a container, in step with the picture."""

    def __init__(self, sound: Sound, output: OutputContainer, codec: str, stack: ExitStack) -> None:
        self._output = output
        self._tracks = []
        with opened(sound.video) as container:
            count = len(container.streams.audio)
        for number in range(count):
            source = stack.enter_context(opened(sound.video)).streams.audio[number]
            if source.codec_context is None:
                warn(f"Sound track {number + 1} of {sound.video} has an unknown codec; left out.")
                continue
            rates = av.Codec(codec, "w").audio_rates or [source.rate]
            rate = source.rate if source.rate in rates else 48_000
            track = output.add_stream(codec, rate, layout=f"{source.channels}c")
            assert isinstance(track, av.AudioStream)
            track.bit_rate = _BITS_PER_CHANNEL * source.channels
            self._tracks.append((track, _excerpt(source, sound)))
        self._written_s = [0.0] * len(self._tracks)

    def write_until(self, time_s: float) -> None:
        for n, (track, frames) in enumerate(self._tracks):
            while self._written_s[n] <= time_s and (frame := next(frames, None)):
                self._written_s[n] = frame.time or 0.0
                self._output.mux(track.encode(frame))

    def finish(self) -> None:
        self.write_until(float("inf"))
        for track, _ in self._tracks:
            self._output.mux(track.encode(None))


def _excerpt(source: av.AudioStream, sound: Sound) -> Iterator[av.AudioFrame]:
    """Cut to the sample and moved to start at 0, with silence where the track has none."""
    graph = av.filter.Graph()
    graph.link_nodes(
        graph.add_abuffer(template=source),
        graph.add("atrim", f"start={sound.start_s:.6f}:end={sound.end_s:.6f}"),
        graph.add("asetpts", f"PTS-({sound.start_s:.6f})/TB"),
        graph.add("aresample", "async=1:first_pts=0"),
        graph.add("abuffersink"),
    ).configure()
    assert isinstance(source.container, av.container.InputContainer)
    with suppress(av.EOFError):
        for frame in chain(source.container.decode(source), [None]):
            graph.push(frame)
            with suppress(av.BlockingIOError):
                while True:
                    yield cast(av.AudioFrame, graph.pull())
