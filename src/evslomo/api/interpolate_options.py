"""The options of `interpolate` and of saving its result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from evslomo.api.read_options import ReadOptions
from evslomo.api.shared_options import (
    CheckOptions,
    DeviceOptions,
    OverwriteOptions,
    RigOptions,
    WorkerOptions,
)
from evslomo.options import option, switch

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from evslomo.models import Model
    from evslomo.pipeline.batch import Progress


@dataclass(frozen=True, kw_only=True)
class TimeOptions:
    """The output times, of which one way may be given."""

    factor: float | None = option(None, float, "N", "N times the input's frame rate; 8 by default.")
    fps: float | str | None = option(None, str, "F", "F frames per second of scene time.")
    times: ArrayLike | str | Path | None = option(
        None, Path, "FILE", "Exactly these microseconds, or seconds under the header time_s."
    )


@dataclass(frozen=True, kw_only=True)
class PlaybackOptions:
    playback_fps: float | str | None = option(
        None, str, "F", "The video's frame rate, such as 24000/1001; by default the input's."
    )


@dataclass(frozen=True, kw_only=True)
class ShapeOptions:
    crop: str | Sequence[int] | None = option(
        None, str, "X,Y,W,H", "Compute and keep only these pixels of the frames."
    )
    scale: float = option(1.0, float, "F", "Resize by this factor, after --crop.")
    gain: float = option(1.0, float, "G", "Multiply the brightness.")
    stamp: bool = switch("Burn in each frame's time, in seconds from the first input frame.")


@dataclass(frozen=True, kw_only=True)
class InterpolateOptions(
    ReadOptions, DeviceOptions, CheckOptions, RigOptions, ShapeOptions, PlaybackOptions, TimeOptions
):
    """Which frames are made, and how."""

    ramp: ArrayLike | str | Path | None = option(
        None,
        str,
        "auto|FILE",
        "Slow down only around the action, or by rows of seconds and speeds.",
    )
    model: str | Path | Model = option(
        "guided",
        str,
        "NAME|FILE",
        "guided, efi-net, ea-vfi, fade, flow, edi, weights or FILE.py:CLASS.",
    )
    quality: str | None = option(
        None, Literal["standard", "best"], "standard|best", "best is several times slower."
    )
    deblur: bool = switch("Sharpen blurred key frames first.")
    exposure_us: int | None = option(
        None, int, "MICROSECONDS", "For --deblur, where the file does not say.", "--exposure"
    )
    adapt: float | None = option(None, float, "MINUTES", "First tune the model on this recording.")
    save_model: str | Path | None = option(None, Path, "FILE", "Keep the tuned model, for --model.")


@dataclass(frozen=True, kw_only=True)
class SaveOptions(OverwriteOptions, WorkerOptions, PlaybackOptions):
    """How the frames are written."""

    codec: str | None = option(
        None, str, "NAME", "h264, vp9, prores or ffv1; by default the usual one for OUT."
    )
    image_format: Literal["png", "tiff"] = option(
        "png", Literal["png", "tiff"], "png|tiff", "Of a folder's frames."
    )
    frame_log: str | Path | None = option(
        None, Path, "FILE.csv", "Also write each frame's time, and how far to trust it."
    )
    panels: bool = switch("Show the result among its input, events, flow and unexplained events.")
    segment_frames: int | None = option(
        None, int, "N", "Keep the work done so far about every N frames."
    )
    progress: Progress | None = None


@dataclass(frozen=True, kw_only=True)
class FilesOptions(SaveOptions, InterpolateOptions):
    """All that the command takes."""
