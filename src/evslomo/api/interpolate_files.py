"""Slow motion from files to files, for one recording or many."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from evslomo.api.interpolate import adapted, named_files, slow_motion, target_of
from evslomo.api.interpolate_options import FilesOptions
from evslomo.api.open import as_recording, companion_files
from evslomo.core import InputError, Recording
from evslomo.io.output import Target
from evslomo.models import load_model
from evslomo.pipeline import Summary
from evslomo.pipeline.batch import surviving, trouble
from evslomo.pipeline.cluster import connected
from evslomo.rig import aligned

_NAME = "{name}"


@dataclass
class Batch:
    """The summary of each output that was written, and the reason for each source that failed."""

    written: dict[Path, Summary] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def trouble(self) -> str:
        """The failures as one message; empty if there are none."""
        return trouble(self.failures, "interpolate", bool(self.written))


def interpolate_files(
    *sources: str | Path,
    output: str | Path,
    on_written: Callable[[Path, Summary], object] = lambda _path, _summary: None,
    **options: Any,
) -> Batch:
    """Open, interpolate and save each source. One that fails does not stop the others.

    `{name}` in `output` stands for a source's name. Without it, several sources become folders of
    images in `output`. `options` are those of `interpolate` and `Interpolation.save`.
    """
    return write_all(sources, output, FilesOptions(**options), on_written)


def write_all(
    sources: Sequence[str | Path],
    output: str | Path,
    options: FilesOptions,
    on_written: Callable[[Path, Summary], object],
) -> Batch:
    """`interpolate_files`, with its options as a record."""
    outputs = dict(_targets(sources, str(output), options))
    companion_files(vars(options), len(outputs))
    batch, alone = Batch(), len(outputs) == 1

    def opened(source: str | Path) -> Recording:
        outputs[source].check(*sources, *named_files(options))
        recording = as_recording(source, options).with_files(*sources)
        outputs[source].check(recording)
        return recording

    making, ready = options, {}
    if options.save_model and options.adapt is not None and not alone:
        # There is one file to save, so one model is adapted to all the sources.
        for source in outputs:
            with surviving(batch.failures, str(source), alone):
                ready[source] = aligned(opened(source), options.rig)
        if ready:
            model = load_model(options.model, options.device, options.quality)
            model = adapted(model, [recording.whole for recording in ready.values()], options)
            making = replace(options, model=model, adapt=None, save_model=None)
        outputs = {source: outputs[source] for source in ready}

    # Ray starts once for all; for a single source, not before that has proved usable.
    with connected() if alone else connected(options.workers, options.cluster):
        for source, target in outputs.items():
            with surviving(batch.failures, str(source), alone):
                summary = slow_motion(ready.get(source) or opened(source), making).write(
                    target, options
                )
                batch.written[target.path] = summary
                on_written(target.path, summary)
    return batch


def _targets(
    sources: Sequence[str | Path], pattern: str, options: FilesOptions
) -> Iterator[tuple[str | Path, Target]]:
    distinct = {Path(os.path.abspath(source)): source for source in sources}  # noqa: PTH100
    if not distinct:
        raise InputError("There is nothing to interpolate.", "Give a recording.")
    if len(distinct) > 1 and _NAME not in pattern:
        if not Target(Path(pattern)).is_folder:
            raise InputError(
                f"{pattern} is one file, but there are {len(distinct)} sources.",
                f"Put {_NAME} where each source's name is to go: -o 'slow/{_NAME}.mp4'. "
                "Or, if one file holds the events of the other, pass it with --events.",
            )
        pattern = str(Path(pattern, _NAME))
    log = str(options.frame_log or "")
    if len(distinct) > 1 and log and _NAME not in log:
        raise InputError(
            f"{log} is one frame log, but there are {len(distinct)} sources.",
            f"Put {_NAME} where each source's name is to go.",
        )
    for source, name in zip(distinct.values(), _names(list(distinct)), strict=True):
        named = replace(options, frame_log=log.replace(_NAME, name))
        yield source, target_of(pattern.replace(_NAME, name), named)


def _names(paths: list[Path]) -> list[str]:
    """Names without extensions, with as many folders before them as tell them apart."""
    plain = [path if path.is_dir() else path.with_suffix("") for path in paths]
    # A kept extension loses its dot, or a folder of images would be taken for a video.
    typed = [path.parent / path.name.replace(".", "-") for path in paths]
    for depth in range(1, max(len(path.parts) for path in paths) + 1):
        for candidates in (plain, typed):
            names = ["-".join(path.parts[1:][-depth:]) for path in candidates]
            if len({name.casefold() for name in names}) == len(names):
                return names
    raise InputError("Two sources would have the same output name.", "Rename one of them.")
