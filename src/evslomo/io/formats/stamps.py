"""From the frames that a camera file holds, in its own order, to a `FrameStream`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evslomo.core import FrameStream, Size, warn
from evslomo.core.frames import ImageReader
from evslomo.core.limits import check_frame_size
from evslomo.io.tables.units import LATEST_US


class Stamp(NamedTuple):
    """What is known of a frame before it is read. `kind` tells its size and type in words."""

    time_us: int
    exposure_us: int
    kind: str


def stamped_frames(path: Path, stamps: Sequence[Stamp], read: ImageReader) -> FrameStream | None:
    """The frames of the commonest kind, in time order and one for each time.

    `read` takes indices into `stamps`, in any order.
    """
    kind = Counter(stamp.kind for stamp in stamps).most_common(1)[0][0] if stamps else None
    at = {
        s.time_us: n
        for n, s in enumerate(stamps)
        if s.kind == kind and max(abs(s.time_us), s.exposure_us) < LATEST_US
    }
    if len(at) < len(stamps):
        warn(
            f"{path}: {len(stamps) - len(at)} of {len(stamps)} frames were left out, as they have "
            f"no time of their own or are not {kind} like the rest."
        )
    if not at:
        return None
    times, kept = np.array(sorted(at.items()), np.int64).T
    exposures = np.array([stamps[n].exposure_us for n in kept], np.int64)
    size = check_frame_size(Size.of(next(read([int(kept[0])]))), path)
    # `select` only has to put the indices right, so its times are set afterwards.
    numbers = np.arange(len(stamps))
    frames = FrameStream(numbers, numbers, size, read).select(kept)
    return replace(frames, times_us=times, exposures_us=exposures)
