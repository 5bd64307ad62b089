"""From a dataset to a paper's table."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from evslomo.api.evaluate import evaluate
from evslomo.api.train import choose_recipe, gather
from evslomo.api.train_options import BenchmarkOptions
from evslomo.core import InputError
from evslomo.io.search import split_of
from evslomo.models.catalogue import choose_device
from evslomo.models.plugins import Plugin
from evslomo.scoring.measures import load_measures
from evslomo.scoring.protocols import find_protocol
from evslomo.scoring.results import Evaluation
from evslomo.scoring.scenes import find_scenes
from evslomo.training import loop
from evslomo.training.checkpoint import write_file
from evslomo.training.recipe import Recipe

BASELINES = ("flow", "fade")


def benchmark(
    recipe: str | Path | Recipe, dataset: str | Path, output: str | Path, **options: Any
) -> Evaluation | None:
    """Train on a dataset's training split, keep the weights that do best on its validation split,
    and score them on its test split, beside frames alone.

    With `data`, that is trained on instead, and a dataset that has no splits is all for testing.
    The folder `output` gets the run, and test.csv, test.tex and test.json. The same call resumes.
    Of several processes, only the first scores; the others return None. The keywords are the
    fields of `BenchmarkOptions`.
    """
    return train_and_test(recipe, Path(dataset), Path(output), BenchmarkOptions(**options))


def train_and_test(
    recipe: str | Path | Recipe, root: Path, run: Path, options: BenchmarkOptions
) -> Evaluation | None:
    chosen, label = choose_recipe(recipe, run, options)
    protocol = replace(find_protocol(options.protocol or chosen.protocol), test_split=True)
    tests = find_scenes([root], protocol)
    material = gather(options.data or root, chosen, kept_out=_apart(root, tests, options))
    load_measures((), options.lpips, choose_device(options.device))  # It must not fail at the end.

    weights = loop.train(chosen, material, run, options.device, label=label)
    if int(os.environ.get("RANK", 0)):
        return None
    plugin = Plugin.parse(chosen.model)
    evaluation = evaluate(
        root,
        models=[plugin.with_weights(weights) if plugin else weights, *BASELINES],
        protocol=protocol,
        lpips=options.lpips,
        quality="best" if chosen.stage == "refinement" else None,
        device=options.device,
        csv=run / "test.csv",
        latex=run / "test.tex",
        overwrite=True,
        progress=options.progress,
    )
    write_file(run / "test.json", json.dumps(evaluation.records()).encode())
    return evaluation


def _apart(root: Path, tests: Mapping[str, object], options: BenchmarkOptions) -> list[Path]:
    """The test scenes' paths, if the dataset says which scenes are for what."""
    if not root.exists():
        raise InputError(f"There is no dataset {root}.", "Give its folder.")
    if not options.data and not all(split_of(Path(name)) == "test" for name in tests):
        raise InputError(
            f"{root} is not divided into folders such as train, validation and test.",
            "Divide it so, or test on all of it and give other --data to train on.",
        )
    return [path for path in tests.values() if isinstance(path, Path)]
