"""Several looks at one gap. Their errors differ, so their mean is better than any of them."""

from dataclasses import replace

import numpy as np

from evslomo.core import Frame, Gap, Size
from evslomo.models.guided.evidence import Evidence

Looks = list[tuple[Evidence, bool]]
"""The evidence of each look, and whether its results must be mirrored back."""

# For each quality, each look's multiple of the working size and whether it is mirrored.
_LOOKS = {"standard": [(1.0, False)], "best": [(1.0, False), (1.41, True), (2.0, False)]}


def looks(gap: Gap, size: Size, quality: str) -> Looks:
    return [
        (Evidence(_mirrored(gap) if flip else gap, Size(*(round(n * scale) for n in size))), flip)
        for scale, flip in _LOOKS[quality]
    ]


def _mirrored(gap: Gap) -> Gap:
    def flipped(frame: Frame) -> Frame:
        return replace(frame, image=np.ascontiguousarray(frame.image[:, ::-1]))

    return replace(
        gap.map_frames(flipped),
        events=replace(gap.events, x=gap.grid.width - 1 - gap.events.x),
        mask=None if gap.mask is None else gap.mask[:, ::-1],
    )
