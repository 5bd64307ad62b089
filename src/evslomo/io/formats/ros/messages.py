"""The ROS messages that carry events and images, in ROS 1's packing or ROS 2's CDR.

Their arrays are viewed in place; deserialising one event at a time is a hundred times slower.
"""

import re
import struct
from typing import Any, NamedTuple

import cv2
import numpy as np

from evslomo.core import Size
from evslomo.io.formats.blocks import Damaged

EVENT_ARRAYS = {"dvs_msgs/EventArray", "dv_ros_msgs/EventArray", "prophesee_event_msgs/EventArray"}
EVENT_PACKETS = {"event_camera_msgs/EventPacket", "event_array_msgs/EventArray"}
IMAGES = {"sensor_msgs/Image"}

_EVENT = {"names": ["x", "y", "s", "ns", "p"], "formats": ["<u2", "<u2", "<u4", "<u4", "u1"]}
_PACKED_EVENT = np.dtype(_EVENT)  # type: ignore[call-overload]
_CDR_EVENT = np.dtype({**_EVENT, "offsets": [0, 2, 6, 10, 14], "itemsize": 16})  # type: ignore[call-overload]
# The channels of each encoding, less its depth, and the conversion to grey or RGB.
_PIXELS = {
    "mono": (1, None),
    "UC1": (1, None),
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "UC3": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "bayer_rggb": (1, cv2.COLOR_BayerRGGB2RGB),
    "bayer_bggr": (1, cv2.COLOR_BayerBGGR2RGB),
    "bayer_grbg": (1, cv2.COLOR_BayerGRBG2RGB),
    "bayer_gbrg": (1, cv2.COLOR_BayerGBRG2RGB),
}


class Message(NamedTuple):
    cursor: tuple[int, int]
    topic: str
    kind: str
    data: bytes
    cdr: bool


class Fields:
    """Reads a message's fields in turn. All that we read start with a header, height and width."""

    def __init__(self, message: Message) -> None:
        self._cdr, self._topic = message.cdr, message.topic
        self._data, self._offset = memoryview(message.data)[4:], 0  # After `seq` or CDR's prefix.
        seconds, nanoseconds = self.number("I"), self.number("I")
        self.time_us = seconds * 10**6 + (nanoseconds + 500) // 1000
        self.array()
        height, width = self.number("I"), self.number("I")
        self.size = Size(width, height)

    def take(self, length: int) -> memoryview:
        self._offset += length
        if self._offset > len(self._data):
            raise Damaged(f"a message of {self._topic} ends early")
        return self._data[self._offset - length : self._offset]

    def number(self, code: str) -> Any:
        length = struct.calcsize(code)
        self._offset += -self._offset % length if self._cdr else 0
        return struct.unpack(f"<{code}", self.take(length))[0]

    def array(self) -> memoryview:
        return self.take(self.number("I"))

    def text(self) -> str:
        return bytes(self.array()).rstrip(b"\0").decode(errors="replace")


def event_rows(message: Message) -> np.ndarray:
    """The events of an EventArray, with the fields x, y, s, ns and p."""
    fields = Fields(message)
    count = fields.number("I")
    if not message.cdr:
        return np.frombuffer(fields.take(13 * count), _PACKED_EVENT)
    if not count:
        return np.empty(0, _CDR_EVENT)
    # CDR pads before the time of every event but the first.
    data = fields.take(16 * count - 3)
    return np.frombuffer(b"".join([data[:4], bytes(2), data[4:], bytes(1)]), _CDR_EVENT)


class Packet(NamedTuple):
    stamp_us: int
    number: int
    time_base_ns: int
    encoding: str
    data: memoryview


def packet(message: Message) -> Packet:
    fields = Fields(message)
    number, time_base_ns, encoding = fields.number("Q"), fields.number("Q"), fields.text()
    fields.take(1)
    return Packet(fields.time_us, number, time_base_ns, encoding, fields.array())


def image_encoding(message: Message) -> str | None:
    """The encoding of an Image, if it is one that `image` reads."""
    encoding = Fields(message).text()
    return encoding if re.sub("8|16", "", encoding, count=1) in _PIXELS else None


def image(message: Message) -> np.ndarray:
    """Grey or RGB pixels."""
    fields = Fields(message)
    encoding, big_endian, step = fields.text(), fields.number("?"), fields.number("I")
    channels, conversion = _PIXELS[re.sub("8|16", "", encoding, count=1)]
    depth, (width, height), data = 2 if "16" in encoding else 1, fields.size, fields.array()
    if not 0 < width * channels * depth <= step or not 0 < step * height <= len(data):
        raise Damaged(f"an image of {message.topic} has fewer pixels than it declares")
    rows = np.frombuffer(data, np.uint8, step * height).reshape(height, step)
    stored = rows[:, : width * channels * depth].view(f"{'>' if big_endian else '<'}u{depth}")
    pixels = stored.astype(f"u{depth}").reshape(height, width, channels)
    if conversion is not None:
        return cv2.cvtColor(pixels, conversion)
    return pixels[..., 0] if channels == 1 else pixels
