"""Two cameras side by side: their clocks, their geometry, and the rig file."""

from evslomo.rig.aligner import aligned
from evslomo.rig.clock import Clock
from evslomo.rig.find import Alignment, Undetermined
from evslomo.rig.geometry import Geometry
from evslomo.rig.mapping import Rig

__all__ = ["Alignment", "Clock", "Geometry", "Rig", "Undetermined", "aligned"]
