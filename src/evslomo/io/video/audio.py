"""Sound, carried from the source video to an output that plays at the scene's own speed."""

from collections.abc import Generator
from contextlib import ExitStack, closing, suppress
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
_MOST_CHANNELS = 8  # of AAC, Opus and FLAC
_OPUS_LAYOUTS = {3: "3.0", 4: "quad"}  # Opus refuses the usual layouts for these counts.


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
            sources = [s.codec_context and (s.rate, s.channels) for s in container.streams.audio]
        for number, source in enumerate(sources):
            if not source or source[1] > _MOST_CHANNELS:
                fault = f"more than {_MOST_CHANNELS} channels" if source else "an unknown codec"
                warn(f"Sound track {number + 1} of {sound.video} has {fault}, and is left out.")
                continue
            rate, channels = source
            rate = rate if rate in (av.Codec(codec, "w").audio_rates or [rate]) else 48_000
            layout = _OPUS_LAYOUTS.get(channels) if codec == "libopus" else None
            track = output.add_stream(codec, rate, layout=layout or f"{channels}c")
            assert isinstance(track, av.AudioStream)
            track.bit_rate = _BITS_PER_CHANNEL * channels
            self._tracks.append((track, stack.enter_context(closing(_excerpt(sound, number)))))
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


def _excerpt(sound: Sound, number: int) -> Generator[av.AudioFrame, None, None]:
    """A track, cut to the sample and moved to start at 0, with silence where it has none."""
    with opened(sound.video) as container, suppress(av.EOFError):
        source, graph = container.streams.audio[number], av.filter.Graph()
        graph.link_nodes(
            graph.add_abuffer(template=source),
            graph.add("atrim", f"start={sound.start_s:.6f}:end={sound.end_s:.6f}"),
            graph.add("asetpts", f"PTS-({sound.start_s:.6f})/TB"),
            graph.add("aresample", "async=1:first_pts=0"),
            graph.add("abuffersink"),
        ).configure()
        for frame in chain(container.decode(source), [None]):
            graph.push(frame)
            with suppress(av.BlockingIOError):
                while True:
                    yield cast(av.AudioFrame, graph.pull())
