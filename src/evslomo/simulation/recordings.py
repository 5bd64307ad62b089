"""Whole simulated recordings, made as they are read."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from evslomo.core import Events, EventStream, Frame, FrameStream, Size, Span
from evslomo.simulation.sensor import Sensor


def filmed(draw: Callable[[int], np.ndarray], size: Size, times_us: np.ndarray) -> FrameStream:
    """8-bit frames of `draw(time_us)`, which gives values from 0 to 255."""

    def image(index: int) -> np.ndarray:
        return draw(int(times_us[index])).round().clip(0, 255).astype(np.uint8)

    times_us = np.rint(times_us).astype(np.int64)
    return FrameStream(times_us, np.zeros_like(times_us), size, lambda wanted: map(image, wanted))


def sensed(frames: FrameStream, sensor: Sensor, seed: int = 0) -> EventStream:
    """The events of a sensor that watches these frames. Every read starts from the first one."""

    def read(span: Span) -> Iterator[Events]:
        for chunk in sensor.watch(_read_ahead(frames), seed):
            yield chunk.during(span)
            if len(chunk) and chunk.t[-1] >= span.end_us:
                return

    return EventStream(frames.size, read, seekable=False)


def _read_ahead(frames: FrameStream) -> Iterator[Frame]:
    """Decode the next frame while the sensor looks at this one; decoding is the slower step."""
    unread = iter(frames)
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, unread)
        for left in reversed(range(len(frames))):
            frame = coming.result()
            if left:
                coming = reader.submit(next, unread)
            yield frame
