"""Plain data: events, frames, recordings and the gaps between key frames."""

from evslomo.core.errors import DamagedInput, InputError, InputWarning, require, warn
from evslomo.core.events import ALL_TIME, Events, EventStream, Span
from evslomo.core.frames import Frame, FrameStream, Size
from evslomo.core.gap import Clip, Contrast, Gap, Region, gaps
from evslomo.core.recording import Recording, Triggers

__all__ = [
    "ALL_TIME",
    "Clip",
    "Contrast",
    "DamagedInput",
    "EventStream",
    "Events",
    "Frame",
    "FrameStream",
    "Gap",
    "InputError",
    "InputWarning",
    "Recording",
    "Region",
    "Size",
    "Span",
    "Triggers",
    "gaps",
    "require",
    "warn",
]
