"""The options of `convert`."""

from dataclasses import dataclass
from pathlib import Path

from evslomo.api.interpolate_options import ShapeOptions
from evslomo.api.read_options import ReadOptions
from evslomo.api.shared_options import OverwriteOptions
from evslomo.options import option


@dataclass(frozen=True, kw_only=True)
class EventVideoOptions(ShapeOptions):
    fps: float | str | None = option(
        None, str, "F", "For a video of the events: pictures per second of scene time."
    )
    playback_fps: float | str | None = option(None, str, "F", "Its frame rate; 30 by default.")


@dataclass(frozen=True, kw_only=True)
class ConvertOptions(ReadOptions, OverwriteOptions, EventVideoOptions):
    rig: str | Path = option("none", str, "none|auto|FILE", "Align the events to the frames first.")
    trim: bool | None = None
