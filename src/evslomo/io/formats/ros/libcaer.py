"""The packets of the DAVIS and DVXplorer driver for ROS 2: `libcaer` and `libcaer_cmp`.

Each packet's times count from its own time base, so packets decode alone.
"""

import numpy as np

from evslomo.core import Events
from evslomo.core.compiled import compiled
from evslomo.io.formats.binary import bits
from evslomo.io.formats.ros.messages import Packet

_PLAIN_EVENT = np.dtype([("address", "<u4"), ("us", "<i4")])
_TIME_HIGH, _TIME_LOW, _X, _Y, _VECTOR_Y, _VECTOR = range(6)  # The top four bits of a word.


def plain_events(packet: Packet) -> Events:
    rows = np.frombuffer(packet.data, _PLAIN_EVENT, len(packet.data) // _PLAIN_EVENT.itemsize)
    address, t = rows["address"], rows["us"].astype(np.int64)
    t += np.cumsum(np.diff(t, prepend=t[:1]) < -(2**30)) << 31  # The clock has 31 bits.
    on = bits(address, 1, 1).astype(np.int8)
    return Events(bits(address, 17, 15), bits(address, 2, 15), t + packet.time_base_us, on)


def compressed_events(packet: Packet) -> Events:
    words = np.frombuffer(packet.data, "<u2", len(packet.data) // 2)
    room = len(words) + 7 * np.count_nonzero(words >> 12 == _VECTOR)
    x, y, t, p = (np.empty(room, kind) for kind in (np.uint16, np.uint16, np.int64, np.int8))
    return Events(x, y, t, p)[: _unpack(words, packet.time_base_us, x, y, t, p)]


@compiled
def _unpack(
    words: np.ndarray, base_us: int, x: np.ndarray, y: np.ndarray, t: np.ndarray, p: np.ndarray
) -> int:
    """Like EVT 3.0, but a vector runs down a column. Returns the number of events."""
    n = high = low = column = vector_row = vector_on = 0
    for word in words.astype(np.int64):
        kind, value = word >> 12, word & 0xFFF
        if kind == _TIME_HIGH:
            high = value << 12
        elif kind == _TIME_LOW:
            low = value
        elif kind == _X:
            column = value & 0x7FF
        elif kind == _Y:
            x[n], y[n], t[n], p[n] = column, value & 0x7FF, base_us + high + low, value >> 11
            n += 1
        elif kind == _VECTOR_Y:
            vector_row, vector_on = value & 0x7FF, value >> 11
        elif kind == _VECTOR:
            for bit in range(8):
                if value >> bit & 1:
                    x[n], y[n] = column, vector_row + bit
                    t[n], p[n] = base_us + high + low, vector_on
                    n += 1
            vector_row += 8
    return n
