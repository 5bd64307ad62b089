"""Scoring models on frames that are withheld from them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from evslomo.api.open import companion_files
from evslomo.api.open import open as open_recording
from evslomo.api.trials import Scorer, Trial
from evslomo.core import InputError, Recording, warn
from evslomo.io.staging import check_output, staged
from evslomo.models import Model
from evslomo.pipeline.batch import Progress, no_progress, surviving
from evslomo.pipeline.cluster import connected
from evslomo.report.evaluation import write_report
from evslomo.report.gallery import BUDGET_BYTES
from evslomo.report.html import View
from evslomo.report.tables import write_csv, write_frame_csv, write_latex
from evslomo.rig import Rig
from evslomo.scoring.contenders import load_contenders, unused
from evslomo.scoring.protocols import Protocol, find_protocol
from evslomo.scoring.results import Evaluation, Method
from evslomo.scoring.scenes import find_scenes, sequence_of

DEFAULT_MODELS = ("guided", "flow", "fade")

Source = str | Path | Recording


def evaluate(
    *sources: Source,
    skips: Sequence[int] = (),
    models: Sequence[str | Path | Model] = (),
    folders: Sequence[str | Path] = (),
    protocol: str | Protocol = "default",
    quality: str = "standard",
    device: str | None = None,
    rig: str | Path | Rig = "auto",
    report: str | Path | None = None,
    csv: str | Path | None = None,
    frame_csv: str | Path | None = None,
    latex: str | Path | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    cluster: str | None = None,
    progress: Progress = no_progress,
    **reading: Any,
) -> Evaluation:
    """Keep every (skip + 1)-th frame of recordings or dataset roots, and score the rebuilt rest.

    By default the skips are the protocol's, and the default model is compared with frames alone.
    `folders` hold other tools' output. `report`, `csv`, `frame_csv` and `latex` are outputs.
    `workers` processes, here or on the Ray `cluster`, each take one scene at one skip at a time.
    `reading` is passed to `open`. A scene that cannot be scored is listed in the result's
    `failures`; it is an error only if nothing at all is scored.
    """
    chosen = find_protocol(protocol) if isinstance(protocol, str) else protocol
    chosen = replace(chosen, skips=tuple(dict.fromkeys(skips)) or chosen.skips)
    companions = companion_files(reading, len(sources))
    _check_choices(sources, chosen, bool(folders))
    scenes = find_scenes(sources, chosen, roots=not companions)
    views: list[View] = []
    writers: list[tuple[str | Path | None, Callable[[Evaluation, Path], None]]] = [
        (report, partial(write_report, views)),
        (csv, write_csv),
        (frame_csv, write_frame_csv),
        (latex, write_latex),
    ]
    outputs = [(path, write) for path, write in writers if path]
    inputs = [*scenes.values(), *companions, *models, rig]
    _check_outputs([path for path, _ in outputs], overwrite, inputs)

    contenders = load_contenders(models or DEFAULT_MODELS, chosen.event_shares, device, quality)
    others: dict[Method, Path] = {}
    for folder in map(Path, folders):
        taken = [method.name for method in (*others, *(c.method for c in contenders))]
        others[Method(unused(folder.resolve().name, taken))] = folder.absolute()

    evaluation, alone, trials = Evaluation(chosen), len(scenes) == 1, []
    for name, source in scenes.items():
        with surviving(evaluation.failures, name, alone):
            recording = _opened(name, source, chosen, reading)
            made = {m: _part(folder, name, len(scenes)) for m, folder in others.items()}
            trials += [Trial(recording, skip, made) for skip in _fitting_skips(recording, chosen)]
    picture_bytes = BUDGET_BYTES // (len(scenes) * len(chosen.skips)) if report else None
    scorer = Scorer(chosen, contenders, rig, picture_bytes, alone)
    with connected(workers, cluster) as pool:
        for outcome in scorer.outcomes(trials, pool, progress):
            evaluation.results += outcome.results
            evaluation.failures |= outcome.failures
            views += outcome.views
    if not evaluation.results:
        raise InputError(
            evaluation.trouble() or "No scene has enough frames.\nGive a smaller --skip."
        )
    for path, write in outputs:
        with staged(path, overwrite) as draft:
            write(evaluation, draft)
    return evaluation


def _check_choices(sources: Sequence[Source], protocol: Protocol, has_folders: bool) -> None:
    if not sources:
        raise InputError("There is nothing to evaluate.", "Give a recording or a dataset's root.")
    if min(protocol.skips) < 1:
        raise InputError(f"--skip {min(protocol.skips)} withholds no frames.", "Give 1 or more.")
    if has_folders and len(protocol.skips) > 1:
        raise InputError(
            "A --folder holds the output for one skip.", "Say which with a single --skip."
        )


def _check_outputs(paths: Sequence[str | Path], overwrite: bool, inputs: Sequence[object]) -> None:
    if len({Path(path).resolve() for path in paths}) < len(paths):
        raise InputError("Two outputs have the same name.", "Give each its own file.")
    for path in paths:
        check_output(path, overwrite, inputs=[i for i in inputs if isinstance(i, str | Path)])


def _opened(
    name: str, source: Path | Recording, protocol: Protocol, reading: dict[str, Any]
) -> Recording:
    recording = source if isinstance(source, Recording) else open_recording(source, **reading)
    recording = replace(recording, name=name)
    frames = recording.key_frames
    if cut_s := protocol.cuts_s.get(sequence_of(name)):
        seconds = (frames.times_us - frames.times_us[0]) / 1e6
        [kept] = ((seconds >= cut_s[0]) & (seconds <= cut_s[1])).nonzero()
        if len(kept) < protocol.frames_needed(1):
            raise InputError(
                f"{name} has {len(kept)} frames from {cut_s[0]} to {cut_s[1]} s, the part that "
                f"the protocol {protocol.name} scores.",
                "Give the whole sequence.",
            )
        recording = replace(recording, frames=frames.select(kept))
    if recording.events is None:
        warn(f"{name} has no events, so every model works from its frames alone.")
    return recording


def _part(folder: Path, scene: str, scene_count: int) -> Path:
    """Where another tool's output for a scene lies: in a subfolder, if there are several."""
    return folder / scene if scene_count > 1 or (folder / scene).is_dir() else folder


def _fitting_skips(recording: Recording, protocol: Protocol) -> list[int]:
    count, least = len(recording.key_frames), protocol.frames_needed(1)
    if count < least:
        raise InputError(
            f"{recording.name} has {count} frames; scoring needs {least}.",
            "Give a longer recording, or widen --start and --end.",
        )
    short = [skip for skip in protocol.skips if count < protocol.frames_needed(skip)]
    for skip in short:
        warn(f"{recording.name} has {count} frames, too few for skip {skip}, which leaves it out.")
    return [skip for skip in protocol.skips if skip not in short]
