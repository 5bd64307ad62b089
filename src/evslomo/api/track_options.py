"""The options of `track`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evslomo.api.interpolate_options import TimeOptions
from evslomo.api.read_options import ReadOptions
from evslomo.api.shared_options import CheckOptions, OverwriteOptions, RigOptions
from evslomo.options import option

if TYPE_CHECKING:
    from evslomo.pipeline.batch import Progress


@dataclass(frozen=True, kw_only=True)
class PointOptions:
    points: str | Sequence[Any] | None = option(
        None,
        list[str],
        "X,Y[@S]",
        "Follow this pixel of the first frame, or of the one nearest to S seconds. May be "
        "repeated. By default, the things that move.",
        "--point",
    )
    units_per_pixel: float | str | None = option(
        None, str, "U", "Give lengths in a unit of which U make a pixel, such as 0.4 or 100/250."
    )
    report: str | Path | None = option(None, Path, "FILE.html", "Also write a page with pictures.")


@dataclass(frozen=True, kw_only=True)
class TrackOptions(
    ReadOptions, OverwriteOptions, CheckOptions, RigOptions, TimeOptions, PointOptions
):
    progress: Progress | None = None
