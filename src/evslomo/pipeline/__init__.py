"""From a recording to a stream of output frames."""

from evslomo.pipeline.slow_motion import SlowMotion
from evslomo.pipeline.summary import Summary
from evslomo.pipeline.timeline import output_times

__all__ = ["SlowMotion", "Summary", "output_times"]
