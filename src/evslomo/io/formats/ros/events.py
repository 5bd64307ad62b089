"""The events of one topic of a bag, in each encoding that drivers publish."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice, pairwise
from typing import Any

import numpy as np

from evslomo.core import Events, InputError
from evslomo.io.formats.blocks import Block, Blocks, Damaged, Decoder, batched
from evslomo.io.formats.prophesee import evt
from evslomo.io.formats.ros import libcaer
from evslomo.io.formats.ros.messages import EVENT_ARRAYS, Bag, Message, Packet, event_rows, packet
from evslomo.io.tables.columns import as_events

_MONO_EVENT = np.dtype([("ns", "<u4"), ("x", "<u2"), ("y_and_p", "<u2")])
_CLOCK_PACKETS = 200  # Enough for one of them to have come with next to no delay.


def decoder(bag: Bag, first: Message) -> tuple[Decoder, Any]:
    """The decoder for the topic of this message, and its first cursor."""
    if first.kind in EVENT_ARRAYS:
        return partial(_decode_arrays, bag, first.topic), None
    encoding = packet(first).encoding
    if encoding in evt.WORD_BYTES:
        return partial(_decode_words, bag, first.topic, encoding), (None, evt.State())
    if encoding in _PACKET_DECODERS:
        return partial(_decode_packets, bag, first.topic, _PACKET_DECODERS[encoding]), None
    raise InputError(
        f"{bag.path} has events encoded as {encoding!r}, not as evt3, evt2, libcaer or mono.",
        "Republish them as dvs_msgs/EventArray with event_camera_tools.",
    )


def clock_lead_us(bag: Bag, first: Message) -> int:
    """How far ROS time is ahead of the events' clock, by the least delayed early packet.

    Only EVT words keep the sensor's own clock.
    """
    if first.kind in EVENT_ARRAYS or (encoding := packet(first).encoding) not in evt.WORD_BYTES:
        return 0
    state, leads = evt.State(), []
    with suppress(Damaged):
        for early in map(packet, islice(bag.messages([first.topic], None), _CLOCK_PACKETS)):
            block, state, _ = evt.decode(encoding, bytes(early.data), state)
            leads += [early.stamp_us - int(time_us) for time_us in block.events.t[:1]]
    return min(leads, default=0)


def _batches(
    bag: Bag, topic: str, start: Any, parse: Callable[[Message], Any]
) -> Iterator[tuple[Any, list[Any]]]:
    """Parsed messages, enough at a time for a block, with the cursor of the first."""
    parsed = ((message, parse(message)) for message in bag.messages([topic], start))
    for batch in batched(parsed, lambda pair: len(pair[0].data)):
        yield batch[0][0].cursor, [content for _, content in batch]


def _decode_arrays(bag: Bag, topic: str, start: Any) -> Blocks:
    for cursor, parts in _batches(bag, topic, start, event_rows):
        rows = np.frombuffer(b"".join(part.view(np.uint8).data for part in parts), parts[0].dtype)
        t = rows["s"] * np.int64(10**6) + (rows["ns"] + 500) // 1000
        yield Block(cursor, as_events((rows["x"], rows["y"], t, rows["p"] > 0), "us"))


def _decode_packets(bag: Bag, topic: str, unpack: Callable[[Packet], Events], start: Any) -> Blocks:
    numbers: list[int] = []
    for cursor, packets in _batches(bag, topic, start, packet):
        numbers = numbers[-1:] + [each.number for each in packets]
        yield _noting_losses(Block(cursor, Events.concatenate(map(unpack, packets))), numbers)


def _decode_words(bag: Bag, topic: str, encoding: str, start: tuple[Any, evt.State]) -> Blocks:
    """The decoder's state runs on from packet to packet, and so is part of a cursor."""
    numbers: list[int] = []

    def pieces() -> Iterator[tuple[Any, bytes]]:
        for cursor, packets in _batches(bag, topic, start[0], packet):
            numbers[:] = numbers[-1:] + [each.number for each in packets]
            yield cursor, b"".join(each.data for each in packets)

    for block in evt.decode_pieces(encoding, pieces(), start[1]):
        yield _noting_losses(block, numbers)


def _noting_losses(block: Block, packet_numbers: list[int]) -> Block:
    lost = sum(max(after - before - 1, 0) for before, after in pairwise(packet_numbers))
    when = f" before {block.events.t[-1]} µs" if block.events else ""
    return block._replace(note=f"{lost} packets were lost{when}") if lost else block


def _mono_events(mono: Packet) -> Events:
    rows = np.frombuffer(mono.data, _MONO_EVENT, len(mono.data) // _MONO_EVENT.itemsize)
    t, y = np.uint64(mono.time_base_ns) + rows["ns"], rows["y_and_p"]
    return as_events((rows["x"], y & 0x7FFF, t, y >> 15), "ns")


_PACKET_DECODERS = {
    "mono": _mono_events,
    "libcaer": libcaer.plain_events,
    "libcaer_cmp": libcaer.compressed_events,
}
