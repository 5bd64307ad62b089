"""CPU time to survey a 1080p recording and to screen one of its gaps of 700,000 events."""

import time

import cv2
import numpy as np

from evslomo.checks.fallback import check_gap, survey
from evslomo.core import Events, Recording, gaps

WIDTH, HEIGHT, GAP_US, GAP_EVENTS, FRAMES = 1920, 1080, 33_333, 700_000, 9


def pan(hot_pixels: int) -> Recording:
    """A texture that moves 8 pixels a gap, with events drawn from its change."""
    rng = np.random.default_rng(0)
    blotches = rng.integers(20, 236, (HEIGHT // 24, WIDTH // 24, 3), np.uint8)
    texture = cv2.resize(blotches, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
    images = [np.roll(texture, 8 * n, axis=1) for n in range(FRAMES)]
    change = images[1][..., 1].astype(np.float32) - images[0][..., 1]
    weights = np.abs(change).ravel().astype(np.float64)
    y, x = np.divmod(rng.choice(change.size, GAP_EVENTS, p=weights / weights.sum()), WIDTH)
    t, p, parts = np.arange(GAP_EVENTS) * GAP_US // GAP_EVENTS, change[y, x], []
    for n in range(FRAMES - 1):
        moved = (x + 8 * n) % WIDTH
        if hot_pixels:
            moved[::100] = y[::100] = np.arange(len(y[::100])) % hot_pixels * 9
        parts.append(Events.from_arrays(moved, y, t + n * GAP_US, p))
    return Recording.from_arrays(images, np.arange(FRAMES) * GAP_US, Events.concatenate(parts))


def main() -> None:
    for hot_pixels in (0, 100):
        recording = pan(hot_pixels)
        survey(recording)  # Compiles the loops.
        start = time.process_time()
        found = survey(recording)
        surveyed = time.process_time()
        reasons = {check_gap(gap, found)[1] for gap in gaps(recording)}
        gap_ms = (time.process_time() - surveyed) * 1e3 / (FRAMES - 1)
        print(
            f"{hot_pixels} hot pixels: survey {surveyed - start:.2f} s, "
            f"screen {gap_ms:.1f} ms a gap, fall-backs: {reasons - {None} or 'none'}"
        )


if __name__ == "__main__":
    main()
