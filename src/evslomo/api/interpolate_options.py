"""The options of `interpolate` and of saving its result."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from evslomo.api.read_options import ReadOptions
from evslomo.options import option, switch

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from evslomo.models import Model
    from evslomo.pipeline.batch import Progress
    from evslomo.rig import Rig


@dataclass(frozen=True, kw_only=True)
class TimeOptions:
    """The output times, of which one way may be given."""

    factor: float | None = option(None, float, "N", "N times the input's frame rate; 8 by default.")
    fps: float | str | None = option(None, str, "F", "F frames per second of scene time.")
    times: ArrayLike | str | Path | None = option(
        None, Path, "FILE", "Exactly these microseconds, or seconds under the header time_s."
    )


@dataclass(frozen=True, kw_only=True)
class InterpolateOptions(ReadOptions, TimeOptions):
    """Which frames are made, and how."""

    model: str | Path | Model = option(
        "guided", str, "NAME|FILE", "guided, efi-net, ea-vfi, fade, flow, edi or weights."
    )
    quality: str | None = option(
        None, Literal["standard", "best"], None, "best is several times slower."
    )
    device: str | None = option(None, str, "D", "cpu, cuda, cuda:N or mps.")
    rig: str | Path | Rig = option(
        "auto", str, "auto|none|FILE", "How events map onto the frames in space and time."
    )
    deblur: bool = switch("Sharpen blurred key frames first.")
    exposure_us: int | None = option(
        None, int, "MICROSECONDS", "For --deblur, where the file does not say.", "--exposure"
    )
    adapt: float | None = option(None, float, "MINUTES", "First tune the model on this recording.")
    save_model: str | Path | None = option(None, Path, "FILE", "Keep the tuned model, for --model.")


@dataclass(frozen=True, kw_only=True)
class SaveOptions:
    """How the frames are written."""

    playback_fps: float | str | None = option(
        None, str, "F", "The video's frame rate; by default the input's."
    )
    image_format: Literal["png", "tiff"] = option(
        "png", Literal["png", "tiff"], None, "Of a folder's frames."
    )
    panels: bool = switch("Show input, events, result, flow and foreground.")
    workers: int | None = option(None, int, "N", "Share the work among N processes, with Ray.")
    cluster: str | None = option(
        None, str, "HOST:PORT|auto", "Run the workers on this Ray cluster."
    )
    segment_frames: int | None = option(
        None, int, "N", "Keep the work done so far about every N frames."
    )
    overwrite: bool = switch("Replace existing output.")
    progress: Progress | None = None


@dataclass(frozen=True, kw_only=True)
class FilesOptions(SaveOptions, InterpolateOptions):
    """All that the command takes."""
