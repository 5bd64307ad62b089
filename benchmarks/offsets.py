"""How exactly small clock offsets and swapped polarity are corrected.

    python benchmarks/offsets.py [--data DIR] [--scenes 24] [--seed 0] [--exposure 0.25]

Half of the scenes are real footage, and half a small ball that flies or vibrates before a
photograph. All have five noisy key frames, and simulated events from sensors without latency.
`--exposure` blurs the frames over up to that share of their interval, and does not state it.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from inputs import DATA
from rigs import STEP_US, footage

from evslomo.core import Events, Frame, InputError, Recording, Size
from evslomo.imaging.images import luminance
from evslomo.io.images import read_image
from evslomo.rig import aligned
from evslomo.rig.alignment import invert
from evslomo.simulation.sensor import Sensor

SIZE, GAP_US, BALL_STEPS = Size(200, 150), 40_000, 128
KINDS = ("footage", "flight", "footage", "vibration")
FORMS = {  # How late the events are, and whether they are inverted.
    "as recorded": (0, False),
    "4 ms early": (-4000, False),
    "9 ms late": (9000, False),
    "inverted": (0, True),
}


def recorded(
    rng: np.random.Generator, images: list[np.ndarray], steps: int, step_us: int, exposure: float
) -> Recording:
    sensor = replace(Sensor.sensitive(rng), lag_us=0)
    events = Events.concatenate(sensor.watch(Frame(n * step_us, i) for n, i in enumerate(images)))
    keys = np.arange(5) * steps + steps // 2
    half = rng.integers(int(steps * exposure / 2) + 1)  # of the exposure, in steps
    exposed = [np.mean(images[key - half : key + half + 1], axis=0) for key in keys]
    noisy = [image + rng.normal(0, 1.5, image.shape) for image in exposed]
    frames = [np.rint(image).clip(0, 255).astype(np.uint8) for image in noisy]
    return Recording.from_arrays(frames, keys * step_us, events)


def over_footage(rng: np.random.Generator, clip: Path, exposure: float) -> tuple[Recording, float]:
    images = footage(clip)
    first = rng.integers(len(images) - 41)
    return recorded(rng, images[first : first + 41], 8, STEP_US, exposure), np.inf


def ball(
    rng: np.random.Generator, photo: Path, vibrates: bool, exposure: float
) -> tuple[Recording, float]:
    """Also returns the period, within which alone the offset of a vibration can be known."""
    behind, (y, x) = luminance(read_image(photo), SIZE), np.indices(SIZE.shape)
    radius, phase, cycles = rng.uniform([4, 0, 2], [10, 6, 9] if vibrates else [10, 6, 3])
    shade = 20 if behind.mean() > 110 else 235
    images = []
    for gaps in np.arange(5 * BALL_STEPS + 1) / BALL_STEPS:
        angle = phase + gaps * cycles * (2 * np.pi if vibrates else 0.4)
        across, down = (0, 3) if vibrates else (70, 55)
        away = np.hypot(x - 100 - across * np.cos(angle), y - 75 - down * np.sin(angle))
        images.append(np.float32(behind + (radius + 0.5 - away).clip(0, 1) * (shade - behind)))
    take = recorded(rng, images, BALL_STEPS, GAP_US // BALL_STEPS, exposure)
    return take, take.key_frames.interval_us / cycles if vibrates else np.inf


def error_us(take: Recording, period_us: float, late_us: int, inverted: bool) -> float:
    """Infinite if the recording is refused, or left with the wrong polarity or geometry."""
    given = replace(take, events=invert(take.events)) if inverted else take
    try:
        result = aligned(given.delayed(late_us))
    except InputError:
        return np.inf
    truth, found = (Events.concatenate(each.events) for each in (take, result))
    if not (np.array_equal(truth.p, found.p) and np.array_equal(truth.x, found.x)):
        return np.inf
    error = abs(found.t[0] - truth.t[0]) % period_us
    return min(error, period_us - error)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--scenes", type=int, default=24)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--exposure", type=float, default=0)
    options = parser.parse_args()
    clips = sorted((options.data / "footage").glob("*.mp4"))
    photos = sorted((options.data / "photos/kodak").iterdir())

    errors = defaultdict(list)
    for n in range(options.scenes):
        rng, kind = np.random.default_rng([options.seed, n]), KINDS[n % len(KINDS)]
        if kind == "footage":
            scene = over_footage(rng, clips[n // 2 % len(clips)], options.exposure)
        else:
            photo = photos[rng.integers(len(photos))]
            scene = ball(rng, photo, kind == "vibration", options.exposure)
        errors[kind].append([error_us(*scene, *form) / 1000 for form in FORMS.values()])
        print(n, kind, *(f"{ms:.2f}" for ms in errors[kind][-1]), flush=True)
    for kind, rows in errors.items():
        for name, ms in zip(FORMS, np.transpose(rows), strict=True):
            print(
                f"{kind}, {name}: {np.sum(ms <= 1)} of {len(ms)} within 1 ms, "
                f"median {np.median(ms):.2f} ms, worst {ms.max():.2f} ms"
            )


if __name__ == "__main__":
    main()
