"""Frames as a video file, at once or from pieces that were encoded apart."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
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
from evslomo.io.video.containers import CODECS, FFV1, GIF, H264, PRORES, VP9, Container, Encoder

# Where libswscale puts halved colour samples; untagged, decoders would move them half a pixel.
_CHROMA_SITE = {"chroma_sample_location": "center"}
# The index goes first, for streaming; and tags with names of our own are kept.
_QUICKTIME_OPTIONS = {"movflags": "+faststart+use_metadata_tags"}


def exact_rate(fps: float) -> Fraction:
    """Whole and NTSC rates come back exactly from intervals rounded to microseconds."""
    for usual in (Fraction(round(fps)), Fraction(round(fps * 1.001 / 6) * 6000, 1001)):
        if usual and abs(1e6 / fps - 1e6 / usual) < 1:
            return usual
    return Fraction(fps).limit_denominator(10_000)


@dataclass(frozen=True)
class Video:
    """A video that is to be written. Its images have one shape and type.

    `codec` is a name in `CODECS`, or None for the container's default. `source` is how the video
    that the frames come from stores its colours. `tags` go into the file's metadata. `bits`
    is the depth of the camera that 16-bit images come from, if known.
    """

    container: Container
    codec: str | None
    fps: float
    source: Look | None
    sound: Sound | None
    tags: dict[str, str]
    bits: int | None

    @property
    def has_pieces(self) -> bool:
        """Whether parts can be encoded apart. A GIF's frames depend on its first one."""
        return self.container.muxer != "gif"

    def write(self, images: Iterator[np.ndarray], path: Path) -> int:
        """Returns the number of images."""
        first = next(images)
        picture = _Picture(self, path, first)
        return self._write(picture, partial(picture.encode, chain([first], images)))

    def write_piece(self, images: Iterator[np.ndarray], piece: Path, path: Path) -> None:
        """Encode some of the images of the video at `path`, for `join`."""
        first = next(images)
        picture = _Picture(self, path, first)
        # NUT keeps packets as the encoder made them, where others rewrite H.264; it lacks ProRes.
        with av.open(f"file:{piece}", "w", "mov" if picture.encoder is PRORES else "nut") as output:
            output.metadata["comment"] = json.dumps([first.shape, first.dtype.name])
            for packet in picture.encode(chain([first], images), picture.add_to(output)):
                output.mux(packet)

    def join(self, pieces: Sequence[Path], path: Path) -> int:
        """Like `write`, from pieces, which are not encoded again."""
        with av.open(f"file:{pieces[0]}") as stored:
            picture = _Picture(self, path, np.empty(*json.loads(stored.metadata["comment"])))
        return self._write(picture, partial(picture.copy, pieces))

    def _write(
        self, picture: "_Picture", packets: Callable[[av.VideoStream], Iterator[av.Packet]]
    ) -> int:
        name, container, rate = picture.path.name, self.container, picture.rate
        if self.fps > container.max_fps:
            warn(f"{name} plays at {rate} fps, the most its format allows, not at {self.fps:g}.")
        if picture.like.dtype == np.uint16 and picture.encoder in (VP9, GIF):
            warn(f"{name} has 8 bits a channel. For more, write .mkv, .tif or a folder of images.")
        options = _QUICKTIME_OPTIONS if container.muxer in ("mp4", "mov") else {}

        with ExitStack() as stack:
            output = av.open(f"file:{picture.path}", "w", container.muxer, dict(options))
            stack.enter_context(output).metadata.update(self.tags)
            stream, tracks, count = picture.add_to(output), None, 0
            if self.sound and container.sound_codec:
                tracks = SoundTracks(self.sound, output, container.sound_codec, stack)
            for packet in packets(stream):
                output.mux(packet)
                count += 1
                if tracks:
                    tracks.write_until(float(count / rate))
            if tracks:
                tracks.finish()
        return count

    def encoding(self, image: np.ndarray) -> tuple[Encoder, str, Look]:
        """The encoder, pixel format and colour tags for frames like `image`."""
        size, deep, muxer = Size.of(image), image.dtype == np.uint16, self.container.muxer
        encoder, look = CODECS[self.codec or self.container.codecs[0]], self.source or Look(RGB)
        if encoder is GIF:
            return encoder, "rgb24", Look(RGB, full_range=True)
        if encoder is FFV1:
            # AVI has no colour tags, so only RGB is safe in it.
            if look.matrix == RGB or muxer == "avi":
                planes = {"rgb24": "bgr0", "rgb48le": "gbrp16le"}
                stored = planes.get(array_format(image), array_format(image))
                if deep and self.bits in (10, 12, 14):  # Its own values, at normal brightness.
                    stored = stored.replace("16", str(self.bits))
                return encoder, stored, replace(look, matrix=RGB, full_range=True)
            bits = next(bits for bits in (10, 12, 16) if bits >= look.bits)
            return encoder, f"yuv444p{bits}le" if deep else "yuv444p", look
        if look.matrix == RGB:
            look = replace(look, matrix=usual_matrix(size), full_range=False)
        if encoder is PRORES:  # It has no flag for the range.
            return encoder, "yuv422p10le", replace(look, full_range=False)
        chroma = "420"
        if encoder is H264 and (size.width % 2 or size.height % 2):
            # H.264 has odd sizes only in 4:4:4, which browsers and phones refuse; VP9 has them in
            # 4:2:0, but cannot go in a QuickTime file, and PyAV's build of it stops at 8 bits.
            if muxer == "mp4" and not deep and not self.codec:
                encoder = VP9
            else:
                chroma = "444"
        return encoder, f"yuv{chroma}p10le" if deep and encoder is H264 else f"yuv{chroma}p", look


class _Picture:
    """The video track for images like `like` in the file at `path`."""

    def __init__(self, video: Video, path: Path, like: np.ndarray) -> None:
        self.path, self.like = path, like
        self.encoder, self.pixel_format, self.look = video.encoding(like)
        self.rate = exact_rate(min(video.fps, video.container.max_fps))

    def add_to(self, output: OutputContainer) -> av.VideoStream:
        options = self.encoder.options | _CHROMA_SITE
        if self.like.dtype == np.uint16:
            options |= self.encoder.deep_options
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
                f"{self.path.name} cannot hold {Size.of(self.like)} frames at {self.rate} fps.",
                "Write an .mkv file or a folder of images.",
            ) from error
        return stream

    def encode(self, images: Iterable[np.ndarray], stream: av.VideoStream) -> Iterator[av.Packet]:
        converter = Converter()
        frames = (converter.to_frame(image, self.pixel_format, self.look) for image in images)
        for count, frame in enumerate(_with_palettes(frames) if self.encoder is GIF else frames):
            frame.pts, frame.time_base = count, 1 / self.rate
            frame.color_primaries, frame.color_trc = self.look.primaries, self.look.transfer
            yield from stream.encode(frame)
        yield from stream.encode(None)

    def copy(self, pieces: Sequence[Path], stream: av.VideoStream) -> Iterator[av.Packet]:
        """No encoder here reorders frames, so packets need only be numbered through."""
        count = 0
        for piece in pieces:
            with av.open(f"file:{piece}") as stored:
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
