from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import evslomo
from evslomo.api.train_options import TrainOptions
from evslomo.cli._options import with_records

Run = Annotated[
    Path, Option("--output", "-o", metavar="RUN", help="The run's folder; a stopped run resumes.")
]


@with_records
def train(
    recipe: Annotated[
        str | None,
        Argument(metavar="RECIPE", help="A model's name, for its packaged recipe, or a TOML file."),
    ] = None,
    *,
    output: Run,
    options: TrainOptions,
) -> None:
    """Train a model, and leave RUN/weights.safetensors."""
    weights = evslomo.train(
        recipe,
        output,
        options.data or (),
        minutes=options.minutes,
        overrides=options.overrides or (),
        device=options.device,
        model=options.model,
    )
    print(weights)
