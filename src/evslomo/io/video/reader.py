"""Video files as frames."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from evslomo.core import DamagedInput, FrameStream, Recording, Size, warn
from evslomo.io.video.colour import Converter
from evslomo.io.video.index import VideoIndex, index_video, opened


def read_video(path: str | Path) -> Recording:
    """The upright frames of a video at their own times, the first at 0.

    Times come from the packets, so opening decodes one frame. Reading seeks where it can.
    """
    path = Path(path).absolute()
    index = index_video(path)
    if index.cut_off:
        warn(
            f"{path} is cut off; using its first {len(index.times_us)} frames, "
            f"up to {index.times_us[-1] / 1e6:.3f} s."
        )
    if index.interlaced:
        warn(f"{path} is interlaced; each pair of fields is taken as one frame.")

    # Only 16-bit video can hold fewer bits than it says; all else is converted to the full range.
    bits = None if index.look.bits == 16 else 16
    read = partial(_read_images, index)
    frames = FrameStream(index.times_us, np.zeros_like(index.times_us), index.size, read, bits)
    return Recording(path.name, frames, video=index, unread=index.other_streams)


def _read_images(index: VideoIndex, indices: Sequence[int]) -> Iterator[np.ndarray]:
    path, converter = index.path, Converter()
    for frame in _decode(path, index, indices):
        image = index.turn.upright(converter.to_image(frame))
        if Size.of(image) != index.size:
            raise DamagedInput(
                f"{path} changes size from {index.size} to {Size.of(image)}.",
                "Choose a part of one size with --start and --end.",
            )
        yield image


def _decode(path: Path, index: VideoIndex, indices: Sequence[int]) -> Iterator[av.VideoFrame]:
    with opened(path) as container:
        frames, position = _numbered(container, index), -1
        for wanted in indices:
            key = int(np.searchsorted(index.keys, wanted, "right")) - 1
            if index.keys[key] > position + 1:
                frames, position = _seek(container, index, key), -1
            frame = None
            while position < wanted:
                position, frame = next(frames, (len(index.times_us), None))
            if frame is None or position != wanted:
                raise DamagedInput(
                    f"{path} is damaged: the frame at {index.times_us[wanted] / 1e6:.3f} s "
                    "cannot be decoded.",
                    "Leave it out with --start or --end, or convert the file with ffmpeg.",
                )
            yield frame


def _seek(
    container: InputContainer, index: VideoIndex, key: int
) -> Iterator[tuple[int, av.VideoFrame]]:
    """Decode from the `key`-th key frame, or from earlier in containers that seek roughly."""
    assert index.stamps is not None
    stream = container.streams[index.stream]
    for aim in range(key, -1, -1):
        container.seek(int(index.stamps[index.keys[aim]]), stream=stream)
        frames = _numbered(container, index)
        landed = next(frames, None)
        if landed and landed[0] <= index.keys[key]:
            yield landed
            yield from frames
            return


def _numbered(container: InputContainer, index: VideoIndex) -> Iterator[tuple[int, av.VideoFrame]]:
    stream = container.streams[index.stream]
    assert isinstance(stream, av.VideoStream)
    packets = (packet for packet in container.demux(stream) if not packet.is_corrupt)
    frames = (frame for packet in packets for frame in stream.decode(packet))
    for count, frame in enumerate(frames):
        if index.stamps is None:
            yield count, frame
        elif frame.pts is not None and frame.pts >= index.stamps[0]:
            yield int(np.searchsorted(index.stamps, frame.pts)), frame
