"""A frame with the events of its moment drawn on it, to judge an alignment by eye."""

import numpy as np

from evslomo.core import Events, EventStream, FrameStream, Span
from evslomo.events.sums import counts
from evslomo.imaging.images import luminance, within
from evslomo.rig.alignment import Alignment
from evslomo.rig.estimate.sample import CameraPair

_ON, _OFF = np.array([255, 70, 40]), np.array([40, 150, 255])
_PIXELS = 600_000
"""The size of a picture: two of them fit side by side on a screen."""
_MOMENT = 1 / 8
"""The events that are drawn, in frame intervals to either side: few enough to trace an edge."""


def before_and_after(cameras: CameraPair, found: Alignment) -> tuple[dict[str, np.ndarray], str]:
    """Labelled pictures of the frame with the most motion on both sides, and their caption."""
    around = np.minimum(cameras.activity[1:], cameras.activity[:-1])
    index = 1 + int(around.argmax()) if len(around) else 0
    streams = {"before": cameras.stream, "after": found.apply(cameras.stream)}
    pictures = {label: _overlay(cameras.frames, events, index) for label, events in streams.items()}
    return pictures, f"frame {index} with its ON (red) and OFF (blue) events"


def _overlay(frames: FrameStream, stream: EventStream, index: int) -> np.ndarray:
    """(H, W, 3) uint8: the frame in grey, ON events in red and OFF events in blue.

    What the event camera does not see is darker.
    """
    size, time_us = within(frames.size, _PIXELS), frames.times_us[index]
    half_us = _MOMENT * frames.interval_us
    events = Events.concatenate(stream.read(Span(int(time_us - half_us), int(time_us + half_us))))
    on, off = counts(events, stream.size, size)[..., None]
    grey = 0.7 * luminance(next(frames.read([index])), size)
    if stream.mask is not None:
        grey *= 0.5 + luminance(stream.mask.astype(np.uint8), size) / 2
    cover = np.minimum(np.abs(on - off) / max(np.quantile(np.abs(on - off), 0.98), 0.3), 1)
    return ((1 - cover) * grey[..., None] + cover * np.where(on > off, _ON, _OFF)).astype(np.uint8)
