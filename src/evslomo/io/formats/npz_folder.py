"""A folder of numbered .npz files of events, as the ERGB datasets and vid2e have.

They disagree on which file goes with which gap, so events are cut by time, not by file.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from evslomo.core import Events, InputError, Recording, Size
from evslomo.io.formats import npz
from evslomo.io.formats.blocks import BLOCK_EVENTS, Block, Blocks, index_events
from evslomo.io.hints import Hints
from evslomo.io.tables.columns import as_events
from evslomo.io.tables.units import event_unit

# BS-ERGB and ERF-X170FPS store fractions of a pixel as whole numbers.
_BS_ERGB_STEPS, _ERF_STEPS = 32, 128
_WRAPPED = 60_000  # Above this, BS-ERGB's 16 bits hold a slightly negative coordinate.
_WIDEST_SENSOR_PX = 2048
_SAMPLE_FILES = 8


def read(path: Path, hints: Hints) -> Recording:
    files = event_files(path)
    layout_steps = _ERF_STEPS if path.name == "processed_events" else _BS_ERGB_STEPS
    steps = layout_steps if _is_scaled(files, layout_steps, hints.frame_size) else 1
    is_aligned = steps > 1 or path.name == "events_aligned"
    decode = partial(_decode, files, steps, time_unit(path, files, hints))
    return index_events(path, decode, (0, 0), hints.frame_size if is_aligned else None, hints)


def event_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.npz"), key=lambda file: (len(file.name), file.name))


def file_ends(files: Sequence[Path]) -> Iterator[tuple[int, np.ndarray]]:
    """The number, and the first and last time, of each file that holds events."""
    for number, file in enumerate(files):
        with suppress(InputError):
            if len(times := _columns(file)[2].ends()):
                yield number, np.array([times.min(), times.max()])


def time_unit(path: Path, files: Sequence[Path], hints: Hints) -> str:
    ends = [next(file_ends(some), (0, np.empty(0)))[1] for some in (files, files[::-1])]
    return hints.use("time_unit") or event_unit(path, np.concatenate(ends), hints)


def _columns(file: Path) -> list[npz.Column]:
    return npz.event_columns(file, npz.list_arrays(file), Hints())[0]


def _is_scaled(files: Sequence[Path], steps: int, frames: Size | None) -> bool:
    """Whether coordinates are too large for any sensor, or fill the frames once divided."""
    reach = np.zeros(2)
    for file in files[:: max(len(files) // _SAMPLE_FILES, 1)]:
        with suppress(InputError):
            places = [column.ends() for column in _columns(file)[:2]]
            reach = np.fmax(reach, [c[c <= _WRAPPED].max(initial=0) for c in places])
    fills = frames is not None and bool(np.all(np.abs(reach / steps / frames - 0.8) < 0.3))
    return fills or reach.max() > _WIDEST_SENSOR_PX


def _decode(files: Sequence[Path], steps: int, unit: str, cursor: tuple[int, int]) -> Blocks:
    """A cursor is a file's number and a row in it."""
    for number in range(cursor[0], len(files)):
        file, row = files[number], cursor[1] if number == cursor[0] else 0
        try:
            for x, y, t, p in npz.rows(_columns(file), row):
                columns = (_pixels(x, steps), _pixels(y, steps), t, p)
                yield Block((number, row), as_events(columns, unit))
                row += BLOCK_EVENTS
        except InputError:
            note = f"{file.parent.name}/{file.name} is unreadable and was left out"
            yield Block(None, Events.concatenate([]), note=note)


def _pixels(stored: np.ndarray, steps: int) -> np.ndarray:
    if steps == _BS_ERGB_STEPS:
        stored = stored - np.float32(2**16) * (stored > _WRAPPED)
    return stored if steps == 1 else stored / np.float32(steps)
