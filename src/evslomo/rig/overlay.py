"""A frame with the events of its moment drawn on it, to judge an alignment by eye."""

import numpy as np

from evslomo.core import Events, EventStream, FrameStream, Span
from evslomo.events.sums import counts
from evslomo.imaging.images import luminance, within

_ON, _OFF = np.array([255, 70, 40]), np.array([40, 150, 255])


def overlay(frames: FrameStream, stream: EventStream, index: int) -> np.ndarray:
    """(H, W, 3) uint8: the frame in grey, ON events in red and OFF events in blue.

    What the event camera does not see is darker.
    """
    size, time_us, half_us = (
        within(frames.size, 600_000),
        frames.times_us[index],
        frames.interval_us // 8,
    )
    events = Events.concatenate(stream.read(Span(int(time_us - half_us), int(time_us + half_us))))
    on, off = counts(events, stream.size, size)[..., None]
    grey = 0.7 * luminance(next(frames.read([index])), size)
    if stream.mask is not None:
        grey *= 0.5 + luminance(stream.mask.astype(np.uint8), size) / 2
    cover = np.minimum(np.abs(on - off) / max(np.quantile(np.abs(on - off), 0.98), 0.3), 1)
    return ((1 - cover) * grey[..., None] + cover * np.where(on > off, _ON, _OFF)).astype(np.uint8)
