"""A folder of numbered .npz or .npy files of events, as the ERGB datasets and vid2e have.

They disagree on which file goes with which gap, so events are cut by time, not by file.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from evslomo.core import Events, InputError, Recording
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
_FILLED_SHARES = (0.5, 1.1)  # Of the frames' sides: how far aligned events reach.


def read(path: Path, hints: Hints) -> Recording:
    files = event_files(path)
    _check_sequence(path, files, hints)
    layout_steps = _ERF_STEPS if path.name == "processed_events" else _BS_ERGB_STEPS
    steps = layout_steps if _is_scaled(files, layout_steps, hints) else 1
    is_aligned = steps > 1 or path.name == "events_aligned"
    only_columns = Hints({"columns": hints.options.get("columns")})  # The rest need not pickle.
    decode = partial(_decode, files, only_columns, steps, time_unit(path, files, hints))
    return index_events(path, decode, (0, 0), hints.frame_size if is_aligned else None, hints)


def event_files(folder: Path) -> list[Path]:
    """The .npz files, or else the .npy files, in the order of their numbers."""
    files = list(folder.glob("[!.]*.[nN][pP][zZ]")) or folder.glob("[!.]*.[nN][pP][yY]")
    return sorted(files, key=lambda file: (len(file.name), file.name))


def file_ends(files: Sequence[Path], hints: Hints) -> Iterator[tuple[int, np.ndarray]]:
    """The number, and the first and last time, of each file that holds events."""
    for number, file in enumerate(files):
        with suppress(InputError):
            if len(times := _columns(file, hints)[2].ends()):
                yield number, np.array([times.min(), times.max()])


def _check_sequence(path: Path, files: Sequence[Path], hints: Hints) -> None:
    """Refuse files of which none can be read, or which each have a clock of their own."""
    first, last = (next(file_ends(some, hints), None) for some in (files, files[::-1]))
    if first is None or last is None:
        _columns(files[0], hints)  # Says why, unless they are merely empty.
        return
    (n, early), (from_end, late) = first, last
    overlap = max(early[0], late[0]) < min(early.mean(), late.mean())
    if overlap and n + from_end < len(files) - 1:
        raise InputError(
            f"The files in {path} overlap in time, as if each counted from its own start.",
            "Add the time of each file's frame to its events' times, or give just one file.",
        )


def time_unit(path: Path, files: Sequence[Path], hints: Hints) -> str:
    ends = [next(file_ends(some, hints), (0, np.empty(0)))[1] for some in (files, files[::-1])]
    return hints.use("time_unit") or event_unit(path, np.concatenate(ends), hints)


def _columns(file: Path, hints: Hints) -> list[npz.Column]:
    return npz.event_columns(file, npz.list_arrays(file), hints)[0]


def _is_scaled(files: Sequence[Path], steps: int, hints: Hints) -> bool:
    """Whether coordinates are too large for any sensor, or fill the frames once divided."""
    reach, frames = np.zeros(2), hints.frame_size
    for file in files[:: max(len(files) // _SAMPLE_FILES, 1)]:
        with suppress(InputError):
            places = [column.ends() for column in _columns(file, hints)[:2]]
            reach = np.fmax(reach, [c[c <= _WRAPPED].max(initial=0) for c in places])
    shares, (low, high) = reach / steps / (frames or np.inf), _FILLED_SHARES
    fills = bool(np.all((low < shares) & (shares < high)))
    return fills or reach.max() > _WIDEST_SENSOR_PX


def _decode(
    files: Sequence[Path], hints: Hints, steps: int, unit: str, cursor: tuple[int, int]
) -> Blocks:
    """A cursor is a file's number and a row in it."""
    for number in range(cursor[0], len(files)):
        file, row = files[number], cursor[1] if number == cursor[0] else 0
        try:
            for x, y, t, p in npz.rows(_columns(file, hints), row):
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
