"""How accurate, honest and quick `evslomo track` is.

scenes        the errors on simulated scenes, and how well `error_px` tells them
vibration     the errors of frequency and amplitude, from 30 Hz to 1 kHz
real FILE     with 7 of 8 frames withheld, against Lucas-Kanade through all frames
speed FILE    one point at 2,000 samples a second, against the recording's length
"""

import argparse
import tempfile
import time
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from track_scenes import KINDS, SAMPLES, Truth, recorded, vibration

import evslomo
from evslomo import Events, Recording
from evslomo.core import EventStream, Size
from evslomo.imaging.images import luminance
from evslomo.rig import aligned

STEP = 8
WRONG_PX = 3


def coarse(truth: Truth) -> Truth:
    """With the events on a grid of half the size."""
    stream = truth.recording.events
    events = Events.concatenate(stream)
    halved = replace(events, x=events.x // 2, y=events.y // 2)
    stream = EventStream.from_events(halved, Size(*(side // 2 for side in stream.size)))
    return truth._replace(recording=replace(truth.recording, events=stream))


def scene(name: str, seed: int) -> Truth:
    kind = name if name in KINDS else "flight"
    rng = np.random.default_rng([seed, list(KINDS).index(kind)])
    truth = recorded(KINDS[kind](rng), rng, exposure_us=4000 * (name == "blurred"))
    return coarse(truth) if name == "coarse" else truth


def followed(truth: Truth) -> np.ndarray:
    """Rows of the true error, the stated one, and how hidden the point is."""
    [track] = evslomo.track(truth.recording, points=truth.places[0], times=truth.times_us).tracks
    errors = np.hypot(track.x - truth.places[:, 0], track.y - truth.places[:, 1])
    return np.column_stack([errors, track.error_px, truth.hidden])[1:]


def print_errors(name: str, rows: np.ndarray) -> None:
    errors, stated, hidden = rows.T
    given = np.isfinite(errors)
    print(
        f"{name:<10} given {given[hidden == 0].mean():4.0%}",
        f"median {np.median(errors[given]):.2f} px",
        f"stated {np.median(stated[given]):.2f} px",
        f"under twice that {np.mean(errors[given] < 2 * stated[given]):4.0%}",
        f"over {WRONG_PX} px {np.mean(errors[given] > WRONG_PX):5.1%}",
        sep="  ",
        flush=True,
    )


def scenes(options: argparse.Namespace) -> None:
    """Every scene counts the same in the last row, however long it is."""
    pooled = []
    for name in [*KINDS, "coarse", "blurred"]:
        runs = [followed(scene(name, seed)) for seed in options.seeds]
        print_errors(name, np.concatenate(runs))
        pooled += [rows[np.linspace(0, len(rows) - 1, 4 * SAMPLES, dtype=int)] for rows in runs]
    print_errors("all", np.concatenate(pooled))


def vibrations(options: argparse.Namespace) -> None:
    """At 1 kHz the sensor's own slowness shows, so a quick one is tried too."""
    usual = [(30, 3), (90, 0.5), (90, 3), (220, 3), (500, 2), (1000, 2)]
    cases = [(*case, {}) for case in usual] + [(1000, 2, {"lag_us": 20, "dead_us": 20})]
    for hz, amplitude_px, pixels in cases:
        found = []
        for seed in options.seeds:
            rng = np.random.default_rng([seed, hz])
            truth = recorded(vibration(rng, hz, amplitude_px), rng, **pixels)
            [track] = evslomo.track(truth.recording, points=truth.places[0]).tracks
            off_hz = 100 * ((track.frequency_hz or np.nan) / hz - 1)
            off_px = 100 * ((track.amplitude or np.nan) / amplitude_px - 1)
            found.append(f"{off_hz:+.2f} % and {off_px:+.0f} %")
        print(f"{hz:>4} Hz, {amplitude_px:>3} px", pixels or "", ", ".join(found), flush=True)


def lucas_kanade(recording: Recording) -> np.ndarray:
    """(points, frames, 2): the corners that move, as long as they pass a check backwards."""
    greys = [luminance(frame.image).astype(np.uint8) for frame in recording.key_frames]
    changed = (cv2.absdiff(greys[0], greys[2]) > 20).astype(np.uint8)
    paths = [cv2.goodFeaturesToTrack(greys[0], 40, 0.05, 4, mask=changed)[:, 0]]
    held = np.ones(len(paths[0]), bool)
    for earlier, later in pairwise(greys):
        now = np.nan_to_num(paths[-1])
        there = cv2.calcOpticalFlowPyrLK(earlier, later, now, None, winSize=(15, 15), maxLevel=1)[0]
        back = cv2.calcOpticalFlowPyrLK(later, earlier, there, None, winSize=(15, 15), maxLevel=1)[
            0
        ]
        held &= np.hypot(*(back - now).T) < 0.5
        paths.append(np.where(held[:, None], there, np.nan))
    by_point = np.stack(paths, 1)
    return by_point[np.hypot(*(by_point[:, min(STEP, len(greys) - 1)] - by_point[:, 0]).T) > 4]


def against_lucas_kanade(recording: Recording, first: int, gaps: int) -> np.ndarray:
    """Rows as from `followed`, of the withheld frames of some gaps. Points are named in `first`."""
    frames = recording.key_frames
    part = frames.select(range(first, first + STEP * gaps + 1))
    paths = lucas_kanade(replace(recording, frames=part))
    named_s = (part.times_us[0] - frames.times_us[0]) / 1e6
    keys = replace(recording, frames=frames.select(range(0, len(frames), STEP)))
    points = [(x, y, named_s) for x, y in paths[:, 0]]
    tracks = evslomo.track(keys, points=points, times=part.times_us).tracks
    places = np.array([[track.x, track.y] for track in tracks]).transpose(0, 2, 1)
    stated = [track.error_px for track in tracks]
    rows = np.dstack([np.linalg.norm(places - paths, axis=2), stated, np.isnan(paths[..., 0])])
    return rows[:, np.arange(len(part)) % STEP > 0].reshape(-1, 3)


def real(options: argparse.Namespace) -> None:
    """Lucas-Kanade drifts too, so the comparison is made over one gap, three, and all."""
    recording = evslomo.open(options.file)
    count = (len(recording.frames) - 1) // STEP
    for gaps in sorted({1, min(3, count), count}):
        firsts = range(0, STEP * (count - gaps) + 1, STEP * gaps)
        runs = [against_lucas_kanade(recording, first, gaps) for first in firsts]
        print_errors(f"{gaps} gaps", np.concatenate(runs))


def speed(options: argparse.Namespace) -> None:
    """Start-up is what a run over the first gap alone takes: loading, alignment and the survey."""
    recording = aligned(evslomo.open(options.file))
    keys_us = recording.key_frames.times_us
    first_s, length_s = (keys_us[[1, -1]] - keys_us[0]) / 1e6
    moving = lucas_kanade(recording)[:, 0]
    corner = cv2.goodFeaturesToTrack(luminance(next(iter(recording.frames)).image), 1, 0.1, 1)[0, 0]

    def seconds(point: np.ndarray, end: float) -> np.ndarray:
        started = np.array([time.perf_counter(), time.process_time()])
        with tempfile.TemporaryDirectory() as folder:
            evslomo.track(recording, Path(folder, "tracks.csv"), points=point, fps=2000, end=end)
        return [time.perf_counter(), time.process_time()] - started

    seconds(moving[0], first_s)
    for name, point in [("moving", moving[0]), ("moving", moving[-1]), ("corner", corner)]:
        start_up, whole = (
            np.min([seconds(point, end) for _ in range(3)], axis=0) for end in (first_s, length_s)
        )
        wall, processor = (length_s - first_s) / (whole - start_up)
        print(
            f"{name} point {point[0]:g},{point[1]:g}: {wall:.2f} times real time",
            f"({processor:.2f} by processor time), after {start_up[0]:.2f} s of start-up",
        )


def main() -> None:
    verbs = {"scenes": scenes, "vibration": vibrations, "real": real, "speed": speed}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("what", choices=verbs)
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[30, 31, 32])
    options = parser.parse_args()
    verbs[options.what](options)


if __name__ == "__main__":
    main()
