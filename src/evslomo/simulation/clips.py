"""Training clips: scenes and footage, as a random frame camera and event camera record them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from evslomo.core import Clip, Events, Frame, Gap, Size, Span
from evslomo.signal.images import luminance, resize
from evslomo.simulation.scenes import pose_matrix, random_path, random_scene
from evslomo.simulation.sensor import Sensor, log_uniform

GAP_US = 40_000
_LEAD = 0.25  # the sensor runs this many gaps before the first key frame, to settle


@dataclass(frozen=True)
class Shape:
    """What a model wants of its clips: pixels a side, true frames, outer key frames, colour."""

    side: int = 160
    truths: int = 3
    context: bool = False
    colour: bool = True

    @property
    def keys(self) -> range:
        return range(-self.context, 2 + self.context)


def layered_clip(photos: Sequence[np.ndarray], shape: Shape, rng: np.random.Generator) -> Clip:
    """A random layered scene, with its true motion."""
    scene = random_scene(photos, Size(shape.side, shape.side), rng)
    moments = np.sort(rng.uniform(0.04, 0.96, shape.truths))
    travel_px = max(np.abs(layer.path(1) - layer.path(0))[:2].max() for layer in scene.layers)
    steps = int(np.clip(1.2 * travel_px, 16, 40))
    exposure = log_uniform(rng, 0.03, 0.4) * (rng.random() < 0.5)

    def expose(time: float) -> np.ndarray:
        count = int(np.clip(exposure * travel_px + 1, 1, 7))
        offsets = ((np.arange(count) + 0.5) / count - 0.5) * exposure
        return np.mean([scene.draw(time + offset, shape.colour) for offset in offsets], axis=0)

    clip = _record(expose, lambda time: scene.draw(time, False), steps, moments, shape, rng)
    return replace(clip, flows=np.stack([scene.flows(time, (0, 1)) for time in moments]))


def footage_clip(images: Sequence[np.ndarray], shape: Shape, rng: np.random.Generator) -> Clip:
    """Real motion: a moving window on consecutive 8-bit RGB frames, of which some are withheld."""
    reach = len(shape.keys) - 1 + 2 * _LEAD
    steps = int(np.clip(log_uniform(rng, 2, 14), 2, max(2, (len(images) - 3) / reach)))
    lead = int(np.ceil(steps * (_LEAD + shape.context)))
    origin = lead + rng.integers(max(1, len(images) - 2 * lead - steps))
    whole, size = Size.of(images[0]), Size(shape.side, shape.side)
    span_px = min(whole) * log_uniform(rng, 0.45, 0.9)
    scaled = Size(*(round(n * shape.side / span_px) for n in whole))
    centre = shape.side / 2 + rng.uniform(-0.4, 0.4, 2) * np.subtract(scaled, size)
    speed = log_uniform(rng, 0.5, 1.5 * steps) * (rng.random() < 0.7)
    path = random_path(centre.tolist(), [speed, speed, speed * 5e-4, speed * 5e-4, 0], rng)
    shrunk: dict[int, np.ndarray] = {}

    def view(time: float) -> np.ndarray:
        n = int(np.clip(origin + round(time * steps), 0, len(images) - 1))
        if n not in shrunk:
            image = images[n] if shape.colour else cv2.cvtColor(images[n], cv2.COLOR_RGB2GRAY)
            flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
            matrix, small = pose_matrix(path(time), scaled, 1), resize(image, scaled)
            shrunk[n] = cv2.warpAffine(
                small, matrix, size, flags=flags, borderMode=cv2.BORDER_REFLECT
            )
        return shrunk[n].astype(np.float32)

    moments = np.sort(rng.choice(np.arange(1, steps), shape.truths, shape.truths >= steps)) / steps
    return _record(view, lambda time: luminance(view(time)), steps, moments, shape, rng)


def _record(
    expose: Callable[[float], np.ndarray],
    light: Callable[[float], np.ndarray],
    steps: int,
    moments: np.ndarray,
    shape: Shape,
    rng: np.random.Generator,
) -> Clip:
    """Take frames from `expose`, and events from `light`, which is looked at `steps` times a gap."""
    gain = rng.choice([1, log_uniform(rng, 0.3, 1.8)])
    gamma = rng.choice([1, 1, rng.uniform(0.7, 2)])
    noise = log_uniform(rng, 0.2, 3)
    drift = rng.normal(0, rng.choice([0.001, 0.01, 0.08], p=[0.7, 0.2, 0.1]))

    def toned(image: np.ndarray) -> np.ndarray:
        return np.float32(255 * gain) * (image / 255) ** np.float32(gamma)

    def frame(time: float) -> Frame:
        image = toned(expose(time)) * np.float32(np.exp(drift * time))
        grain = rng.standard_normal(image.shape, np.float32) * np.sqrt(0.3 + image / 128) * noise
        return Frame(round(time * GAP_US), (image + grain).round().clip(0, 255).astype(np.uint8))

    keys = {n: frame(n) for n in shape.keys}
    size = Size.of(keys[0].image)
    scale = rng.choice([1, 0.5, 0.25, rng.uniform(0.4, 0.95)], p=[0.74, 0.1, 0.04, 0.12])
    grid = Size(*(round(n * scale) for n in size))
    sensed = grid if rng.random() < 0.5 else size
    shift = np.eye(2, 3)
    shift[:, 2] = rng.normal(0, 0.4, 2) * (rng.random() < 0.15)
    flicker = rng.uniform(0.03, 0.2) * (rng.random() < 0.03), rng.uniform(15, 30)

    def seen(time: float) -> Frame:
        image = toned(light(time)) * np.float32(1 + flicker[0] * np.sin(flicker[1] * time))
        if shift[:, 2].any():
            image = cv2.warpAffine(image, shift, size, borderMode=cv2.BORDER_REPLICATE)
        return Frame(round(time * GAP_US), resize(image, sensed))

    lead = int(np.ceil(_LEAD * steps))
    ticks = range(shape.keys[0] * steps - lead, shape.keys[-1] * steps + (lead + 3) // 4 + 1)
    chunks = Sensor.random(rng).watch((seen(n / steps) for n in ticks), int(rng.integers(2**31)))
    events = Events.concatenate(chunks).during(
        Span(shape.keys[0] * GAP_US, shape.keys[-1] * GAP_US)
    )
    gap = Gap(keys[0], keys[1], _binned(events, sensed, grid, rng), grid, keys.get(-1), keys.get(2))
    return Clip(_spoiled(gap, rng), [frame(time) for time in moments])


def _binned(events: Events, sensed: Size, grid: Size, rng: np.random.Generator) -> Events:
    """The events of a fine sensor, merged onto a coarser grid."""
    if sensed == grid:
        return events
    x, y = (
        np.minimum((column + rng.random(len(events))) * new / old, new - 1).astype(np.uint16)
        for column, new, old in zip((events.x, events.y), grid, sensed, strict=True)
    )
    return replace(events, x=x, y=y)


def _spoiled(gap: Gap, rng: np.random.Generator) -> Gap:
    """Now and then, events that are missing, partial or useless: a model must do without them."""
    events, count = gap.events, len(gap.events)
    faults = ["none", "absent", "shuffled", "noise", "thinned", "dropout", "partial"]
    match rng.choice(faults, p=[0.82, 0.04, 0.03, 0.02, 0.03, 0.02, 0.04]):
        case "absent":
            events = events[:0]
        case "shuffled":
            moved = rng.random(count) < rng.uniform(0.6, 1)
            mixed = events[np.where(moved, rng.permutation(count), np.arange(count))]
            wander = (rng.normal(0, log_uniform(rng, 0.3, 10), (2, count)) * moved).round()
            x, y = mixed.x + wander[0], mixed.y + wander[1]
            events = Events.from_arrays(x, y, events.t, mixed.p).inside(gap.grid)
        case "noise":
            x, y, p = (rng.integers(n, size=count) for n in (*gap.grid, 2))
            events = Events.from_arrays(x, y, events.t, p)
        case "thinned":
            events = events[rng.random(count) < rng.uniform(0.1, 0.7)]
        case "dropout":
            events = events[np.abs(events.t / GAP_US - rng.random()) > rng.uniform(0.03, 0.3)]
        case "partial":
            y, x = np.indices(gap.grid.shape) / gap.grid.width - rng.uniform(0.3, 0.7)
            angle = rng.uniform(0, 2 * np.pi)
            mask = x * np.cos(angle) + y * np.sin(angle) > 0
            return replace(gap, events=events[mask[events.y, events.x]], mask=mask)
    return replace(gap, events=events)
