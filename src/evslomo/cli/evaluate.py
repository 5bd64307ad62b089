import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import evslomo
from evslomo.api.evaluate_options import EvaluateOptions
from evslomo.cli._options import with_records
from evslomo.cli._progress import with_progress


@with_records
def evaluate(
    sources: Annotated[
        list[Path], Argument(metavar="SOURCE...", help="Recordings, or the roots of datasets.")
    ],
    options: EvaluateOptions,
    *,
    as_json: Annotated[bool, Option("--json", help="Print the results as JSON.")] = False,
) -> None:
    """Withhold frames, rebuild them, and say how close the result is.

    --skip, --model, --folder and --measure may be repeated.
    """
    from evslomo.api.evaluate import evaluate_all
    from evslomo.report.tables import as_text

    evaluation = evaluate_all(sources, replace(options, progress=with_progress))
    print(json.dumps(evaluation.records()) if as_json else as_text(evaluation))
    if evaluation.failures:
        raise evslomo.InputError(evaluation.trouble())
