"""Small videos built, and read back plane by plane, without the product's own code."""

from fractions import Fraction

import av
import numpy as np

BT601, BT709, BT2020 = 6, 1, 9
RED_AND_BLUE_WEIGHTS = {BT601: (0.299, 0.114), BT709: (0.2126, 0.0722), BT2020: (0.2627, 0.0593)}
BARS = np.array(
    [
        [1, 1, 1],
        *np.array([[1, 1, 0], [0, 1, 1], [0, 1, 0], [1, 0, 1], [1, 0, 0], [0, 0, 1]]) * 0.75,
        [0, 0, 0],
    ]
)
BAR_CENTRES = np.s_[8, 8::16]


def bars():
    """(16, 128, 3) RGB from 0 to 1."""
    return np.tile(np.repeat(BARS, 16, axis=0), (16, 1, 1))


def to_yuv(rgb, matrix, full_range, bits=8):
    """Code values by the equations of ITU-T H.273: (3, H, W)."""
    kr, kb = RED_AND_BLUE_WEIGHTS[matrix]
    y = rgb @ [kr, 1 - kr - kb, kb]
    u, v = (rgb[..., 2] - y) / (2 - 2 * kb), (rgb[..., 0] - y) / (2 - 2 * kr)
    if full_range:
        codes = np.stack([y, u, v]) * (2**bits - 1) + np.reshape([0, 1, 1], (3, 1, 1)) * 2 ** (
            bits - 1
        )
    else:
        codes = np.stack([16 + 219 * y, 128 + 224 * u, 128 + 224 * v]) * 2 ** (bits - 8)
    return np.rint(codes).astype(np.uint8 if bits == 8 else np.uint16)


def yuv_frame(codes, bits=8):
    frame = av.VideoFrame(codes.shape[2], codes.shape[1], "yuv444p" + f"{bits}le" * (bits > 8))
    for plane, values in zip(frame.planes, codes, strict=True):
        rows = np.zeros((plane.height, plane.line_size // values.itemsize), values.dtype)
        rows[:, : plane.width] = values
        plane.update(rows)
    return frame


def planes(frame):
    kind = np.uint16 if frame.format.components[0].bits > 8 else np.uint8
    return [
        np.frombuffer(p, kind).reshape(p.height, -1)[:, : p.width].astype(int) for p in frame.planes
    ]


def decoded(path):
    with av.open(str(path)) as container:
        return list(container.decode(video=0))


def numbered(count, shape=(32, 48)):
    """Flat grey frames whose level is four times their index."""
    images = (np.full((*shape, 3), 4 * n, np.uint8) for n in range(count))
    return [av.VideoFrame.from_ndarray(image, "rgb24") for image in images]


def save(
    path,
    frames,
    codec="libx264",
    rate=25,
    stamps_ms=None,
    options=None,
    sound=None,
    set_up=None,
    **tags,
):
    """`sound` is ([channels,] N) float32 at 48 kHz. `tags` are attributes of the codec context."""
    index_first = {"movflags": "+faststart"} if path.suffix == ".mp4" else {}
    with av.open(str(path), "w", options=index_first) as output:
        stream = output.add_stream(codec, rate, options)
        stream.width, stream.height = frames[0].width, frames[0].height
        if stamps_ms:
            stream.codec_context.time_base = Fraction(1, 1000)
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        if set_up:
            set_up(stream)
        if sound is not None:
            layout = f"{len(np.atleast_2d(sound))}c"
            track = output.add_stream("aac", 48_000, layout=layout)
            samples = av.AudioFrame.from_ndarray(np.atleast_2d(sound), "fltp", layout)
            samples.rate, samples.pts, samples.time_base = 48_000, 0, Fraction(1, 48_000)
            output.mux(track.encode(samples) + track.encode(None))
        for n, frame in enumerate(frames):
            frame.pts = stamps_ms[n] if stamps_ms else n
            frame.time_base = Fraction(1, 1000) if stamps_ms else 1 / Fraction(rate)
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return path


def save_bars(path, matrix, full_range, bits=8, count=3):
    codes = to_yuv(bars(), matrix, full_range, bits)
    frames = [yuv_frame(codes, bits) for _ in range(count)]
    tags = {"colorspace": matrix, "color_primaries": matrix, "color_range": 1 + full_range}
    save(path, frames, "ffv1", pix_fmt=frames[0].format.name, color_trc=BT709, **tags)
    return codes.astype(int)


def save_clicks(path, count=12):
    """24000/1001 fps, with a click in the first and in the last frame. Returns their times."""
    rate = Fraction(24000, 1001)
    clicks_s = [0.01, float((count - 1) / rate) + 0.01]
    sound = np.zeros(int(48_000 * count / rate), np.float32)
    for time_s in clicks_s:
        sound[round(time_s * 48_000) :][:24] = 0.9
    save(path, numbered(count), rate=rate, sound=sound)
    return clicks_s


def heard_clicks(path):
    """The times of the first and last loud samples, from the first picture."""
    with av.open(str(path)) as container:
        to_float = av.AudioResampler("fltp")
        loud_s = [
            frame.time + n / frame.rate
            for stored in container.decode(audio=0)
            for frame in to_float.resample(stored)
            for n in np.flatnonzero(frame.to_ndarray()[0] > 0.4)
        ]
    return np.array([loud_s[0], loud_s[-1]]) - decoded(path)[0].time
