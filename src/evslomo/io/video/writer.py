"""Frames as a video file, at once or from pieces that were encoded apart."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer

from evslomo.core import InputError, Size, warn
from evslomo.io.video.audio import Sound, SoundTracks
from evslomo.io.video.colour import RGB, Converter, Look, array_format, usual_matrix
from evslomo.io.video.containers import CONTAINERS, FFV1, GIF, H264, VP9, Container, Encoder

# Where libswscale puts halved colour samples; untagged, decoders would move them half a pixel.
_CHROMA_SITE = {"chroma_sample_location": "center"}
# NUT keeps packets as the encoder made them, where other containers rewrite H.264.
_PIECE_FORMAT = "nut"


def exact_rate(fps: float) -> Fraction:
    """Whole and NTSC rates come back exactly from intervals rounded to microseconds."""
    for usual in (Fraction(round(fps)), Fraction(round(fps * 1.001 / 6) * 6000, 1001)):
        if usual and abs(1e6 / fps - 1e6 / usual) < 1:
            return usual
    return Fraction(fps).limit_denominator(10_000)


def encoding(
    container: Container, image: np.ndarray, source: Look | None
) -> tuple[Encoder, str, Look]:
    """The encoder, pixel format and tags for frames like `image` from a video like `source`."""
    size, deep = Size.of(image), image.dtype == np.uint16
    encoder, look = container.encoder, source or Look(RGB)
    if encoder is GIF:
        return encoder, "rgb24", Look(RGB, full_range=True)
    if encoder is FFV1:
        # AVI has no colour tags, so only RGB is safe in it.
        if look.matrix == RGB or container.muxer == "avi":
            planes = {"rgb24": "bgr0", "rgb48le": "gbrp16le"}
            stored = planes.get(array_format(image), array_format(image))
            return encoder, stored, replace(look, matrix=RGB, full_range=True)
        bits = next(bits for bits in (10, 12, 16) if bits >= look.bits)
        return encoder, f"yuv444p{bits}le" if deep else "yuv444p", look
    if look.matrix == RGB:
        look = replace(look, matrix=usual_matrix(size), full_range=False)
    chroma = "420"
    if encoder is H264 and (size.width % 2 or size.height % 2):
        # H.264 has odd sizes only in 4:4:4, which browsers and phones refuse; VP9 has them in
        # 4:2:0, but cannot go in a QuickTime file, and PyAV's build of it stops at 8 bits.
        if container.muxer == "mp4" and not deep:
            encoder = VP9
        else:
            chroma = "444"
    return encoder, f"yuv{chroma}p10le" if deep and encoder is H264 else f"yuv{chroma}p", look


class _Picture:
    """The video track for images like `like` in the file at `path`."""

    def __init__(self, path: Path, like: np.ndarray, fps: float, source: Look | None) -> None:
        self.path, self.like, self.fps = path, like, fps
        self.container = CONTAINERS[path.suffix.lower()]
        self.encoder, self.pixel_format, self.look = encoding(self.container, like, source)
        self.rate = exact_rate(min(fps, self.container.max_fps))

    def add_to(self, output: OutputContainer) -> av.VideoStream:
        options = self.encoder.options | _CHROMA_SITE
        stream = output.add_stream(self.encoder.codec, self.rate, options)
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height = Size.of(self.like)
        stream.pix_fmt = "pal8" if self.encoder is GIF else self.pixel_format
        codec, look = stream.codec_context, self.look
        codec.colorspace, codec.color_range = look.matrix, look.range
        codec.color_primaries, codec.color_trc = look.primaries, look.transfer
        codec.sample_aspect_ratio = look.pixel_aspect
        try:
            codec.open()
        except av.FFmpegError as error:
            raise InputError(
                f"{self.path.name} cannot hold {Size.of(self.like)} frames at {self.fps:g} fps.",
                "Write an .mkv file or a folder of images.",
            ) from error
        return stream

    def encode(self, images: Iterable[np.ndarray], stream: av.VideoStream) -> Iterator[av.Packet]:
        converter = Converter()
        frames = (converter.to_frame(image, self.pixel_format, self.look) for image in images)
        for count, frame in enumerate(_with_palettes(frames) if self.encoder is GIF else frames):
            frame.pts, frame.time_base = count, 1 / self.rate
            yield from stream.encode(frame)
        yield from stream.encode(None)

    def copy(self, pieces: Sequence[Path], stream: av.VideoStream) -> Iterator[av.Packet]:
        """No encoder here reorders frames, so packets need only be numbered through."""
        count = 0
        for piece in pieces:
            with av.open(f"file:{piece}", format=_PIECE_FORMAT) as stored:
                if (
                    stored.streams.video[0].codec_context.extradata
                    != stream.codec_context.extradata
                ):
                    raise InputError(
                        f"Parts of {self.path.name} were made by different encoders.",
                        "Install the same packages on every machine, and delete the segments.",
                    )
                for packet in filter(lambda packet: packet.size, stored.demux()):
                    packet.stream, packet.time_base = stream, 1 / self.rate
                    packet.pts, packet.dts, packet.duration = count, count, 1
                    count += 1
                    yield packet


def write_video(
    images: Iterator[np.ndarray],
    path: Path,
    fps: float,
    source: Look | None = None,
    sound: Sound | None = None,
) -> int:
    """Encode images of one shape and type by the path's suffix. Returns their number."""
    first = next(images)
    picture = _Picture(path, first, fps, source)
    return _write(picture, partial(picture.encode, chain([first], images)), sound)


