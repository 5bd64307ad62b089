"""Options that mean the same in several verbs, whose records inherit them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from evslomo.options import option, switch

if TYPE_CHECKING:
    from evslomo.rig import Rig


@dataclass(frozen=True, kw_only=True)
class OverwriteOptions:
    overwrite: bool = switch("Replace existing output.")


@dataclass(frozen=True, kw_only=True)
class RigOptions:
    rig: str | Path | Rig = option(
        "auto", str, "auto|none|FILE", "How events map onto the frames in space and time."
    )


@dataclass(frozen=True, kw_only=True)
class CheckOptions:
    no_check: str | Sequence[str] | None = option(
        None,
        list[str],
        "NAME",
        "Turn off a repair or fall-back: hot-pixels, flicker, mosaic, drop-outs, disagreement, "
        "scrambled, cuts or all. May be repeated.",
    )


@dataclass(frozen=True, kw_only=True)
class DeviceOptions:
    device: str | None = option(
        None, str, "D", "cpu, cuda, cuda:N or mps; by default CUDA if present."
    )


@dataclass(frozen=True, kw_only=True)
class WorkerOptions:
    workers: int | None = option(None, int, "N", "Share the work among N processes, with Ray.")
    cluster: str | None = option(
        None, str, "HOST:PORT|auto", "Run the workers on this Ray cluster."
    )
