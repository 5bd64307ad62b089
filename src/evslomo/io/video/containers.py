"""The kinds of video file that can be written."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Encoder:
    """An FFmpeg encoder with its options, named as on FFmpeg's command line.

    `deep_options` replace those for more than 8 bits a channel.
    """

    codec: str
    options: dict[str, str]
    deep_options: dict[str, str] = field(default_factory=dict)


# Neither of the first two looks ahead, so each holds only a few frames, even at 4K.
# Slow motion changes so little from frame to frame that H.264 gains little from a fine motion
# search or rate control. Its quantiser keeps about 50 dB; the same step is 24 at 10 bits.
H264 = Encoder("libx264", {"preset": "ultrafast", "qp": "12", "bf": "0"}, {"qp": "21"})
VP9 = Encoder(
    "libvpx-vp9",
    {"deadline": "realtime", "cpu-used": "8", "lag-in-frames": "0", "crf": "14", "b": "0"},
)
PRORES = Encoder("prores_ks", {"profile": "hq", "vendor": "apl0"})
FFV1 = Encoder("ffv1", {"g": "1"})
GIF = Encoder("gif", {})
CODECS = {"h264": H264, "vp9": VP9, "prores": PRORES, "ffv1": FFV1, "gif": GIF}


@dataclass(frozen=True)
class Container:
    """`codecs` are the names in `CODECS` that it can hold, the default first."""

    muxer: str
    codecs: tuple[str, ...]
    sound_codec: str | None
    max_fps: float


CONTAINERS = {
    ".mp4": Container("mp4", ("h264", "vp9"), "aac", 60_000),
    ".m4v": Container("mp4", ("h264", "vp9"), "aac", 60_000),
    ".mov": Container("mov", ("h264", "prores"), "aac", 60_000),
    ".webm": Container("webm", ("vp9",), "libopus", 1000),
    ".mkv": Container("matroska", ("ffv1", "h264", "vp9", "prores"), "flac", 1000),
    ".avi": Container("avi", ("ffv1",), "pcm_s16le", 1000),
    ".gif": Container("gif", ("gif",), None, 50),
}
