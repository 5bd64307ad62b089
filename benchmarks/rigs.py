"""Alignment on random rigs, and its cost.

    python benchmarks/rigs.py [--data DIR] [--rigs 60] [--seed 0]
    python benchmarks/rigs.py --timing

Five rigs in six watch real footage with a simulated sensor; the sixth moves the real events of a
DAVIS recording. Each is judged at its events' positions and its frames' times. One more rig in
six has no answer: a still or periodic scene, or the events of another recording.
"""

import argparse
import time
import tracemalloc
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
from inputs import DATA, Clip

import evslomo
from evslomo.core import Events, EventStream, Frame, Recording, Size
from evslomo.imaging.images import blur, luminance, within
from evslomo.rig import Clock, Geometry, Undetermined, aligned
from evslomo.rig.geometry import affine, centre, inside, lattice, rotation
from evslomo.simulation.sensor import Sensor

STEP_US = 4167  # Footage is played at 240 fps, whatever its own rate.
DAVIS_LATENCY_US = 10_000  # The true latency is unknown; this is the most that is credible.
Case = tuple[str, Recording, Geometry, Clock]


@cache
def footage(path: Path) -> list[np.ndarray]:
    frames = evslomo.open(path).key_frames
    return [luminance(frame.image, within(frames.size, 130_000)) for frame in frames]


def random_geometry(rng: np.random.Generator, events: Size, frames: Size) -> Geometry:
    """Any mirror and quarter turn, 8 degrees, 0.65 to 1.4 times the view, a shift, a keystone."""
    zoom = np.exp(rng.uniform(np.log(0.65), np.log(1.4))) * np.sqrt(frames.pixels / events.pixels)
    turn = rotation(90 * rng.integers(4) + rng.uniform(-8, 8), bool(rng.integers(2)))
    keystone = np.eye(3)
    keystone[2, :2] = rng.integers(2) * rng.uniform(-0.06, 0.06, 2) / max(events)
    target = centre(frames) + rng.uniform(-0.1, 0.1, 2) * frames
    centred = affine(np.eye(2), centre(events), np.zeros(2))
    return Geometry(events, frames, affine(zoom * turn, np.zeros(2), target) @ keystone @ centred)


def random_clock(rng: np.random.Generator, times_us: np.ndarray, readout_us: float = 0) -> Clock:
    offset_us = rng.uniform(-2e5, 2e5) if rng.integers(2) else rng.uniform(0, 1e9)
    return Clock.linear(times_us, offset_us, rng.uniform(-100, 100), (0, readout_us))


def watched(
    images: Sequence[np.ndarray], geometry: Geometry, sensor: Sensor, step_us: int
) -> Events:
    """Beyond the frames' view the scene is mirrored, so that events there are not blank."""
    x, y = cv2.split(geometry.project(lattice(geometry.event_size)).astype(np.float32))
    sigma = 0.4 * max(geometry.scale, 1)
    views = (cv2.remap(blur(i, sigma), x, y, 1, None, cv2.BORDER_REFLECT) for i in images)
    return Events.concatenate(sensor.watch(Frame(n * step_us, v) for n, v in enumerate(views)))


def rolled(images: Sequence[np.ndarray], index: int, readout_us: float) -> np.ndarray:
    """The frame at `index` through a rolling shutter."""
    height = len(images[0])
    late = ((np.arange(height) + 0.5) / height - 0.5) * readout_us / STEP_US
    shares = ((n, np.maximum(1 - abs(late - n), 0)[:, None]) for n in range(-4, 5))
    level = sum(share * np.log(images[index + n] + 10) for n, share in shares if share.any())
    return np.rint(np.exp(level) - 10).astype(np.uint8)


