"""The kinds of video file that can be written."""

from dataclasses import dataclass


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
