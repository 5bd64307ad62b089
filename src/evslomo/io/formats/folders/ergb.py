"""Frame times beside a .npz file of events for each gap: BS-ERGB, HS-ERGB and ERF-X170FPS.

Their lists of times can be too long, too short or missing. The event files show what was meant.
"""

from pathlib import Path

import numpy as np

from evslomo.core import FrameStream, InputError, warn
from evslomo.io.formats.npz_folder import event_files, file_ends, time_unit
from evslomo.io.hints import Hints
from evslomo.io.tables.times import FrameTimes
from evslomo.io.tables.units import to_microseconds

_HS_ERGB_EVENTS = "events_aligned"  # Its file n does not follow image n, as the others' does.


def paired(
    frames: FrameStream, times: FrameTimes | None, events: Path, hints: Hints
) -> tuple[FrameStream, FrameTimes | None]:
    """Leave out the last images that have no time, or the times that have no image."""
    files, is_hs_ergb = event_files(events), events.name == _HS_ERGB_EVENTS
    if times is None:
        times_us = _times_between(events, files, len(frames), hints)
        return frames, FrameTimes.of(events, times_us, "us")
    spare = len(times.values) - len(frames)
    if spare < 0 and is_hs_ergb:
        warn(f"{times.path} has no time for the last {-spare} images, which were left out.")
        return frames.select(range(len(times.values))), times
    if spare <= 0:
        return frames, times
    skipped = 0 if is_hs_ergb else spare
    if not is_hs_ergb and (first := next(file_ends(files[: len(frames) - 1], hints), None)):
        middle_us = to_microseconds(first[1], time_unit(events, files, hints)).mean()
        before = np.searchsorted(times.times_us, middle_us, "right") - 1
        skipped = int(np.clip(before - first[0], 0, spare))
    warn(
        f"{times.path} has {spare} more times than images; reading from its time {skipped + 1} on."
    )
    return frames, times[skipped : skipped + len(frames)]


def _times_between(path: Path, files: list[Path], count: int, hints: Hints) -> np.ndarray:
    """Where file n follows frame n, that frame lies between the events of files n - 1 and n."""
    near: dict[int, list[int]] = {}
    unit = time_unit(path, files, hints)
    for number, ends in file_ends(files, hints):
        for frame, time_us in enumerate(to_microseconds(ends, unit).tolist(), number):
            near.setdefault(frame, []).append(time_us)
    if not near or abs(len(files) - count) > 1:
        raise InputError(
            f"{path.parent} has no timestamp.txt, and no file of events for each gap.",
            "Pass --timestamps.",
        )
    known, known_us = list(near), [np.mean(times) for times in near.values()]
    wanted, step_us = np.arange(count), (known_us[-1] - known_us[0]) / (known[-1] - known[0])
    beyond = wanted - wanted.clip(known[0], known[-1])
    times_us = np.rint(np.interp(wanted, known, known_us) + beyond * step_us).astype(np.int64)
    if np.any(np.diff(times_us) <= 0):
        raise InputError(
            f"The files in {path} do not follow each other in time.", "Pass --timestamps."
        )
    return times_us