def over_footage(rng: np.random.Generator, name: str, images: Sequence[np.ndarray]) -> Case:
    step = int(rng.choice([4, 8]))
    count = min(int(rng.choice([5, 5, 9, 17, 33])), (len(images) - 9) // step + 1)
    span = (count - 1) * step
    first = int(rng.integers(4, len(images) - span - 4))
    low, high = max(0, first - rng.integers(4, 20)), first + span + rng.integers(5, 20)
    images, keys = images[low:high], np.arange(count) * step + first - low
    readout_us = rng.uniform(0.4, 0.9) * step * STEP_US * (rng.random() < 0.25)
    times_us, grid = (
        keys * STEP_US,
        Size(*rng.choice([(240, 180), (346, 260), (320, 180)]).tolist()),
    )
    geometry = random_geometry(rng, grid, Size.of(images[0]))
    clock = random_clock(rng, times_us, readout_us)
    # Latency is left out: no method can tell it from an offset of the clock.
    events = watched(images, geometry, replace(Sensor.random(rng), lag_us=0, delay_us=0), STEP_US)
    events = replace(events, t=clock.to_events(events.t))
    frames = [rolled(images, key, readout_us) for key in keys]
    return name, Recording.from_arrays(frames, times_us, events, event_size=grid), geometry, clock


def over_davis(rng: np.random.Generator, real: Recording) -> Case:
    step = int(rng.choice([1, 2, 4, 8]))
    count = min(int(rng.choice([5, 9, 59])), 58 // step + 1)
    keys = np.arange(count) * step + rng.integers(59 - (count - 1) * step)
    frames, events, grid = (
        real.key_frames.select(keys),
        Events.concatenate(real.events),
        Size(280, 210),
    )
    geometry, clock = random_geometry(rng, grid, frames.size), random_clock(rng, frames.times_us)
    points = np.column_stack([events.x, events.y]) + rng.uniform(-0.5, 0.5, (len(events), 2))
    x, y = np.rint(cv2.perspectiveTransform(points[None], np.linalg.inv(geometry.matrix))[0]).T
    moved = Events.from_arrays(x, y, clock.to_events(events.t), events.p)
    return "DAVIS", Recording("road", frames, EventStream.from_events(moved, grid)), geometry, clock


def unanswerable(rng: np.random.Generator, kind: int, clips: list[Path]) -> Case:
    one, other = (footage(clips[n]) for n in rng.permutation(len(clips))[:2])
    if kind == 0:
        name, recording, *truth = over_footage(rng, "still", [one[0]] * 100)
    elif kind == 1:  # The events must run for long enough to hold more than one answer.
        name, recording, *truth = over_footage(rng, "periodic", (one[40:43] + one[43:40:-1]) * 20)
    else:
        name, recording, *truth = over_footage(rng, "unrelated", one)
        stranger = over_footage(rng, "", other)[1]
        recording = replace(recording, events=stranger.events)
    return name, recording, *truth


def cases(data: Path, count: int, seed: int) -> Iterator[tuple[bool, Callable[[], Case]]]:
    """Whether each case has an answer, and how to make it."""
    clips = sorted((data / "footage").glob("*.mp4"))
    real = evslomo.open(data / "formats/davis346_road.aedat4")
    for n in range(count + count // 6):
        rng, clip = np.random.default_rng([seed, n]), clips[(n - n // 6) % len(clips)]
        if n >= count:
            yield False, partial(unanswerable, rng, n % 3, clips)
        elif n % 6 == 5:
            yield True, partial(over_davis, rng, real)
        else:
            yield True, lambda rng=rng, clip=clip: over_footage(rng, clip.stem, footage(clip))


def errors(case: Case, geometry: Geometry, clock: Clock) -> tuple[float, float]:
    """In event pixels and microseconds. Real pixels may be late by up to 10 ms."""
    name, recording, true_geometry, true_clock = case
    events, size = Events.concatenate(recording.events), recording.key_frames.size
    points = np.column_stack([events.x, events.y])[:: len(events) // 5000 + 1]
    spots = true_geometry.project(points)
    points, (x, y) = points[inside(spots, size)], spots[inside(spots, size)].T
    times_us = recording.key_frames.times_us
    late = (clock.to_events(times_us) - true_clock.to_events(times_us))[:, None]
    late = late + clock.delay_us(x, y, size) - true_clock.delay_us(x, y, size)
    if name == "DAVIS":
        late -= np.clip(late.mean(), 0, DAVIS_LATENCY_US)
    return geometry.distance_px(true_geometry, points), float(np.sqrt(np.mean(late**2)))


def judge(case: Case, answerable: bool) -> tuple[str, str]:
    try:
        found = evslomo.align(case[1])
    except Undetermined as doubt:
        return "undetermined", doubt.reason[:40]
    if not answerable:
        return "WRONG", str(found)
    px, us = errors(case, found.geometry, found.clock)
    detail = f"{px:.2f} px, {us / 1000:.2f} ms, confidence {found.quality.confidence:.2f}"
    if px <= 0.5 and us <= 500:
        return "within 0.5 px and 0.5 ms", detail
    if px <= 2 and us <= case[1].key_frames.interval_us / 4:
        return "within 2 px and 1/4 interval", detail
    return "WRONG", detail


def accuracy(data: Path, count: int, seed: int) -> None:
    tally: Counter[tuple[bool, str]] = Counter()
    for n, (answerable, make) in enumerate(cases(data, count, seed)):
        case = make()
        verdict, detail = judge(case, answerable)
        tally[answerable, verdict] += 1
        print(
            f"{n:<3} {case[0]:<19} {len(case[1].key_frames):>2} frames  {verdict}: {detail}",
            flush=True,
        )
    for (answerable, verdict), number in sorted(tally.items()):
        print(f"{'with' if answerable else 'without'} an answer, {verdict}: {number}")


def timing(data: Path) -> None:
    """What the check adds to a job whose files are aligned, and what a whole search takes."""
    road = evslomo.open(data / "formats/davis346_road.aedat4")
    aligned(road)  # Every job pays for starting Numba, whether it aligns or not.
    report("check, DAVIS346", partial(aligned, road))

    video, events = Clip(Size(1024, 540), gaps=12, rate_hz=100e6).files()
    dense = evslomo.open(video, events=events)
    report("check, 1024x540 at 100 M events a second", partial(aligned, dense))

    video, events = Clip(Size(1024, 540), gaps=12).files()
    usual = evslomo.open(video, events=events)
    mirrored = usual.events.map(lambda events: replace(events, x=1023 - events.x))
    misaligned = replace(usual, events=mirrored).delayed(137_000)
    count = sum(map(len, usual.events))
    report(f"align, 1024x540 with {count / 1e6:.0f} M events", partial(evslomo.align, misaligned))


def report(label: str, work: Callable[[], object]) -> None:
    """Memory is traced in a run of its own, as tracing takes time."""
    tracemalloc.start()
    work()
    megabytes = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    started = time.process_time()
    work()
    print(f"{label}: {time.process_time() - started:.2f} s of CPU, {megabytes:.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--rigs", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--timing", action="store_true", help="measure the cost instead")
    options = parser.parse_args()
    if options.timing:
        timing(options.data)
    else:
        accuracy(options.data, options.rigs, options.seed)


if __name__ == "__main__":
    main()
