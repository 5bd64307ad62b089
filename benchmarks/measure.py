"""Timing whole processes."""

import subprocess
import sys

EVSLOMO = [sys.executable, "-m", "evslomo"]

# A child's peak memory starts from its parent's, so a small process stands in between.
_STOPWATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def timed(*command: object) -> tuple[float, float]:
    """A process's seconds and peak megabytes."""
    words = [sys.executable, "-c", _STOPWATCH, *map(str, command)]
    run = subprocess.run(words, capture_output=True, text=True)
    if run.returncode:
        raise SystemExit(run.stderr)
    seconds, peak = map(float, run.stdout.split())
    return seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)
