"""BS-ERGB, HS-ERGB and ERF-X170FPS: a folder of images and a .npz file of events for each gap.

The datasets disagree on which file goes with which gap, so events are cut by time, not by file.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evslomo.core import Events, InputError, Recording, warn
from evslomo.io.formats import npz
from evslomo.io.formats.blocks import BLOCK_EVENTS, Block, Blocks, index_events
from evslomo.io.formats.image_folder import images_of
from evslomo.io.hints import Hints
from evslomo.io.images import read_images
from evslomo.io.tables.columns import as_events
from evslomo.io.tables.times import check_times, read_times
from evslomo.io.tables.units import event_unit, to_microseconds


class _Layout(NamedTuple):
    images: str
    events: str
    steps_per_px: int


_BS = _Layout("images", "events", 32)
_HS = _Layout("images_corrected", "events_aligned", 1)
_ERF = _Layout("processed_images", "processed_events", 128)


def read(path: Path, hints: Hints) -> Recording:
    layout = next(layout for layout in (_HS, _ERF, _BS) if (path / layout.events).is_dir())
    images = images_of(path / layout.images)
    files = sorted((path / layout.events).glob("[!.]*.npz"), key=lambda f: (len(f.name), f.name))
    listed = hints.timestamps or path / layout.images / "timestamp.txt"

    if hints.timestamps or listed.is_file():
        times_us = read_times(listed, hints.timestamps_unit)
        sample = [
            next((ends for _, ends in _ends(some)), np.empty(0)) for some in (files, files[::-1])
        ]
        unit = hints.time_unit or event_unit(path, np.concatenate(sample), times_us)
        if not hints.timestamps and len(times_us) != len(images):
            images, times_us = _paired(listed, images, times_us, layout, files, unit)
    else:
        ends = dict(_ends(files))
        unit = hints.time_unit or event_unit(path, np.concatenate([[], *ends.values()]), None)
        times_us = _times_between(path, ends, unit, len(images))
    check_times(listed, times_us, path / layout.images, len(images))
    frames = read_images(images, times_us)

    def decode(cursor: tuple[int, int]) -> Blocks:
        for number in range(cursor[0], len(files)):
            row = cursor[1] if number == cursor[0] else 0
            try:
                for x, y, t, p in npz.rows(_columns(files[number]), row):
                    columns = (_pixels(x, layout), _pixels(y, layout), t, p)
                    yield Block((number, row), as_events(columns, unit))
                    row += BLOCK_EVENTS
            except InputError:
                note = f"{layout.events}/{files[number].name} is unreadable and was left out"
                yield Block(None, Events.concatenate([]), note=note)

    recording = (
        index_events(path, decode, (0, 0), frames.size, hints)
        if hints.wants_events
        else Recording("")
    )
    return replace(recording, name=path.resolve().name, frames=frames)


def _columns(file: Path) -> list[npz.Column]:
    return npz.event_columns(file, npz.list_arrays(file), None)[0]


def _pixels(stored: np.ndarray, layout: _Layout) -> np.ndarray:
    if layout.steps_per_px == 1:
        return stored
    if layout == _BS:  # Slightly negative coordinates wrapped around in 16 bits.
        stored = stored - np.float32(2**16) * (stored > 60_000)
    return stored / np.float32(layout.steps_per_px)


def _ends(files: Sequence[Path]) -> Iterator[tuple[int, np.ndarray]]:
    """The number, and the first and last time, of each file that holds events."""
    for number, file in enumerate(files):
        with suppress(InputError):
            if len(times := _columns(file)[2].ends()):
                yield number, np.array([times.min(), times.max()])


def _paired(
    listed: Path,
    images: list[Path],
    times_us: np.ndarray,
    layout: _Layout,
    files: list[Path],
    unit: str,
) -> tuple[list[Path], np.ndarray]:
    """Leave out the last images that have no time, or the times that have no image."""
    spare = len(times_us) - len(images)
    if spare < 0 and layout == _HS:
        warn(f"{listed} has no time for the last {-spare} images, which were left out.")
        return images[: len(times_us)], times_us
    if spare < 0:
        return images, times_us
    skipped = 0
    if layout == _BS:  # Event file n follows image n, which shows where the list should start.
        number, ends = next(_ends(files[: len(images) - 1]), (0, None))
        skipped = spare
        if ends is not None:
            after = np.searchsorted(times_us, to_microseconds(ends, unit).mean(), "right") - 1
            skipped = int(np.clip(after - number, 0, spare))
    warn(f"{listed} has {spare} more times than images; reading from its time {skipped + 1} on.")
    return images, times_us[skipped : skipped + len(images)]


def _times_between(path: Path, ends: dict[int, np.ndarray], unit: str, count: int) -> np.ndarray:
    """Where file n follows frame n, that frame lies between the events of files n - 1 and n."""
    if not ends:
        raise InputError(f"{path} has neither timestamp.txt nor events.", "Pass --timestamps.")
    near: dict[int, list[int]] = {}
    for number, times in ends.items():
        for frame, time_us in enumerate(to_microseconds(times, unit).tolist(), number):
            near.setdefault(frame, []).append(time_us)
    known, known_us = list(near), [np.mean(times) for times in near.values()]
    wanted, step_us = np.arange(count), (known_us[-1] - known_us[0]) / (known[-1] - known[0])
    beyond = wanted - wanted.clip(known[0], known[-1])
    times_us = np.rint(np.interp(wanted, known, known_us) + beyond * step_us).astype(np.int64)
    if np.any(np.diff(times_us) <= 0):
        raise InputError(
            f"The event files of {path} do not follow each other in time.", "Pass --timestamps."
        )
    return times_us
