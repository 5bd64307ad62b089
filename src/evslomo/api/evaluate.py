"""Scoring models on frames that are withheld from them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from evslomo.api.evaluate_options import EvaluateOptions
from evslomo.api.open import as_recording, companion_files
from evslomo.checks.switches import Checks
from evslomo.core import InputError, Recording
from evslomo.io.staging import check_output, staged
from evslomo.models.catalogue import model_files
from evslomo.pipeline.batch import no_progress, surviving
from evslomo.pipeline.cluster import connected
from evslomo.report.evaluation import view_of, write_report
from evslomo.report.gallery import BUDGET_BYTES
from evslomo.report.tables import write_csv, write_frame_csv, write_latex
from evslomo.scoring import lpips
from evslomo.scoring.contenders import load_contenders
from evslomo.scoring.measures import load_measures
from evslomo.scoring.protocols import Protocol, find_protocol
from evslomo.scoring.results import Evaluation
from evslomo.scoring.run import Rules
from evslomo.scoring.scenes import find_scenes
from evslomo.scoring.trials import Scorer, plan_trials

DEFAULT_MODELS = ("guided", "flow", "fade")

Source = str | Path | Recording
Writer = Callable[[Evaluation, Path], None]


def evaluate(*sources: Source, **options: Any) -> Evaluation:
    """Keep every (skip + 1)-th frame of recordings or dataset roots, and score the rebuilt rest.

    The keywords are the fields of `EvaluateOptions`. By default the `skips` are the `protocol`'s,
    and the default model is compared with frames alone. `folders` hold other tools' output, and
    `measures` are functions of a made image and the true one. A scene that cannot be scored is
    listed in the result's `failures`; it is an error only if nothing at all is scored.
    """
    return evaluate_all(sources, EvaluateOptions(**options))


def evaluate_all(sources: Sequence[Source], options: EvaluateOptions) -> Evaluation:
    protocol = find_protocol(options.protocol, options.skips or ())
    if options.folders and len(protocol.skips) > 1:
        remedy = "Say which with a single --skip."
        raise InputError("A --folder holds the output for one skip.", remedy)
    scenes = find_scenes(sources, protocol, roots=not companion_files(vars(options), len(sources)))
    views: list[Any] = []
    outputs = _outputs(options, views, [*scenes.values()])
    rules = _rules(options, protocol)

    evaluation = Evaluation(protocol, variants={"lpips": lpips.VARIANT} if options.lpips else {})
    alone, trials = len(scenes) == 1, []
    for name, source in scenes.items():
        with surviving(evaluation.failures, name, alone):
            recording = replace(as_recording(source, options), name=name)
            trials += plan_trials(recording, rules, options.folders or (), alone)
    for path in outputs:  # Only now are all the files known that the recordings read.
        check_output(path, options.overwrite, *(trial.recording for trial in trials))

    room_bytes = BUDGET_BYTES // (len(scenes) * len(protocol.skips))
    watcher = partial(view_of, budget_bytes=room_bytes) if options.report else None
    scorer = Scorer(rules, watcher, alone)
    with connected(options.workers, options.cluster) as pool:
        for outcome in scorer.outcomes(trials, pool, options.progress or no_progress):
            evaluation.results += outcome.results
            evaluation.failures |= outcome.failures
            views += outcome.watched
    if not evaluation.results:
        raise InputError(
            evaluation.trouble() or "No scene has enough frames.\nGive a smaller --skip."
        )
    for path, write in outputs.items():
        with staged(path, options.overwrite) as draft:
            write(evaluation, draft)
    return evaluation


def _rules(options: EvaluateOptions, protocol: Protocol) -> Rules:
    models = options.models or DEFAULT_MODELS
    contenders = load_contenders(models, protocol.event_shares, options.device, options.quality)
    measures = load_measures(options.measures or (), options.lpips, contenders[0].model.device)
    return Rules(
        protocol, contenders, measures, options.rig, Checks.without(options.no_check or ())
    )


def _outputs(
    options: EvaluateOptions, views: list[Any], scenes: Sequence[Path | Recording]
) -> dict[Path, Writer]:
    """The files that are asked for, once they are known to replace nothing that is read."""
    writers: list[tuple[str | Path | None, Writer]] = [
        (options.report, partial(write_report, views)),
        (options.csv, write_csv),
        (options.frame_csv, write_frame_csv),
        (options.latex, write_latex),
    ]
    wanted = [(Path(path), write) for path, write in writers if path]
    if len({path.resolve() for path, _ in wanted}) < len(wanted):
        raise InputError("Two outputs have the same name.", "Give each its own file.")
    code = [*(options.models or ()), *(m for m in options.measures or () if isinstance(m, str))]
    read = [*scenes, *(options.folders or ()), options.events, options.timestamps, options.rig]
    for path, _ in wanted:
        check_output(path, options.overwrite, *read, *(f for c in code for f in model_files(c)))
    return dict(wanted)
