from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument

import evslomo
from evslomo.api.train_options import BenchmarkOptions
from evslomo.cli._options import with_records
from evslomo.cli._progress import with_progress
from evslomo.cli.train import Run


@with_records
def benchmark(
    recipe: Annotated[
        str, Argument(metavar="RECIPE", help="A packaged recipe, a TOML file or FILE.py:CLASS.")
    ],
    dataset: Annotated[Path, Argument(metavar="DATASET", help="The folder that holds its splits.")],
    output: Run,
    options: BenchmarkOptions,
) -> None:
    """Train on a dataset's training split, keep the best weights, and score its test split."""
    from evslomo.api.benchmark import train_and_test
    from evslomo.report.tables import as_text

    options = replace(options, progress=with_progress)
    if evaluation := train_and_test(recipe, dataset, output, options):
        print(as_text(evaluation))
        if evaluation.failures:
            raise evslomo.InputError(evaluation.trouble())
