"""Labelled pictures side by side, and the comparison video made of them."""

from collections.abc import Iterable, Iterator, Mapping

import cv2
import numpy as np

from evslomo.core import Events, Frame, Recording, Size, Span, gaps
from evslomo.imaging.flow import dis_flow
from evslomo.imaging.images import as_rgb8, luminance, resize, to_8bit, within
from evslomo.report.pictures import event_frame, flow_picture, time_surface

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_PANEL_PIXELS = 1280 * 720
_FLOW_PIXELS = 400 * 300


def _strip(text: str, size: Size) -> np.ndarray:
    strip = np.full((*size.shape, 3), 24, np.uint8)
    (width, height), _ = cv2.getTextSize(text or " ", _FONT, 1, 1)
    margin = size.height // 4
    scale = min(0.55 * size.height / height, max(size.width - 2 * margin, 1) / width)
    origin = (margin, round((size.height + scale * height) / 2) - 1)
    cv2.putText(strip, text, origin, _FONT, scale, (235,) * 3, 1 + size.height // 40, cv2.LINE_AA)
    return strip


def side_by_side(
    images: Mapping[str, np.ndarray], caption: str = "", columns: int | None = None
) -> np.ndarray:
    """(H, W, 3) uint8: each image under its label, at the first one's size, over a caption.

    Images fill rows of `columns`, one row by default. No text covers a picture.
    """
    size = Size.of(next(iter(images.values())))
    line_px = 2 * max(10, size.height // 28)
    tiles = [
        np.vstack([_strip(label, Size(size.width, line_px)), resize(as_rgb8(image), size)])
        for label, image in images.items()
    ]
    columns = columns or len(tiles)
    tiles += [np.full_like(tiles[0], 24)] * (-len(tiles) % columns)
    rows = [np.hstack(tiles[n : n + columns]) for n in range(0, len(tiles), columns)]
    if caption:
        rows.append(_strip(caption, Size(columns * size.width, line_px)))
    return np.vstack(rows)


def panels(recording: Recording, frames: Iterable[Frame]) -> Iterator[Frame]:
    """Each output frame of an aligned recording, among what went into it, over its time.

    The input and its background subtraction (MOG2) change only at key frames: that is all that
    the frame camera alone sees. The flow is the result's motion across its gap.
    """
    keys = recording.key_frames
    size, flow_size = within(keys.size, _PANEL_PIXELS), within(keys.size, _FLOW_PIXELS)
    recent_us, start_us = max(round(keys.interval_us / 4), 1), int(keys.times_us[0])
    subtractor = cv2.createBackgroundSubtractorMOG2(detectShadows=False)

    def watch(key: Frame) -> tuple[np.ndarray, np.ndarray]:
        image = resize(to_8bit(key.image), size)
        return image, subtractor.apply(image)

    later = gaps(recording)
    gap = next(later)
    events = gap.events.during(gap.span)
    shown, foreground = watch(gap.first)
    foreground[:] = 0  # With no background learnt yet, MOG2 marks everything.
    shown_us = start_us
    for frame in frames:
        while shown_us < gap.last.time_us <= frame.time_us:
            (shown, foreground), shown_us = watch(gap.last), gap.last.time_us
            if following := next(later, None):
                parts = (each.events.during(each.span) for each in (gap, following))
                gap, events = following, Events.concatenate(parts)
        recent = events.during(Span(frame.time_us - recent_us, frame.time_us))
        now, first, last = (luminance(f.image, flow_size) for f in (frame, gap.first, gap.last))
        flow = dis_flow(now, last) - dis_flow(now, first)
        images = {
            "Input": shown,
            f"Events of the last {recent_us / 1e3:.3g} ms": event_frame(recent, gap.grid),
            "Result": frame.image,
            "Background subtraction of the input": foreground,
            "Time surface": time_surface(events, gap.grid, frame.time_us, recent_us),
            "Flow of the result": flow_picture(flow, half_px=max(flow_size) / 100),
        }
        caption = f"{(frame.time_us - start_us) / 1e6:.6f} s"
        yield Frame(frame.time_us, side_by_side(images, caption, columns=3))
