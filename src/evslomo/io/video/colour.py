"""Between a video's pixels and RGB. Every frame, key or new, takes this one path each way."""

from dataclasses import dataclass
from fractions import Fraction

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

from evslomo.core import InputError, Size

# Colour codes of ITU-T H.273, which FFmpeg shares.
RGB, BT709, UNSPECIFIED, BT601 = 0, 1, 2, 6
_UNSUPPORTED = {
    3: "a reserved code",
    8: "YCgCo",
    10: "BT.2020 constant luminance",
    11: "SMPTE 2085",
    12: "chroma-derived YCbCr",
    13: "chroma-derived YCbCr",
    14: "ICtCp",
    15: "IPT-C2",
    16: "YCgCo-Re",
    17: "YCgCo-Ro",
}

# Without these flags libswscale is up to four code values off.
_EXACT = (
    Interpolation.BICUBIC
    | Interpolation.ACCURATE_RND
    | Interpolation.FULL_CHR_H_INT
    | Interpolation.FULL_CHR_H_INP
)
_ARRAY_FORMATS = {(2, 1): "gray", (2, 2): "gray16le", (3, 1): "rgb24", (3, 2): "rgb48le"}


@dataclass(frozen=True)
class Look:
    """How a video stores its picture: what carries over from the input to the output."""

    matrix: int
    full_range: bool = False
    primaries: int = BT709
    transfer: int = BT709
    bits: int = 8
    pixel_aspect: Fraction = Fraction(1)

    @property
    def range(self) -> ColorRange:
        return ColorRange.JPEG if self.full_range else ColorRange.MPEG


def usual_matrix(size: Size) -> int:
    """The matrix that a player which ignores tags would guess for this size."""
    return BT709 if size.width >= 1280 or size.height > 576 else BT601


def depth(frame: av.VideoFrame) -> int:
    return max(8, *(component.bits for component in frame.format.components))


def is_yuv(frame: av.VideoFrame) -> bool:
    return len(frame.format.components) >= 3 and not frame.format.is_rgb


def array_format(image: np.ndarray) -> str:
    return _ARRAY_FORMATS[image.ndim, image.itemsize]


def _white(bits: int) -> int:
    """libswscale widens by shifting, so beside deep YUV its 16-bit RGB white is short of 65535."""
    return (2**bits - 1) << (16 - bits)


def _scaled(image: np.ndarray, gain: float) -> np.ndarray:
    return cv2.addWeighted(image, gain, image, 0, 0)


class Converter:
    """Keeps libswscale's tables from frame to frame. One serves one stream in one thread."""

    def __init__(self) -> None:
        self._scaler = VideoReformatter()

    def to_image(self, frame: av.VideoFrame) -> np.ndarray:
        """Grey or RGB over the full range of uint8, or of uint16 for more than 8 bits."""
        if is_yuv(frame) and (matrix := _UNSUPPORTED.get(frame.colorspace)):
            raise InputError(
                f"The video stores its colours as {matrix}, which FFmpeg's scaler cannot convert.",
                "Convert it first: ffmpeg -i IN -vf zscale=matrix=709 -c:v ffv1 OUT.mkv",
            )
        grey = len(frame.format.components) < 3 and not frame.format.has_palette
        deep = depth(frame) > 8
        image = self._scaler.reformat(
            frame,
            format=_ARRAY_FORMATS[2 if grey else 3, 1 + deep],
            dst_color_range=ColorRange.JPEG,
            interpolation=_EXACT,
            threads=1,
        ).to_ndarray()
        if deep and is_yuv(frame):
            white = _white(depth(frame) if frame.color_range == ColorRange.JPEG else 8)
            return _scaled(image, 65535 / white)
        return image

    def to_frame(self, image: np.ndarray, pixel_format: str, look: Look) -> av.VideoFrame:
        target = av.VideoFrame(0, 0, pixel_format)
        if 8 < depth(target) < 16 and not is_yuv(target):  # libswscale would dither.
            values = _scaled(image, (2 ** depth(target) - 1) / 65535)
            return av.VideoFrame.from_ndarray(values, pixel_format)
        if is_yuv(target) and image.ndim == 2:
            image = cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)
        if image.dtype == np.uint16 and depth(target) == 8:
            image = cv2.convertScaleAbs(image, alpha=1 / 257)
        elif image.dtype == np.uint16 and is_yuv(target):
            image = _scaled(image, _white(8) / 65535)
        frame = av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(image), array_format(image))
        frame.colorspace = look.matrix  # The result inherits it, and is converted to it.
        return self._scaler.reformat(
            frame,
            format=pixel_format,
            src_color_range=ColorRange.JPEG,
            dst_color_range=look.range,
            interpolation=_EXACT,
            threads=1,
        )
