"""Labelled pictures side by side, and the comparison video made of them."""

from bisect import bisect
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

import cv2
import numpy as np

from evslomo.core import Events, Frame, Gap, Recording, Size, Span, gaps
from evslomo.events.explained import Explanation
from evslomo.imaging.flow import dis_flow
from evslomo.imaging.images import as_rgb8, luminance, resize, to_8bit, within
from evslomo.io.scene_time import seconds
from evslomo.io.shaping import Shaping, label, line_height
from evslomo.report.pictures import event_frame, flow_picture, heat, time_surface

_PANEL_PIXELS = 1280 * 720
_FLOW_PIXELS = 400 * 300
_FULL_HEAT = 6  # events at a pixel, at which the last column is brightest


def _strip(text: str, size: Size) -> np.ndarray:
    return as_rgb8(label(text, size))


def side_by_side(
    images: Mapping[str, np.ndarray], caption: str = "", columns: int | None = None
) -> np.ndarray:
    """(H, W, 3) uint8: each image under its label, at the first one's size, over a caption.

    Images fill rows of `columns`, one row by default. No text covers a picture.
    """
    size = Size.of(next(iter(images.values())))
    line_px = line_height(size)
    tiles = [
        np.vstack([_strip(name, Size(size.width, line_px)), resize(as_rgb8(image), size)])
        for name, image in images.items()
    ]
    columns = columns or len(tiles)
    tiles += [np.full_like(tiles[0], 24)] * (-len(tiles) % columns)
    rows = [np.hstack(tiles[n : n + columns]) for n in range(0, len(tiles), columns)]
    if caption:
        rows.append(_strip(caption, Size(columns * size.width, line_px)))
    return np.vstack(rows)


def panels(
    recording: Recording, frames: Iterable[Frame], shaping: Shaping | None = None
) -> Iterator[Frame]:
    """Each output frame of an aligned recording, among what went into it, over its time.

    The input and its background subtraction (MOG2) change only at key frames: that is all that
    the frame camera alone sees. The flow is the result's motion across its gap. The last column
    shows the frames' explanations, if they have any. `shaping` is what the frames went through.
    """
    frames = iter(frames)
    if not (first := next(frames, None)):
        return
    keys = recording.whole.key_frames
    shaping = shaping or Shaping(keys.times_us[0])
    size, flow_size = (within(Size.of(first.image), n) for n in (_PANEL_PIXELS, _FLOW_PIXELS))
    recent_us = max(round(keys.interval_us / 4), 1)

    def cropped(view: np.ndarray) -> np.ndarray:
        return shaping.region.cut(resize(view, keys.size)) if shaping.region else view

    inputs = _with_foreground(resize(to_8bit(shaping.picture(key.image)), size) for key in keys)
    around, shown_index = _Surroundings(recording.whole, first.time_us), -1
    for frame in chain([first], frames):
        while shown_index < max(bisect(keys.times_us, frame.time_us) - 1, 0):
            (shown, foreground), shown_index = next(inputs), shown_index + 1
        gap, events = around.at(frame.time_us)
        recent = events.during(Span(frame.time_us - recent_us, frame.time_us))
        now = luminance(frame.image, flow_size)
        start, end = (luminance(shaping.picture(k.image), flow_size) for k in (gap.first, gap.last))
        flow = dis_flow(now, end) - dis_flow(now, start)
        blank = np.zeros(gap.grid.shape, np.float32)
        explanation = getattr(frame, "explanation", None) or Explanation(blank, blank)
        share = "not judged" if explanation.share is None else f"{1 - explanation.share:.0%}"
        surface = time_surface(events, gap.grid, frame.time_us, recent_us)
        images = {
            "Input": shown,
            f"Events of the last {recent_us / 1e3:.3g} ms": cropped(event_frame(recent, gap.grid)),
            "Result": frame.image,
            "Change to explain": cropped(_heat(explanation.change)),
            "Background subtraction of the input": foreground,
            "Time surface": cropped(surface),
            "Flow of the result": flow_picture(flow, half_px=max(flow_size) / 100),
            f"Left unexplained: {share}": cropped(_heat(explanation.unexplained)),
        }
        caption = f"{seconds(frame.time_us - shaping.origin_us)} s"
        if fallback := getattr(frame, "fallback", None):
            caption += f", from frames alone: {fallback}"
        yield Frame(frame.time_us, side_by_side(images, caption, columns=4))


class _Surroundings:
    """For rising times from `first_us` on: the gap, with its events and those of the one before."""

    def __init__(self, recording: Recording, first_us: int) -> None:
        keys_us = recording.key_frames.times_us
        start = np.clip(
            np.searchsorted(keys_us, first_us, "right") - 2, 0, max(len(keys_us) - 3, 0)
        )
        self._later = gaps(recording, range(start, len(keys_us) - 1))
        self._gap = next(self._later)
        self._events = self._gap.events.during(self._gap.span)

    def at(self, time_us: int) -> tuple[Gap, Events]:
        while self._gap.last.time_us <= time_us and (following := next(self._later, None)):
            parts = (gap.events.during(gap.span) for gap in (self._gap, following))
            self._gap, self._events = following, Events.concatenate(parts)
        return self._gap, self._events


def _with_foreground(images: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    subtractor = cv2.createBackgroundSubtractorMOG2(detectShadows=False)
    for number, image in enumerate(images):
        foreground = subtractor.apply(image)
        # With no background learnt yet, MOG2 marks everything.
        yield image, foreground if number else np.zeros_like(foreground)


def _heat(events: np.ndarray) -> np.ndarray:
    return heat(cv2.convertScaleAbs(events, alpha=255 / _FULL_HEAT))
