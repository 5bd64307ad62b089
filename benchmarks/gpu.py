"""Whether a GPU gives the CPU's frames, and how fast: python benchmarks/gpu.py [DEVICE]

Frames come from and stay in memory, so no video package is needed.
"""

import sys
import time

import numpy as np
import torch

import evslomo
from evslomo.core import Events, Frame, Recording, Size, gaps
from evslomo.imaging.images import resize
from evslomo.pipeline import SlowMotion, output_times
from evslomo.scoring.metrics import psnr
from evslomo.simulation.textures import procedural

STEP_US, STEP = 8000, 4


def pan(size: Size, count: int) -> Recording:
    """A texture that moves by 8 pixels in each of `count` gaps, with simulated events."""
    texture = resize(procedural(np.random.default_rng(0)), size)
    frames = [Frame(n * STEP_US, np.roll(texture, 2 * n, 1)) for n in range(count * STEP + 1)]
    events = Events.concatenate(evslomo.Sensor().watch(frames))
    return Recording.from_arrays(
        [f.image for f in frames[::STEP]], [f.time_us for f in frames[::STEP]], events
    )


def slowed(recording: Recording, name: str, device: str, factor: int) -> SlowMotion:
    times_us = output_times(recording, factor)
    return SlowMotion(recording, times_us, evslomo.load_model(name, device), "none")


def main(device: str) -> None:
    small, large = pan(Size(320, 240), 1), pan(Size(1280, 720), 12)
    for name in ("guided", "efi-net", "ea-vfi", "flow", "edi"):
        ours, cpu = (list(slowed(small, name, place, 2))[1].image for place in (device, "cpu"))
        print(f"{name}: {psnr(ours, cpu):.1f} dB from the CPU's frame", flush=True)

    for factor in (8, 8, 32):  # The first run warms up.
        slow = slowed(large, "guided", device, factor)
        list(slow.part(slice(1)))
        start = time.perf_counter()
        count = sum(1 for _ in slow)
        print(
            f"1280x720 at {factor}x: {count / (time.perf_counter() - start):.0f} frames a second",
            flush=True,
        )

    with torch.inference_mode():
        (part,) = slow.model.prepare(next(gaps(large))).parts
        start = time.perf_counter()
        for _ in range(10):
            part.features.at(0.5)
        print(
            f"on the CPU, for each run of the network: {(time.perf_counter() - start) * 100:.0f} ms"
        )


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "cuda")
