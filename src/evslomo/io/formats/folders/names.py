"""Frame times in the names of image files."""

import re
from pathlib import Path

import numpy as np

from evslomo.io.tables.text import number
from evslomo.io.tables.times import FrameTimes
from evslomo.io.tables.units import named_unit

_LEAST_STEP = 200  # Smaller whole steps between the numbers in names count frames.
_UNIX_MS = 10**12  # The year 2001. Larger numbers are times, however small their steps.
_NUMBER_AND_WORD = r"(\d+(?:\.\d+)?)([^\W\d_]*)"
# As in 20240102_120059.880, whose digits rise but jump at each full minute.
_DATE_AND_TIME = r"(?<!\d)20\d\d[-_]?[01]\d[-_]?[0-3]\d[T_ -]?\d\d([-_.]?\d\d){2}([._-]?\d+)?"


def times_in_names(images: list[Path], unit: str | None) -> FrameTimes | None:
    """The one number in the names that rises and does not merely count, if there is one."""
    rows = [re.findall(_NUMBER_AND_WORD, re.sub(_DATE_AND_TIME, "", i.stem)) for i in images]
    if len(rows) < 2 or len(set(map(len, rows))) > 1:
        return None
    fitting = []
    for column in zip(*rows, strict=True):
        cells, words = zip(*column, strict=True)
        values = np.array([number(cell) for cell in cells])
        stated = named_unit(words[0]) if len(set(words)) == 1 else None
        is_time = stated or "." in "".join(cells) or values[0] > _UNIX_MS
        if min(np.diff(values)) >= _LEAST_STEP or (is_time and min(np.diff(values)) > 0):
            fitting.append((values, unit or stated))
    return FrameTimes.of(images[0].parent, *fitting[0]) if len(fitting) == 1 else None
