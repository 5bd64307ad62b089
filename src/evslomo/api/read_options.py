"""The options that say how to read a source, which every verb with a source takes."""

from dataclasses import dataclass
from pathlib import Path

from evslomo.options import option

_UNITS = "s|ms|us|ns"


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    events: str | Path | None = option(None, Path, "FILE", "The events, where SOURCE has none.")
    timestamps: str | Path | None = option(None, Path, "FILE", "The frames' times, one a line.")
    start: float | None = option(None, float, "S", "Begin this many seconds after the first frame.")
    end: float | None = option(None, float, "S", "Stop this many seconds after the first frame.")
    time_unit: str | None = option(
        None, str, _UNITS, "The unit of event times, where the file does not say."
    )
    timestamps_unit: str | None = option(
        None, str, _UNITS, "The unit of frame times, where the file does not say."
    )
    columns: str | None = option(
        None, str, "t,x,y,p", "The order of the columns in a table of events."
    )
    event_size: tuple[int, int] | str | None = option(
        None, str, "WxH", "The event camera's size, where the file does not say."
    )
    camera: str | None = option(
        None, str, "NAME", "Part of the camera's name or topic, in a file with several."
    )
    bit_depth: int | None = option(
        None, int, "N", "How many of their 16 bits the frames use; by default, as they show."
    )
    bayer: str | None = option(
        None, str, "rggb|bggr|grbg|gbrg|none", "The colour mosaic of raw frames, from the top left."
    )
