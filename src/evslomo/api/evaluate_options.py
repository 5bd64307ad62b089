"""The options of `evaluate`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from evslomo.api.read_options import ReadOptions
from evslomo.options import option, switch

if TYPE_CHECKING:
    from evslomo.models import Model
    from evslomo.pipeline.batch import Progress
    from evslomo.rig import Rig
    from evslomo.scoring.measures import Measure
    from evslomo.scoring.protocols import Protocol

PROTOCOL_NAMES = "default, full-size, ea-vfi-256, ea-vfi-full, efi-net or efi-net-subsampled"


@dataclass(frozen=True, kw_only=True)
class ScoreOptions:
    """What is scored, how, and where the results go."""

    skips: Sequence[int] | None = option(
        None, list[int], "N", "Frames withheld in each gap; by default 1, 3 and 7.", "--skip"
    )
    models: Sequence[str | Path | Model] | None = option(
        None, list[str], "NAME|FILE", "Or FILE.py:CLASS. By default guided, flow, fade.", "--model"
    )
    folders: Sequence[str | Path] | None = option(
        None, list[Path], "DIR", "Another tool's frames, to score as well.", "--folder"
    )
    protocol: str | Protocol = option("default", str, "NAME", f"{PROTOCOL_NAMES}.")
    lpips: bool = switch("Also score LPIPS, on VGG16.")
    measures: Sequence[str | Measure] | Mapping[str, Measure] | None = option(
        None, list[str], "FILE.py:FUNCTION", "A measure of your own.", "--measure"
    )
    report: str | Path | None = option(
        None, Path, "FILE.html", "Also write a page with plots and pictures."
    )
    csv: str | Path | None = option(None, Path, "FILE", "Also write the table as CSV.")
    frame_csv: str | Path | None = option(
        None, Path, "FILE", "Also write each frame's scores as CSV."
    )
    latex: str | Path | None = option(None, Path, "FILE", "Also write the table as LaTeX.")
    overwrite: bool = switch("Replace existing output.")
    quality: str | None = option(None, Literal["standard", "best"], None, "Of the models.")
    device: str | None = option(None, str, "D", "cpu, cuda, cuda:N or mps.")
    rig: str | Path | Rig = option(
        "auto", str, "auto|none|FILE", "How events map onto the frames in space and time."
    )
    no_check: Sequence[str] | str | None = option(
        None, list[str], "NAME", "Turn off a repair or a fall-back, or all."
    )
    workers: int | None = option(None, int, "N", "Share the work among N processes, with Ray.")
    cluster: str | None = option(
        None, str, "HOST:PORT|auto", "Run the workers on this Ray cluster."
    )
    progress: Progress | None = None


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(ReadOptions, ScoreOptions):
    """All that the command takes."""
