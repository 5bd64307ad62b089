"""Writing slow motion: a short run in one go, a long one in segments that survive a kill."""

import copy
import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np

from evslomo.core import Frame, InputError, Recording
from evslomo.io.output import Output
from evslomo.io.shaping import Shaping
from evslomo.io.staging import staged
from evslomo.pipeline.batch import Progress, no_progress
from evslomo.pipeline.cluster import Workers
from evslomo.pipeline.fingerprint import fingerprint, watched
from evslomo.pipeline.segments import Receipt, Segments, checksum, claimed, scratch_of
from evslomo.pipeline.slow_motion import SlowMotion
from evslomo.pipeline.summary import LOG_HEADER, OutputFrame, Summary, logged

log = logging.getLogger("evslomo")
_SEGMENT_FRAMES = 256
_SEGMENT_PIXELS = 2**28  # makes segments of frames above a megapixel shorter
_MOST_SEGMENTS = 256
_MOST_UNSEEKABLE_SEGMENTS = 16  # where each has to read the recording from its start
_SEGMENTS_PER_WORKER = 4  # so that none stands idle for long at the end
_ROWS = "rows.csv"  # a segment's part of the frame log

View = Callable[[Recording, Iterable[Frame], Shaping], Iterable[Frame]]
"""Turns output frames into others, one for one."""


@dataclass(frozen=True)
class Job:
    """Frames, and where they go. `segment_frames` replaces the usual length of a segment."""

    slow: SlowMotion
    output: Output
    view: View | None = None
    segment_frames: int | None = None

    def run(self, workers: Workers | None = None, progress: Progress = no_progress) -> Summary:
        cuts, target, started = self._cuts(workers), self.output.target, time.monotonic()
        if len(cuts) == 2 and not workers and not scratch_of(target.path).exists():
            with self._staged() as (draft, rows):
                rows.append(draft.with_name(f"{draft.name}.rows"))
                frames = self._frames(self.slow, rows[0], 0)
                self.output.write(progress(frames, len(self.slow), target.path.name), draft)
            return replace(self.slow.summary, seconds=time.monotonic() - started)

        with claimed(target.path) as scratch, self._staged(scratch) as (draft, rows):
            segments = Segments(scratch / self._fingerprint(), cuts, self.slow.recording)
            if done := len(segments.done):
                log.info(f"Resuming {target.path}: {done} of {len(segments)} segments done.")
            self._fill(segments, draft.parent, workers, progress)
            folders = [segments.folder(number) for number in range(len(segments))]
            self.output.join(folders, draft)
            rows += [folder / _ROWS for folder in folders]
        summary = replace(self.slow.new_summary(), seconds=time.monotonic() - started)
        for number in range(len(segments)):
            summary.add(segments.done[number].summary)
        return summary

    @contextmanager
    def _staged(self, within: Path | None = None) -> Iterator[tuple[Path, list[Path]]]:
        """The output's draft, and a list for the files whose rows are to make up the frame log."""
        target, rows = self.output.target, list[Path]()
        with ExitStack() as stack:
            if target.log and not target.holds_log:
                log_draft = stack.enter_context(staged(target.log, target.overwrite))
            draft = stack.enter_context(target.staged(within))
            yield draft, rows
            if target.log:
                with (draft / target.log.name if target.holds_log else log_draft).open(
                    "wb"
                ) as file:
                    file.write(LOG_HEADER.encode())
                    file.writelines(part.read_bytes() for part in rows)

    @property
    def _on_gpu(self) -> bool:
        return self.slow.model.device.type == "cuda"

    def _frames(self, slow: SlowMotion, rows: Path, first_number: int) -> Iterable[Frame]:
        frames: Iterable[OutputFrame] = slow
        if self.output.target.log:
            frames = logged(frames, rows, slow.shaping.origin_us, first_number)
        return self.view(slow.recording, frames, slow.shaping) if self.view else frames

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
        slow.recording = replace(slow.recording, name="", files=(), video=None)
        target, video = self.output.target, self.output.video
        target = replace(target, path=Path(), overwrite=False, log=target.log and Path())
        output = replace(self.output, target=target, video=video and replace(video, sound=None))
        versions = [version(package) for package in ("evslomo", "av", "torch")]
        job = replace(self, slow=slow, output=output)
        return fingerprint(job, slow.model.device.type, versions)

    def _fill(
        self, segments: Segments, drafts: Path, workers: Workers | None, progress: Progress
    ) -> None:
        missing = list(segments.missing().items())
        total = sum(frames.stop - frames.start for _, frames in missing)
        ticks = iter(progress(range(total), total, self.output.target.path.name))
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
        rows = made.with_name(_ROWS)
        stream = self._frames(part, rows, frames.start)
        self.output.write_segment((frame for frame, _ in zip(stream, ticks, strict=False)), made)
        if self.output.target.log:
            rows.rename(made / _ROWS)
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
                f"A worker cannot see the folder of {self.output.target.path}.",
                "Put the inputs and the output on a drive that has one path on every machine.",
            )
        self.slow.model.to(device)
        return self._make(drafts, segment, repeat(None))
