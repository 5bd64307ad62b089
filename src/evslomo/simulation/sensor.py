"""An event sensor with the imperfections of real ones."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from evslomo.core import Events, Frame, InputError, Size, Span
from evslomo.core.compiled import compiled
from evslomo.imaging.images import luminance


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


@dataclass(frozen=True)
class Sensor:
    """A pixel fires when `log(luminance + dark)` has risen by `on` or fallen by `off`.

    `mismatch` is the relative spread of thresholds between pixels. `lag_us` is the time constant
    of a white pixel's low-pass; dark pixels are up to ten times slower. A pixel is blind for
    `dead_us` after it fires. `noise_hz` is per pixel; a share `hot` of pixels fire at `hot_hz`.
    Events are stamped `delay_us` late.
    """

    on: float = 0.2
    off: float = 0.2
    dark: float = 10.0
    mismatch: float = 0.05
    lag_us: float = 0.0
    dead_us: float = 0.0
    noise_hz: float = 0.1
    hot: float = 0.0
    hot_hz: float = 500.0
    delay_us: int = 0

    def __post_init__(self) -> None:
        if not (min(self.on, self.off) >= 0.01 and 0 <= self.noise_hz <= 1000 and self.dark > 0):
            raise InputError("A sensor needs thresholds of 0.01 or more, and noise up to 1000 Hz.")

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Sensor":
        """From a clean, prompt sensor to a poor one, for key frames about 40 ms apart."""
        threshold = log_uniform(rng, 0.08, 0.45 if rng.random() < 0.6 else 0.9)
        balance = np.exp(rng.normal(0, 0.12 if rng.random() < 0.8 else 0.35))
        slow = rng.random() < 0.55
        return cls(
            on=threshold * balance,
            off=threshold / balance,
            dark=log_uniform(rng, 2, 120),
            mismatch=log_uniform(rng, 0.03, 0.35 if slow else 0.15),
            lag_us=log_uniform(rng, 30, 1500 if slow else 200),
            dead_us=log_uniform(rng, 20, 2000 if slow else 400),
            noise_hz=log_uniform(rng, 0.03, 6),
            hot=log_uniform(rng, 5e-5, 1e-3) * (rng.random() < 0.4),
            hot_hz=log_uniform(rng, 50, 1000),
            delay_us=int(slow * rng.choice([-0.4, 1, 1, 1]) * log_uniform(rng, 200, 5000)),
        )

    @classmethod
    def sensitive(cls, rng: np.random.Generator) -> "Sensor":
        """A modern sensor in good light."""
        threshold, balance = log_uniform(rng, 0.08, 0.3), np.exp(rng.normal(0, 0.1))
        return cls(
            on=threshold * balance,
            off=threshold / balance,
            dark=log_uniform(rng, 2, 50),
            mismatch=log_uniform(rng, 0.02, 0.15),
            lag_us=log_uniform(rng, 10, 150),
            dead_us=log_uniform(rng, 10, 300),
            noise_hz=log_uniform(rng, 0.03, 3),
        )

    def watch(self, frames: Iterable[Frame], seed: int = 0) -> Iterator[Events]:
        """The events between each frame and the next, over which log brightness moves evenly.

        Images are 8 or 16 bits, or float from 0 to 255.
        """
        rng, rest = np.random.default_rng(seed), iter(frames)
        first = next(rest)
        size, start_us = Size.of(first.image), first.time_us
        spread = np.exp(self.mismatch * rng.standard_normal((2, size.pixels), np.float32))
        on, off = spread * np.array([[self.on], [self.off]], np.float32)
        level = np.log(luminance(first.image).ravel() + np.float32(self.dark))
        reference = level + (rng.random(size.pixels, np.float32) - 0.5) * (on + off) / 2
        awake_us = np.zeros(size.pixels, np.float32)
        hot = rng.integers(size.pixels, size=rng.poisson(self.hot * size.pixels))

        for frame in rest:
            span = Span(start_us, frame.time_us)
            light = luminance(frame.image).ravel()
            target = np.log(light + np.float32(self.dark))
            if self.lag_us:
                speed = (light + 28) * np.float32(span.duration_us / self.lag_us / 283)
                target += (level - target) * (1 - np.exp(-speed)) / speed
            pixel, time_us, sign = _fire(
                level, target, reference, awake_us, on, off, span.duration_us, self.dead_us
            )
            seconds = span.duration_us / 1e6
            shot = rng.integers(
                size.pixels, size=rng.poisson(self.noise_hz * seconds * size.pixels)
            )
            stuck = np.repeat(hot, rng.poisson(self.hot_hz * seconds, len(hot)))
            x, y, t, p = _in_time_order(
                np.concatenate([pixel, shot, stuck]),
                np.concatenate(
                    [time_us, rng.integers(span.duration_us, size=len(shot) + len(stuck))]
                ),
                np.concatenate([sign, rng.integers(2, size=len(shot)), stuck % 4 > 0]),
                size.width,
            )
            yield Events(x, y, t + (start_us + self.delay_us), p)
            level, start_us = target, frame.time_us


@compiled
def _fire(
    level: np.ndarray,
    target: np.ndarray,
    reference: np.ndarray,
    awake_us: np.ndarray,
    on: np.ndarray,
    off: np.ndarray,
    duration_us: int,
    dead_us: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Move each pixel from `level` to `target`, updating `reference` and `awake_us` in place.

    Returns each crossing's pixel, its time since the step's start, and 1 for ON or 0 for OFF.
    """
    most, due = 0, np.empty(len(level), np.int32)
    for i in range(len(level)):
        change = target[i] - reference[i]
        due[i] = max(change / on[i], -change / off[i]) + np.float32(1e-3)
        most += due[i]
    fired = np.empty((3, most), np.int64)
    n = 0
    for i in range(len(due)):
        for _ in range(due[i]):
            rising = target[i] > reference[i]
            crossing = reference[i] + (on[i] if rising else -off[i])
            if (target[i] < crossing) == rising:
                break
            slope = (target[i] - level[i]) / duration_us
            time_us = (crossing - level[i]) / slope if slope else 0.0
            reference[i] = crossing
            if time_us >= awake_us[i] or not dead_us:
                fired[0, n] = i
                fired[1, n] = min(max(time_us, 0), duration_us - 1)
                fired[2, n] = rising
                awake_us[i] = time_us + dead_us
                n += 1
    if dead_us:
        awake_us[:] = np.maximum(awake_us - np.float32(duration_us), np.float32(0))
    return fired[0, :n], fired[1, :n], fired[2, :n]


@compiled
def _in_time_order(
    pixel: np.ndarray, time_us: np.ndarray, rising: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Columns x, y, t, p by a counting sort: a step holds few distinct microseconds."""
    n = len(pixel)
    place = np.cumsum(np.bincount(time_us))
    x, y = np.empty(n, np.uint16), np.empty(n, np.uint16)
    t, p = np.empty(n, np.int64), np.empty(n, np.int8)
    for i in range(n - 1, -1, -1):
        place[time_us[i]] -= 1
        j = place[time_us[i]]
        y[j], x[j] = divmod(pixel[i], width)
        t[j], p[j] = time_us[i], 2 * rising[i] - 1
    return x, y, t, p
