"""The options that `train` and `benchmark` share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from evslomo.api.evaluate_options import PROTOCOL_NAMES
from evslomo.options import option, switch

if TYPE_CHECKING:
    from evslomo.pipeline.batch import Progress


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    data: str | Path | Sequence[str | Path] | None = option(
        None, list[Path], "DIR", "Photographs, videos or recordings; may be repeated."
    )
    minutes: float | None = option(None, float, "M", "Finish within this time.")
    overrides: Sequence[str] | None = option(
        None, list[str], "KEY=VALUE", "Change a setting; may be repeated.", "--set"
    )
    model: str | None = option(None, str, "FILE.py:CLASS", "Train a model of your own.")
    device: str | None = option(None, str, "D", "cpu, cuda, cuda:N or mps.")


@dataclass(frozen=True, kw_only=True)
class BenchmarkOptions(TrainOptions):
    protocol: str | None = option(None, str, "NAME", f"{PROTOCOL_NAMES}; by default the recipe's.")
    lpips: bool = switch("Also score LPIPS, on VGG16.")
    progress: Progress | None = None
