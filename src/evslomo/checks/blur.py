"""How far moving things are smeared in the key frames, judged by the events of an exposure."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from evslomo.checks.sampling import cell_counts
from evslomo.core import Contrast, Gap, Size, Span
from evslomo.imaging.images import luminance, resize, within

_PIXELS = 140_000  # Larger frames are judged at a reduced size.
_CELL_PX = 8
_BUSY = 0.3  # events a pixel, in a cell that an edge crosses; noise gives far fewer
_LEAST_CELLS = 4  # Fewer busy cells may be a glint.
_LEAST_SLOPE = 0.01  # of log brightness a pixel: about the noise of a flat part of a frame
_VISIBLE_PX = 2  # Deblurring gains nothing on less.
_TRIAL_SHARE = 1 / 8  # of a gap: a short exposure, tried where the file gives none


class Blur(NamedTuple):
    """How many of the frames' pixels things move in an exposure, which may be only a guess."""

    px: float
    known_exposure: bool

    @classmethod
    def of(cls, gap: Gap) -> "Blur":
        """At the first key frame, for a contrast threshold of 1.

        A moving edge changes a pixel's log brightness by its slope times the distance moved. The
        events give the change and the frame gives the slope, whether it is blurred or not.
        Texture behind the edge adds slope, so the result errs low.
        """
        key = gap.first
        exposure_us = key.exposure_us or round(_TRIAL_SHARE * gap.span.duration_us)
        start_us = key.time_us - key.exposure_us // 2
        events = gap.events.during(Span(start_us, start_us + exposure_us))
        size = within(gap.shared_size, _PIXELS)
        cells = Size(*(max(side // _CELL_PX, 1) for side in size))
        change = cell_counts(events, gap.grid, cells).sum(axis=0) * cells.pixels / gap.grid.pixels
        busy = change > _BUSY
        if np.count_nonzero(busy) < _LEAST_CELLS:
            return cls(0, key.exposure_us > 0)
        level = np.log(luminance(key.image, size) + np.float32(Contrast().dark))
        slope = cv2.magnitude(
            *(cv2.Sobel(level, -1, *way, scale=1 / 8) for way in ((1, 0), (0, 1)))
        )
        slope = np.maximum(resize(slope, cells), _LEAST_SLOPE)
        px = change[busy].sum() / slope[busy].sum() * gap.size.width / size.width
        return cls(float(px), key.exposure_us > 0)

    @classmethod
    def usual(cls, blurs: Sequence["Blur"], contrast: Contrast) -> "Blur":
        """The upper quartile, as a fast subject may be in few frames, at this contrast."""
        blur = sorted(blurs)[3 * len(blurs) // 4] if blurs else cls(0, False)
        return blur._replace(px=blur.px * (contrast.on + contrast.off) / 2)

    def advice(self) -> str | None:
        """A sentence that suggests `--deblur`, if that is likely to help."""
        if self.px < _VISIBLE_PX:
            return None
        if self.known_exposure:
            return (
                f"Moving things are blurred by {self.px:.0f} px or more in the key frames. Add "
                "--deblur to sharpen them, or record with a shorter exposure."
            )
        return (
            "Things move fast, and the file gives no exposure time. If they are smeared in the "
            "frames, add --deblur, with the exposure in microseconds as --exposure."
        )
