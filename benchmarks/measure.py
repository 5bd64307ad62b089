"""Timing whole processes."""

import subprocess
import sys
from typing import NamedTuple

EVSLOMO = [sys.executable, "-m", "evslomo"]

# A child's peak memory starts from its parent's, so a small process stands in between.
_STOPWATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


class Cost(NamedTuple):
    wall_s: float
    processor_s: float
    peak_mb: float


def timed(*command: object) -> Cost:
    words = [sys.executable, "-c", _STOPWATCH, *map(str, command)]
    run = subprocess.run(words, capture_output=True, text=True)
    if run.returncode:
        raise SystemExit(run.stderr)
    wall_s, processor_s, peak = map(float, run.stdout.split())
    return Cost(wall_s, processor_s, peak / (2**20 if sys.platform == "darwin" else 2**10))
