"""The options of `align`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from evslomo.api.read_options import ReadOptions
from evslomo.options import option, switch

if TYPE_CHECKING:
    from evslomo.rig import Rig


@dataclass(frozen=True, kw_only=True)
class AlignOptions(ReadOptions):
    """What an alignment starts from, and whether it may replace an earlier one."""

    rig: str | Path | Rig = option("auto", str, "FILE", "A rig or a calibration to start from.")
    overwrite: bool = switch("Replace existing output.")
