"""Writing slow motion: a short run in one go, a long one in segments that survive a kill."""

import copy
import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np

from evslomo.core import Frame, InputError, Recording
from evslomo.io.output import Output
from evslomo.pipeline.batch import Progress, no_progress
from evslomo.pipeline.cluster import Workers
from evslomo.pipeline.fingerprint import fingerprint, watched
from evslomo.pipeline.segments import Receipt, Segments, checksum, claimed, scratch_of
from evslomo.pipeline.slow_motion import SlowMotion, Summary

log = logging.getLogger("evslomo")
_SEGMENT_FRAMES = 256
_SEGMENT_PIXELS = 2**28  # makes segments of frames above a megapixel shorter
_MOST_SEGMENTS = 256
_MOST_UNSEEKABLE_SEGMENTS = 16  # where each has to read the recording from its start
_SEGMENTS_PER_WORKER = 4  # so that none stands idle for long at the end

View = Callable[[Recording, Iterable[Frame]], Iterable[Frame]]
"""Turns output frames into others, one for one."""


@dataclass(frozen=True)
class Job:
    """Frames, and where they go. `segment_frames` replaces the usual length of a segment."""

    slow: SlowMotion
    output: Output
    view: View | None = None
    segment_frames: int | None = None

    def run(self, workers: Workers | None = None, progress: Progress = no_progress) -> Summary:
        cuts, path = self._cuts(workers), self.output.path
        if len(cuts) == 2 and not workers and not scratch_of(path).exists():
            with self.output.staged() as draft:
                self.output.write(
                    progress(self._frames(self.slow), len(self.slow), path.name), draft
                )
            return self.slow.summary

        started = time.monotonic()
        with claimed(path) as scratch, self.output.staged(within=scratch) as draft:
            segments = Segments(scratch / self._fingerprint(), cuts, self.slow.recording)
            if segments.done:
                log.info(f"Resuming {path}: {len(segments.done)} of {len(segments)} segments done.")
            self._fill(segments, draft.parent, workers, progress)
            self.output.join([segments.folder(n) for n in range(len(segments))], draft)
        summary = sum((receipt.summary for receipt in segments.done.values()), Summary())
        return replace(summary, seconds=time.monotonic() - started)

    @property
    def _on_gpu(self) -> bool:
        return self.slow.model.device.type == "cuda"

    def _frames(self, slow: SlowMotion) -> Iterable[Frame]:
        return self.view(slow.recording, slow) if self.view else slow

    def _cuts(self, workers: Workers | None) -> list[int]:
        """Where segments start, and the end. No gap is split, so none is prepared twice."""
        keys, events = self.slow.recording.key_frames, self.slow.recording.events
        total = len(self.slow)
        if self.segment_frames is None:
            usual = np.clip(_SEGMENT_PIXELS // keys.size.pixels, 1, _SEGMENT_FRAMES)
            seekable = not self.view and (not events or events.seekable)
            count = min(total // usual, _MOST_SEGMENTS if seekable else _MOST_UNSEEKABLE_SEGMENTS)
            if workers:
                at_once = workers.count(self._on_gpu)
                count = at_once * max(math.ceil(count / at_once), _SEGMENTS_PER_WORKER)
        elif self.segment_frames < 1:
            raise InputError(
                f"--segment-frames cannot be {self.segment_frames}.", "Give 1 or more."
            )
        else:
            count = total // self.segment_frames
        gap_starts = np.append(np.searchsorted(self.slow.times_us, keys.times_us[:-1]), total)
        even = np.linspace(0, total, max(count, 1) + 1).astype(int)
        return sorted({0, *gap_starts[np.searchsorted(gap_starts, even)].tolist()})

    def _fingerprint(self) -> str:
        """All that decides the segments' bytes, but for the images and events that they read."""
        from importlib.metadata import version

        slow = self.slow.part(slice(None))
        slow.summary = Summary()
        slow.recording = replace(slow.recording, name="", files=(), video=None)
        output = replace(self.output, path=Path(), overwrite=False, sound=None)
        versions = [version(package) for package in ("evslomo", "av", "torch")]
        job = replace(self, slow=slow, output=output)
        return fingerprint(job, slow.model.device.type, versions)

    def _fill(
        self, segments: Segments, drafts: Path, workers: Workers | None, progress: Progress
    ) -> None:
        missing = list(segments.missing().items())
        total = sum(frames.stop - frames.start for _, frames in missing)
        ticks = iter(progress(range(total), total, self.output.path.name))
        if workers:
            task = partial(self._packed()._make_on, self.slow.model.device.type, drafts)
            with closing(workers.map(task, missing, self._on_gpu)) as results:
                for number, made, receipt in results:
                    segments.add(number, made, receipt)
                    for _ in range(receipt.summary.frames):
                        next(ticks)
        else:
            for segment in missing:
                segments.add(*self._make(drafts, segment, ticks))
        next(ticks, None)  # ends the display

    def _make(
        self, drafts: Path, segment: tuple[int, slice], ticks: Iterator[Any]
    ) -> tuple[int, Path, Receipt]:
        """Write a segment to a new folder, as a worker that Ray gave up on may still be at it."""
        number, frames = segment
        part, made = self.slow.part(frames), Path(mkdtemp(dir=drafts), "segment")
        part.recording, reads = watched(part.recording)
        counted = (frame for frame, _ in zip(self._frames(part), ticks, strict=False))
        self.output.write_segment(counted, made)
        return number, made, Receipt(reads, part.summary, checksum(made))

    def _packed(self) -> "Job":
        """For workers: with the estimates made, and the model off this machine's device."""
        slow = self.slow.part(slice(None))
        slow.model = copy.deepcopy(slow.model).cpu()
        return replace(self, slow=slow)

    def _make_on(
        self, device: str, drafts: Path, segment: tuple[int, slice]
    ) -> tuple[int, Path, Receipt]:
        if not drafts.is_dir():
            raise InputError(
                f"A worker cannot see the folder of {self.output.path}.",
                "Put the inputs and the output on a drive that has one path on every machine.",
            )
        self.slow.model.to(device)
        return self._make(drafts, segment, repeat(None))
