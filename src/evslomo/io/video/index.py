"""What a video file says of its frames' times, size and colour, short of decoding them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorRange

from evslomo.core import InputError, Size
from evslomo.core.limits import check_frame_size
from evslomo.io.video.colour import RGB, UNSPECIFIED, Look, depth, is_yuv

_DURATION_SLACK_S = 0.25


@contextmanager
def opened(path: Path) -> Iterator[InputContainer]:
    """Open a local video; FFmpeg's complaints, then or later, become one clear message."""
    remedy = "Check that it plays, or convert it with ffmpeg."
    local = {"protocol_whitelist": "file", "pattern_type": "none"}
    try:
        with av.open(f"file:{path}", options=local, metadata_errors="ignore") as container:
            if not container.streams.video:
                raise InputError(f"{path} has no video stream.", remedy)
            yield container
    except av.FFmpegError as error:
        raise InputError(f"{path} is not a readable video: {error.strerror}.", remedy) from error


@dataclass(frozen=True)
class Turn:
    """The quarter turns and mirrorings that a display matrix asks for."""

    transpose: bool = False
    mirror_x: bool = False
    mirror_y: bool = False

    @classmethod
    def of(cls, frame: av.VideoFrame) -> "Turn":
        stored = frame.side_data.get("DISPLAYMATRIX")
        if stored is None:
            return cls()
        # A pixel (x, y) is shown at (a x + c y, b x + d y).
        a, b, _, c, d = np.frombuffer(bytes(stored), np.int32)[:5].tolist()
        return cls(True, c < 0, b < 0) if abs(b) > abs(a) else cls(False, a < 0, d < 0)

    def upright(self, image: np.ndarray) -> np.ndarray:
        turned = image.swapaxes(0, 1) if self.transpose else image
        rows, columns = (-1 if mirror else 1 for mirror in (self.mirror_y, self.mirror_x))
        return np.ascontiguousarray(turned[::rows, ::columns])


@dataclass(frozen=True, eq=False)
class VideoIndex:
    """What is known of a video without decoding it.

    `stamps` are the frames' rising presentation stamps, or None where the container has none and
    frames can only be counted from the start. `keys` are the indices at which decoding can begin.
    `start_s` is the first frame's time on the container's clock. `other_streams` names those beside
    the frames, such as sound.
    """

    path: Path
    stream: int
    times_us: np.ndarray
    stamps: np.ndarray | None
    keys: np.ndarray
    start_s: float
    size: Size
    turn: Turn
    look: Look
    cut_off: bool
    interlaced: bool
    other_streams: tuple[str, ...]


def index_video(path: Path) -> VideoIndex:
    with opened(path) as container:
        stream = container.streams.best("video")
        assert isinstance(stream, av.VideoStream)
        if stream.codec_context is None:
            raise InputError(f"{path} has an unknown codec.", "Convert it with ffmpeg.")
        check_frame_size(Size(stream.width or 1, stream.height or 1), path)
        first = next(container.decode(stream), None)
        if first is None:
            raise InputError(f"{path} holds no frames.", "Check that it plays.")
        rate, tick_s = stream.guessed_rate, stream.time_base
        assert tick_s is not None
        turn, aspect = Turn.of(first), stream.sample_aspect_ratio or Fraction(1)
        number, reorders = stream.index, stream.codec_context.has_b_frames
        others = tuple(
            f"the {'sound' if other.type == 'audio' else other.type} of stream {other.index}"
            for other in container.streams
            if other.index != number
        )

        # These containers store few presentation times or none; FFmpeg's are guesses.
        guessed = container.format.name == "mpeg" or (container.format.name == "avi" and reorders)

    shown, cut_off = _packets(path, number)
    if guessed or first.pts is None or any(pts is None for pts, _ in shown):
        stamps, keys = None, np.zeros(1, np.int64)
        times_s = np.arange(len(shown)) / float(rate or 25)
    else:
        stamps = np.unique([first.pts] + [pts for pts, _ in shown if pts > first.pts])
        keys = np.flatnonzero(np.isin(stamps, [first.pts] + [pts for pts, key in shown if key]))
        keys = keys[:1] if first.format.has_palette else keys  # A seek would lose the palette.
        times_s = _unrounded((stamps - stamps[0]) * float(tick_s), float(tick_s), rate)

    size = Size(first.height, first.width) if turn.transpose else Size(first.width, first.height)
    matrix = UNSPECIFIED if first.colorspace == RGB else first.colorspace
    look = Look(
        matrix if is_yuv(first) else RGB,
        first.color_range == ColorRange.JPEG,
        first.color_primaries or UNSPECIFIED,
        first.color_trc or UNSPECIFIED,
        depth(first),
        1 / aspect if turn.transpose else aspect,
    )
    times_us = np.rint(times_s * 1e6).astype(np.int64)
    return VideoIndex(
        path, number, times_us, stamps, keys, first.time or 0.0, size, turn, look, cut_off,
        first.interlaced_frame, others,
    )  # fmt: skip


def _packets(path: Path, stream: int) -> tuple[list[tuple[Any, bool]], bool]:
    """Each shown frame's stamp and whether it is a key frame; and whether the file ends early."""
    shown, end_s, broken = [], 0.0, False
    with opened(path) as container:
        for packet in container.demux():
            if packet.pts is not None and packet.time_base:
                end_s = max(end_s, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if packet.stream.index == stream and packet.size:
                broken = packet.is_corrupt
                if not (broken or packet.is_discard):
                    shown.append((packet.pts, packet.is_keyframe))
        promised_s = (container.duration or 0) / av.time_base
    return shown, broken or 0 < end_s < promised_s - _DURATION_SLACK_S


def _unrounded(times_s: np.ndarray, tick_s: float, rate: Fraction | None) -> np.ndarray:
    """Undo the container's rounding (to 1 ms in Matroska) if all frames fit the nominal rate."""
    if not rate or tick_s * rate > 0.5:
        return times_s
    regular = np.rint(times_s * float(rate)) / float(rate)
    fits = np.abs(regular - times_s).max() < tick_s and np.all(np.diff(regular) > 0)
    return regular if fits else times_s
