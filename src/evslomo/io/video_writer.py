"""Frames as a video file."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np

from evslomo.core import InputError, Size, warn
from evslomo.io.audio import Sound, SoundTracks
from evslomo.io.video_colour import RGB, Converter, Look, array_format, usual_matrix


@dataclass(frozen=True)
class Encoder:
    """An FFmpeg encoder with its options, named as on FFmpeg's command line."""

    codec: str
    options: dict[str, str]


# Neither lossy encoder looks ahead, so each holds only a few frames, even at 4K.
H264 = Encoder("libx264", {"preset": "superfast", "crf": "16", "bf": "0"})
VP9 = Encoder(
    "libvpx-vp9",
    {"deadline": "realtime", "cpu-used": "8", "lag-in-frames": "0", "crf": "14", "b": "0"},
)
FFV1 = Encoder("ffv1", {"g": "1"})
GIF = Encoder("gif", {})

# Where libswscale puts halved colour samples; untagged, decoders would move them half a pixel.
_CHROMA_SITE = {"chroma_sample_location": "center"}


@dataclass(frozen=True)
class Container:
    muxer: str
    encoder: Encoder
    sound_codec: str | None
    max_fps: float


CONTAINERS = {
    ".mp4": Container("mp4", H264, "aac", 60_000),
    ".m4v": Container("mp4", H264, "aac", 60_000),
    ".mov": Container("mov", H264, "aac", 60_000),
    ".webm": Container("webm", VP9, "libopus", 1000),
    ".mkv": Container("matroska", FFV1, "flac", 1000),
    ".avi": Container("avi", FFV1, "pcm_s16le", 1000),
    ".gif": Container("gif", GIF, None, 50),
}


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


def write_video(
    images: Iterator[np.ndarray],
    path: Path,
    fps: float,
    source: Look | None = None,
    sound: Sound | None = None,
) -> int:
    """Encode images of one shape and type by the path's suffix. Returns their number."""
    container, first = CONTAINERS[path.suffix.lower()], next(images)
    encoder, pixel_format, look = encoding(container, first, source)
    rate = exact_rate(min(fps, container.max_fps))
    if fps > container.max_fps:
        warn(f"{path.name} plays at {rate} fps, the most that its format allows, not at {fps:g}.")
    if first.dtype == np.uint16 and encoder in (VP9, GIF):
        warn(f"{path.name} has 8 bits a channel. For more, write .mp4, .mkv or a folder of images.")
    options = {"movflags": "+faststart"} if container.muxer in ("mp4", "mov") else {}

    with ExitStack() as stack:
        output = stack.enter_context(av.open(f"file:{path}", "w", container.muxer, options))
        stream = output.add_stream(encoder.codec, rate, encoder.options | _CHROMA_SITE)
        assert isinstance(stream, av.VideoStream)
        _describe(stream, Size.of(first), "pal8" if encoder is GIF else pixel_format, look)
        tracks = None
        if sound and container.sound_codec:
            tracks = SoundTracks(sound, output, container.sound_codec, stack)
        try:
            stream.codec_context.open()
        except av.FFmpegError as error:
            raise InputError(
                f"{path.name} cannot hold {Size.of(first)} frames at {fps:g} fps.",
                "Write an .mkv file or a folder of images.",
            ) from error

        converter, count = Converter(), 0
        frames = (converter.to_frame(image, pixel_format, look) for image in chain([first], images))
        for frame in _with_palettes(frames) if encoder is GIF else frames:
            frame.pts, frame.time_base = count, 1 / rate
            output.mux(stream.encode(frame))
            count += 1
            if tracks:
                tracks.write_until(float(count / rate))
        output.mux(stream.encode(None))
        if tracks:
            tracks.finish()
    return count


def _describe(stream: av.VideoStream, size: Size, pixel_format: str, look: Look) -> None:
    stream.width, stream.height = size
    stream.pix_fmt = pixel_format
    codec = stream.codec_context
    codec.colorspace, codec.color_range = look.matrix, look.range
    codec.color_primaries, codec.color_trc = look.primaries, look.transfer
    codec.sample_aspect_ratio = look.pixel_aspect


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
