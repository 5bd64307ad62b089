"""The options of `inspect`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from evslomo.api.read_options import ReadOptions
from evslomo.options import option, switch

if TYPE_CHECKING:
    from evslomo.rig import Rig


@dataclass(frozen=True, kw_only=True)
class InspectOptions(ReadOptions):
    report: str | Path | None = option(None, Path, "FILE.html", "Also write a page with pictures.")
    overwrite: bool = switch("Replace existing output.")
    rig: str | Path | Rig = option(
        "auto", str, "auto|none|FILE", "How events map onto the frames in space and time."
    )