def write_piece(
    images: Iterator[np.ndarray], piece: Path, video: Path, fps: float, source: Look | None
) -> None:
    """Encode some of the images of `video`, for `join_pieces`. A GIF cannot be made this way."""
    first = next(images)
    picture = _Picture(video, first, fps, source)
    with av.open(f"file:{piece}", "w", _PIECE_FORMAT) as output:
        output.metadata["image"] = json.dumps([first.shape, first.dtype.name])
        for packet in picture.encode(chain([first], images), picture.add_to(output)):
            output.mux(packet)


def join_pieces(
    pieces: Sequence[Path], path: Path, fps: float, source: Look | None, sound: Sound | None
) -> int:
    """Like `write_video`, from pieces, which are not encoded again."""
    with av.open(f"file:{pieces[0]}", format=_PIECE_FORMAT) as stored:
        picture = _Picture(path, np.empty(*json.loads(stored.metadata["image"])), fps, source)
    return _write(picture, partial(picture.copy, pieces), sound)


def _write(
    picture: _Picture, packets: Callable[[av.VideoStream], Iterator[av.Packet]], sound: Sound | None
) -> int:
    path, container, rate, fps = picture.path, picture.container, picture.rate, picture.fps
    if fps > container.max_fps:
        warn(f"{path.name} plays at {rate} fps, the most that its format allows, not at {fps:g}.")
    if picture.like.dtype == np.uint16 and picture.encoder in (VP9, GIF):
        warn(f"{path.name} has 8 bits a channel. For more, write .mp4, .mkv or a folder of images.")
    options = {"movflags": "+faststart"} if container.muxer in ("mp4", "mov") else {}

    with ExitStack() as stack:
        output = stack.enter_context(av.open(f"file:{path}", "w", container.muxer, options))
        stream, tracks, count = picture.add_to(output), None, 0
        if sound and container.sound_codec:
            tracks = SoundTracks(sound, output, container.sound_codec, stack)
        for packet in packets(stream):
            output.mux(packet)
            count += 1
            if tracks:
                tracks.write_until(float(count / rate))
        if tracks:
            tracks.finish()
    return count


def _with_palettes(frames: Iterator[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    """Give each frame its own 256 colours; one palette for all would need them all in memory.

    The dither is ordered, so still parts of the scene stay still.
    """
    for frame in frames:
        graph = av.filter.Graph()
        frame.pts, frame.time_base = 0, Fraction(1)
        source = graph.add_buffer(None, frame.width, frame.height, frame.format, None, Fraction(1))
        split = graph.add("split")
        palette = graph.add("palettegen", "reserve_transparent=0")
        use = graph.add("paletteuse", "dither=bayer:bayer_scale=5")
        source.link_to(split)
        split.link_to(use, 0, 0)
        split.link_to(palette, 1, 0)
        palette.link_to(use, 0, 1)
        use.link_to(graph.add("buffersink"))
        graph.configure()
        graph.vpush(frame)
        graph.vpush(None)
        yield graph.vpull()
