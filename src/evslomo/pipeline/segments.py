"""The finished segments of a long run, kept on disk until its output is whole.

Beside the output lies `.evslomo-NAME.segments/FINGERPRINT/`, with `plan.json` and, for each
segment, a folder and a receipt. A run with other options has another fingerprint, so a mistyped
command neither uses nor destroys the work of the right one.
"""

import json
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from evslomo.core import InputError, Recording
from evslomo.pipeline.fingerprint import Read
from evslomo.pipeline.summary import Summary

SEGMENTS_FORMAT = 2


@dataclass(frozen=True)
class Receipt:
    """What a segment was made from, and the `checksum` of its files."""

    reads: list[Read]
    summary: Summary
    checksum: int

    def save(self, path: Path) -> None:
        reads = [asdict(read) for read in self.reads]
        path.write_text(json.dumps([reads, self.summary.as_json(), self.checksum]))

    @classmethod
    def load(cls, path: Path) -> "Receipt":
        reads, summary, checksum = json.loads(path.read_text())
        return cls([Read(**read) for read in reads], Summary.from_json(summary), checksum)


def checksum(folder: Path) -> int:
    """Shows files that a power cut left short, or that were changed since."""
    total = 0
    for path in sorted(folder.glob("[!.]*")):
        with path.open("rb") as file:
            while block := file.read(2**20):
                total = zlib.crc32(block, total)
    return total


def scratch_of(output: Path) -> Path:
    target = output.resolve()
    return target.with_name(f".evslomo-{target.name}.segments")


@contextmanager
def claimed(output: Path) -> Iterator[Path]:
    """The output's scratch folder, for this process alone. It outlasts only unfinished work."""
    from filelock import FileLock, Timeout

    scratch = scratch_of(output)
    scratch.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(scratch / "lock").acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"Another run is writing {output}.", "Wait for it, or choose another name."
        ) from None
    succeeded = False
    try:
        with lock:
            for draft in scratch.glob(".*.partial"):
                shutil.rmtree(draft, ignore_errors=True)
            yield scratch
            succeeded = True
    finally:
        if succeeded or not any(scratch.glob("[!.]*/*/")):
            shutil.rmtree(scratch, ignore_errors=True)


class Segments:
    """Segment n holds the frames from `cuts[n]` up to `cuts[n + 1]`; `done` has the receipts.

    If the folder holds sound segments that were made from this very recording, they and their
    cuts take the place of the `cuts` given, which depend on the number of workers.
    """

    def __init__(self, folder: Path, cuts: list[int], recording: Recording) -> None:
        self._folder, self._plan = folder, folder / "plan.json"
        self.cuts, self.done = self._earlier()
        reads = (read for receipt in self.done.values() for read in receipt.reads)
        if not (self.done and all(read.is_repeated_by(recording) for read in reads)):
            self.cuts, self.done = cuts, {}
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            self._plan.write_text(json.dumps({"format": SEGMENTS_FORMAT, "cuts": cuts}))

    def __len__(self) -> int:
        return len(self.cuts) - 1

    def folder(self, number: int) -> Path:
        return self._folder / f"{number:06d}"

    def missing(self) -> dict[int, slice]:
        return {n: slice(*self.cuts[n : n + 2]) for n in range(len(self)) if n not in self.done}

    def add(self, number: int, made: Path, receipt: Receipt) -> None:
        """Move a finished segment in. Only the holder of the lock does, never a worker."""
        folder = self.folder(number)
        shutil.rmtree(folder, ignore_errors=True)
        receipt.save(folder.with_suffix(".json"))
        made.rename(folder)
        self.done[number] = receipt

    def _earlier(self) -> tuple[list[int], dict[int, Receipt]]:
        done = {}
        try:
            plan = json.loads(self._plan.read_text())
        except (OSError, ValueError):
            return [], {}
        if plan["format"] != SEGMENTS_FORMAT:
            return [], {}
        for number in range(len(plan["cuts"]) - 1):
            try:
                receipt = Receipt.load(self.folder(number).with_suffix(".json"))
            except (OSError, ValueError):
                continue
            if receipt.checksum == checksum(self.folder(number)):
                done[number] = receipt
        return plan["cuts"], done
