"""Two cameras side by side: their clocks, their geometry, and the rig file."""

from evslomo.rig.aligner import aligned
from evslomo.rig.alignment import Alignment, Rig, Undetermined
from evslomo.rig.clock import Clock
from evslomo.rig.geometry import Geometry

__all__ = ["Alignment", "Clock", "Geometry", "Rig", "Undetermined", "aligned"]
