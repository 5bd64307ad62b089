"""Processor time of the checks, and memory of `inspect`, at up to 100 M events a second."""

import time
import tracemalloc
from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

import evslomo
from evslomo.checks.fallback import check_gap
from evslomo.checks.survey import survey
from evslomo.core import Events, EventStream, Recording, Size, Span, gaps

GAP_US, CHUNK_EVENTS, SPEED_PX = 40_000, 250_000, 8


def pan(size: Size, gap_events: int, gap_count: int, hot_pixels: int = 0) -> Recording:
    """A moving texture, whose events are drawn from its change as they are read."""
    rng = np.random.default_rng(0)
    blotches = rng.integers(20, 236, (size.height // 24, size.width // 24), np.uint8)
    texture = cv2.resize(blotches, size, interpolation=cv2.INTER_CUBIC)
    images = [np.roll(texture, SPEED_PX * n, axis=1) for n in range(gap_count + 1)]
    change = images[1].astype(float) - images[0]
    chosen = rng.choice(change.size, gap_events, p=np.abs(change).ravel() / np.abs(change).sum())
    # Edges reach one column after another.
    sweep = chosen % size.width % SPEED_PX + rng.random(gap_events)
    y, x = np.divmod(chosen[np.argsort(sweep)], size.width)
    t = np.arange(gap_events) * GAP_US // gap_events
    first = Events.from_arrays(x, y, t, change[y, x] > 0)
    hot = np.arange(0, gap_events, 100) if hot_pixels else np.arange(0)
    first.y[hot], first.p[hot] = np.arange(len(hot)) % max(hot_pixels, 1), 1

    def read(span: Span) -> Iterator[Events]:
        for n in range(max(span.start_us // GAP_US, 0), min(span.end_us // GAP_US + 1, gap_count)):
            x = (first.x + SPEED_PX * n) % size.width
            x[hot] = 7 * first.y[hot]
            events = replace(first, x=x, t=first.t + n * GAP_US).during(span)
            yield from (events[i : i + CHUNK_EVENTS] for i in range(0, len(events), CHUNK_EVENTS))

    recording = Recording.from_arrays(images, np.arange(gap_count + 1) * GAP_US)
    return replace(recording, events=EventStream(size, read))


def time_checks(size: Size, gap_events: int, hot_pixels: int) -> None:
    recording = pan(size, gap_events, 8, hot_pixels)
    check_gap(next(gaps(recording)), survey(recording))  # Compiles the loops.
    start = time.process_time()
    found = survey(recording)
    survey_s, gap_s = time.process_time() - start, []
    for gap in gaps(recording):
        start = time.process_time()
        check_gap(gap, found)
        gap_s.append(time.process_time() - start)
    hot = 0 if found.hot is None else found.hot.sum()
    print(
        f"{size}, {gap_events:,} events a gap, {hot} hot pixels: "
        f"survey {survey_s * 1e3:.0f} ms, then {np.median(gap_s) * 1e3:.1f} ms a gap"
    )


def weigh_inspect(gap_events: int, gap_count: int) -> None:
    recording = pan(Size(1280, 720), gap_events, gap_count)
    tracemalloc.start()
    evslomo.inspect(recording, rig="none")
    peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    print(
        f"inspect, {gap_count} gaps of {gap_events:,} events: {peak_mb:.0f} MB beyond the program"
    )


def main() -> None:
    for size, gap_events in ((Size(346, 260), 40_000), (Size(1280, 720), 4_000_000)):
        for hot_pixels in (0, 20):
            time_checks(size, gap_events, hot_pixels)
    for gap_events, gap_count in ((400_000, 50), (4_000_000, 5), (4_000_000, 50)):
        weigh_inspect(gap_events, gap_count)


if __name__ == "__main__":
    main()
