"""Slow down most where most happens: python speed_ramp.py SOURCE OUT.mp4"""

import sys

import numpy as np

import evslomo

source, output = sys.argv[1:]
recording = evslomo.open(source)
keys_us = recording.frames.times_us

# An equal number of events between one output frame and the next.
counts = sum(np.histogram(chunk.t, keys_us)[0] for chunk in recording.events) + 1
so_far = np.append(0, np.cumsum(counts))
times_us = np.interp(np.linspace(0, so_far[-1], 8 * len(keys_us)), so_far, keys_us)

print(evslomo.interpolate(recording, times=np.unique(times_us.round())).save(output))
