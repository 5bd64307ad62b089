"""Training clips: scenes and footage, as a random frame camera and event camera record them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from evslomo.core import Clip, Events, Frame, Gap, Size, Span
from evslomo.imaging.images import blur, luminance, resize
from evslomo.simulation.scenes import pose_matrix, random_path, random_scene, wandering
from evslomo.simulation.sensor import Sensor, log_uniform
from evslomo.simulation.textures import clouds

GAP_US = 40_000
_LEAD = 0.25  # the sensor runs this many gaps before the first key frame, to settle

Filter = Callable[[np.ndarray, float], np.ndarray]
"""An image and its time in gaps, to an image."""


@dataclass(frozen=True)
class Shape:
    """What a model wants of its clips. With `context` they have the outer key frames, and with
    `outer_events` too the events out to them, which take three times as long to simulate.
    With `faults`, some have missing or useless events.
    """

    side: int = 160
    truths: int = 3
    context: bool = False
    colour: bool = True
    outer_events: bool = True
    faults: bool = True


def layered_clip(photos: Sequence[np.ndarray], shape: Shape, rng: np.random.Generator) -> Clip:
    """A random layered scene, with its true motion."""
    scene = random_scene(photos, Size(shape.side, shape.side), rng)
    moments = np.sort(rng.uniform(0.04, 0.96, shape.truths))
    travel_px = max(np.abs(layer.path(1) - layer.path(0))[:2].max() for layer in scene.layers)
    steps = int(np.clip(1.2 * travel_px, 16, 40))
    exposure = log_uniform(rng, 0.03, 0.4) * (rng.random() < 0.5)
    looks = int(np.clip(exposure * travel_px + 1, 1, 7))
    expose = partial(scene.expose, exposure=exposure, looks=looks, colour=shape.colour)
    light = partial(scene.draw, colour=False)
    clip = record(expose, light, steps, moments, shape, random_sensor(rng), rng)
    return replace(clip, flows=np.stack([scene.flows(time, (0, 1)) for time in moments]))


def footage_clip(images: Sequence[np.ndarray], shape: Shape, rng: np.random.Generator) -> Clip:
    """Real motion: a moving window on consecutive 8-bit RGB frames, some withheld."""
    reach = 1 + 2 * (shape.context + _LEAD)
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
    sensor = random_sensor(rng)
    return record(view, lambda time: luminance(view(time)), steps, moments, shape, sensor, rng)


def record(
    expose: Callable[[float], np.ndarray],
    light: Callable[[float], np.ndarray],
    steps: int,
    moments: np.ndarray,
    shape: Shape,
    sensor: Sensor,
    rng: np.random.Generator,
) -> Clip:
    """Take frames from `expose`, and events from `light`, looked at `steps` times a gap."""
    size = Size(shape.side, shape.side)
    lit, camera = _lighting(size, rng), _camera(size, rng)

    def frame(time: float) -> Frame:
        return Frame(round(time * GAP_US), camera(lit(expose(time), time), time))

    scale = rng.choice([1, 2, 0.5, 0.25, rng.uniform(0.4, 0.95)], p=[0.7, 0.07, 0.09, 0.03, 0.11])
    grid = Size(*(round(n * scale) for n in size))
    sensed = grid if scale > 1 or rng.random() < 0.5 else size
    optics = _event_optics(size, rng)

    def seen(time: float) -> Frame:
        return Frame(round(time * GAP_US), resize(optics(lit(light(time), time), time), sensed))

    start, end = (-1, 2) if shape.context and shape.outer_events else (0, 1)
    lead = int(np.ceil(_LEAD * steps))
    ticks = range(start * steps - lead, end * steps + (lead + 3) // 4 + 1)
    chunks = sensor.watch((seen(n / steps) for n in ticks), int(rng.integers(2**31)))
    events = Events.concatenate(chunks).during(Span(start * GAP_US, end * GAP_US))
    before, after = (frame(n) if shape.context and rng.random() < 0.9 else None for n in (-1, 2))
    gap = Gap(frame(0), frame(1), _binned(events, sensed, grid, rng), grid, before, after)
    gap = replace(
        gap,
        events=gap.events.during(Span((before or gap.first).time_us, (after or gap.last).time_us)),
    )
    return Clip(_spoiled(gap, rng) if shape.faults else gap, [frame(time) for time in moments])


def random_sensor(rng: np.random.Generator) -> Sensor:
    """A sensitive, prompt sensor, or any other: those are nearly always late, as a DAVIS is."""
    if rng.random() < 0.45:
        return Sensor.sensitive(rng)
    sensor, latency_us = Sensor.random(rng), log_uniform(rng, 150, 1500) * (rng.random() < 0.9)
    return replace(sensor, delay_us=sensor.delay_us + round(latency_us))


def _lighting(size: Size, rng: np.random.Generator) -> Filter:
    """Light that both cameras see: dim to saturating, now and then with shadows or a flash.

    Fine detail may shimmer, as leaves, water and glints do, in a way that no motion explains.
    """
    gain = rng.choice([1, log_uniform(rng, 0.3, 2)])
    gamma = np.float32(rng.choice([1, 1, rng.uniform(0.7, 2)]))
    changing, peak, brevity = rng.random() < 0.12, rng.uniform(-0.3, 1.3), log_uniform(rng, 1, 8)
    pattern = clouds(size, int(log_uniform(rng, 1, 30)), 1, rng) * log_uniform(rng, 0.03, 0.5)
    shimmer, rate = log_uniform(rng, 0.08, 0.5) * (rng.random() < 0.4), rng.uniform(3, 10)
    cells = int(size.width * rng.uniform(0.2, 0.8))
    glints = [clouds(size, cells, 1, rng) * shimmer for _ in range(12 * bool(shimmer))]

    def lit(image: np.ndarray, time: float) -> np.ndarray:
        if glints:
            glint = wandering(glints, time * rate)
            detail = (image - blur(image, 1)) * (glint if image.ndim == 2 else glint[..., None])
            image = np.maximum(image + detail, 0)
        image = np.float32(255 * gain) * (image / 255) ** gamma
        if not changing:
            return image
        change = np.exp(pattern * np.float32(np.exp(-((brevity * (time - peak)) ** 2))))
        return image * (change if image.ndim == 2 else change[..., None])

    return lit


def _event_optics(size: Size, rng: np.random.Generator) -> Filter:
    """What only the event camera sees: flicker, a small shift, contrast that varies over the view,
    and in places a ghost of the scene, as from a beam splitter or in infrared.
    """
    shift = np.eye(2, 3)
    shift[:, 2] = rng.normal(0, 0.4, 2) * (rng.random() < 0.12)
    flicker, rate = rng.uniform(0.03, 0.2) * (rng.random() < 0.015), rng.uniform(15, 30)
    unevenness = rng.uniform(0.05, 0.3) * (rng.random() < 0.2)
    contrast = np.exp(unevenness * clouds(size, int(rng.integers(2, 8)), 1, rng))
    haunted = (2 * clouds(size, int(rng.integers(3, 8)), 1, rng) - 1).clip(0, 1)
    ghost = log_uniform(rng, 0.5, 3) * (rng.random() < 0.12)

    def seen(image: np.ndarray, time: float) -> np.ndarray:
        image = image * np.float32(1 + flicker * np.sin(rate * time))
        if shift[:, 2].any():
            image = cv2.warpAffine(image, shift, size, borderMode=cv2.BORDER_REPLICATE)
        if ghost:
            image = image * np.exp(ghost * haunted * (np.minimum(image[::-1] / 255, 1) - 0.5))
        return 100 * (image / 100) ** contrast if unevenness else image

    return seen


def _camera(size: Size, rng: np.random.Generator) -> Filter:
    """A frame camera: drifting exposure, shot noise, a fixed pattern of pixels and rows, faulty
    pixels, a black level that may cut off the shadows, and 8 bits.
    """
    noise = log_uniform(rng, 0.25, 4)
    floor = rng.choice([0.3, 1.5])
    drift = rng.normal(0, rng.choice([0.001, 0.01, 0.08], p=[0.7, 0.2, 0.1]))
    fixed = rng.normal(0, rng.uniform(0, 1), size.shape) + rng.normal(
        0, rng.uniform(0, 1), (size.height, 1)
    )
    fixed = np.rot90(fixed, int(rng.integers(2))) * min(noise, 2) * (rng.random() < 0.3)
    if fixed.any() and rng.random() < 0.5:
        fixed += rng.normal(0, 12, size.shape) * (rng.random(size.shape) < 0.003)
    fixed -= rng.uniform(0, 25) * (rng.random() < 0.12)

    def capture(image: np.ndarray, time: float) -> np.ndarray:
        image = image * np.float32(np.exp(drift * time))
        grain = rng.standard_normal(image.shape, np.float32) * np.sqrt(
            (floor + image / 128) / (floor + 1)
        )
        image = image + noise * grain + (fixed if image.ndim == 2 else fixed[..., None])
        return image.round().clip(0, 255).astype(np.uint8)

    return capture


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
    match rng.choice(faults, p=[0.82, 0.06, 0.025, 0.015, 0.025, 0.015, 0.04]):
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
