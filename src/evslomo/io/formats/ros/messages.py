"""The ROS messages that carry events and images, in ROS 1's packing or ROS 2's CDR.

Their arrays are viewed in place; deserialising one event at a time is a hundred times slower.
"""

import re
import struct
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import cv2
import numpy as np

from evslomo.core import Size
from evslomo.io import bayer
from evslomo.io.formats.blocks import Damaged
from evslomo.io.images import decode_image

Cursor = tuple[int, int]

EVENT_ARRAYS = {
    f"{package}_msgs/EventArray" for package in ("dvs", "dv_ros", "dv_ros2", "prophesee_event")
}
_EVENT_PACKETS = {"event_camera_msgs/EventPacket", "event_array_msgs/EventArray"}
_IMAGE, _COMPRESSED_IMAGE = "sensor_msgs/Image", "sensor_msgs/CompressedImage"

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
    **{f"bayer_{pattern}": (1, code) for pattern, code in bayer.CONVERSIONS.items()},
}


class Message(NamedTuple):
    """`arrival_us` is when the bag got it. `cdr` says that it is in ROS 2's packing."""

    cursor: Cursor
    topic: str
    kind: str
    arrival_us: int
    data: bytes
    cdr: bool


class Bag(Protocol):
    @property
    def path(self) -> Path: ...

    def messages(self, topics: Container[str] | None, cursor: Cursor | None) -> Iterator[Message]:
        """Those of these topics or all, from a cursor or the start. Raises `Damaged` at a fault."""


class Fields:
    """Reads a message's fields in turn. All that we read start with a header."""

    def __init__(self, message: Message) -> None:
        self._cdr, self._topic = message.cdr, message.topic
        self._data, self._offset = memoryview(message.data)[4:], 0  # After `seq` or CDR's prefix.
        seconds, nanoseconds = self.number("I"), self.number("I")
        self.time_us = seconds * 10**6 + (nanoseconds + 500) // 1000
        self.array()

    def size(self) -> Size | None:
        """A height and a width, which some drivers leave at 0."""
        height, width = self.number("I"), self.number("I")
        return Size(width, height) if width and height else None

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


def holds_events(message: Message) -> bool:
    if message.kind in EVENT_ARRAYS:
        Fields(message).size()  # Shows damage now.
        return True
    return message.kind in _EVENT_PACKETS and packet(message).encoding != "trigger"


def event_rows(message: Message) -> np.ndarray:
    """The events of an EventArray, with the fields x, y, s, ns and p."""
    fields = Fields(message)
    _, count = fields.size(), fields.number("I")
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

    @property
    def time_base_us(self) -> int:
        return (self.time_base_ns + 500) // 1000


def packet(message: Message) -> Packet:
    fields = Fields(message)
    fields.size()
    number, time_base_ns, encoding = fields.number("Q"), fields.number("Q"), fields.text()
    fields.take(1)
    return Packet(fields.time_us, number, time_base_ns, encoding, fields.array())


def image_kind(message: Message) -> str | None:
    """The size and encoding of an image in words; None for a message that `image` does not read."""
    if message.kind == _COMPRESSED_IMAGE:
        encoding = Fields(message).text().lower()
        readable = re.search("jpe?g|png|tiff", encoding) and "depth" not in encoding
        return "compressed" if readable else None
    if message.kind != _IMAGE or not (raw := _raw_image(message)):
        return None
    return f"{Size.of(raw[0])} {8 * raw[0].itemsize}-bit {raw[1]}"


def image(message: Message) -> np.ndarray:
    """Grey or RGB pixels."""
    if message.kind == _COMPRESSED_IMAGE:
        fields = Fields(message)
        encoding, data = fields.text(), np.frombuffer(fields.array(), np.uint8)
        decoded = decode_image(data, f"An image of {message.topic}")
        mosaic = re.match(f"bayer_({'|'.join(bayer.CONVERSIONS)})", encoding)
        return bayer.demosaic(mosaic[1], decoded) if mosaic and decoded.ndim == 2 else decoded
    raw = _raw_image(message)
    assert raw is not None
    pixels, (channels, conversion) = raw[0].astype(f"u{raw[0].itemsize}"), _PIXELS[raw[1]]
    if conversion is not None:
        return cv2.cvtColor(pixels, conversion)
    return pixels[..., 0] if channels == 1 else pixels


def _raw_image(message: Message) -> tuple[np.ndarray, str] | None:
    """An Image's (H, W, C) pixels as stored, and its key in `_PIXELS`; None if it has none."""
    fields = Fields(message)
    size, encoding = fields.size(), fields.text()
    if (layout := re.sub("8|16", "", encoding, count=1)) not in _PIXELS:
        return None
    big_endian, step, data = fields.number("?"), fields.number("I"), fields.array()
    channels, depth = _PIXELS[layout][0], 2 if "16" in encoding else 1
    if not size or size.width * channels * depth > step or step * size.height > len(data):
        raise Damaged(f"an image of {message.topic} has fewer pixels than it declares")
    rows = np.frombuffer(data, np.uint8, step * size.height).reshape(size.height, step)
    stored = rows[:, : size.width * channels * depth].view(f"{'>' if big_endian else '<'}u{depth}")
    return stored.reshape(*size.shape, channels), layout
