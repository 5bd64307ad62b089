from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import evslomo
from evslomo.cli._options import Device


def train(
    recipe: Annotated[
        str,
        Argument(metavar="RECIPE", help="A model's name, for its packaged recipe, or a TOML file."),
    ],
    output: Annotated[
        Path,
        Option("--output", "-o", metavar="RUN", help="The run's folder; a stopped run resumes."),
    ],
    data: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="Photographs, videos or recordings; may be repeated."),
    ] = None,
    minutes: Annotated[float | None, Option(metavar="M", help="Finish within this time.")] = None,
    overrides: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Change a setting; may be repeated."),
    ] = None,
    device: Device = None,
) -> None:
    """Train a model, and leave RUN/weights.safetensors."""
    print(
        evslomo.train(
            recipe, output, data or (), minutes=minutes, overrides=overrides or (), device=device
        )
    )
