"""Training a model."""

import logging
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path

from evslomo.api.open import open
from evslomo.api.train_options import TrainOptions
from evslomo.core import InputError, Recording
from evslomo.io.images import IMAGE_SUFFIXES
from evslomo.io.search import CAMERA_SUFFIXES, VIDEO_SUFFIXES, search, split_of
from evslomo.io.staging import check_folder_name
from evslomo.models.plugins import Plugin
from evslomo.training import loop
from evslomo.training.checkpoint import CHECKPOINT, read_checkpoint
from evslomo.training.data import Material
from evslomo.training.recipe import BUDGET, Recipe, load_recipe, packaged_recipes

log = logging.getLogger("evslomo")
Data = str | Path | Iterable[str | Path | Recording]


def train(
    recipe: str | Path | Recipe | None,
    output: str | Path,
    data: Data = (),
    *,
    minutes: float | None = None,
    overrides: Iterable[str] = (),
    device: str | None = None,
    model: str | None = None,
) -> Path:
    """Train a packaged recipe or a TOML file into the folder `output`; returns the weight file.

    `data` is photographs, videos and recordings, or folders that hold any of them. Without it,
    scenes have procedural textures. Of a dataset, the training and the validation split are used
    as such, and the test split is never read. `overrides` are settings such as "config.width=32".
    `model`, as `FILE.py:CLASS`, is trained in place of the recipe's own; it needs no recipe.
    The same call resumes a run that was stopped.
    """
    options = TrainOptions(minutes=minutes, overrides=list(overrides), device=device, model=model)
    chosen, label = choose_recipe(recipe, Path(output), options)
    return loop.train(chosen, gather(data, chosen), Path(output), device, label=label)


def choose_recipe(
    recipe: str | Path | Recipe | None, run: Path, options: TrainOptions
) -> tuple[Recipe, str]:
    """The recipe with the options applied, and its name if it is a packaged one."""
    check_folder_name(run)
    model = options.model
    if not model and isinstance(recipe, str | Path) and Plugin.parse(recipe):
        recipe, model = None, str(recipe)
    if not (recipe or model):
        raise InputError("There is nothing to train.", "Give a recipe, or --model FILE.py:CLASS.")
    if not recipe and str(model).lower() in packaged_recipes():
        recipe, model = model, None
    label = str(recipe).lower() if str(recipe).lower() in packaged_recipes() else ""
    base = load_recipe(recipe or Recipe()) if label or model else recipe
    if isinstance(base, Recipe) and model and model != base.model:
        base = replace(base, model=model, config={}, init="")
    if isinstance(base, Recipe) and label:
        base = _as_started(base, label, run)
    minutes = [] if options.minutes is None else [f"minutes={options.minutes}"]
    return load_recipe(base or Recipe(), [*(options.overrides or ()), *minutes]), label


def _as_started(recipe: Recipe, label: str, run: Path) -> Recipe:
    """A run keeps the settings that it began with, even if its packaged recipe has changed."""
    if not (run / CHECKPOINT).exists():
        return recipe
    job = read_checkpoint(run / CHECKPOINT).job
    began_as = job.get("label", label), job.get("model"), job.get("stage")
    if began_as != (label, recipe.model, recipe.stage):
        return recipe
    log.info(f"Resuming {run} with the settings that it began with.")
    settings = {name: job[name] for name in asdict(recipe) if name in job}
    return Recipe(**settings | {name: getattr(recipe, name) for name in BUDGET})


def gather(data: Data, recipe: Recipe | None = None, kept_out: Iterable[Path] = ()) -> Material:
    """Open what the user gave to train on, as the recipe wants it; none of it is in `kept_out`."""
    tests = {path.resolve() for path in kept_out}
    found: dict[str, list[Path | Recording]] = {"training": [], "validation": []}
    for source in [data] if isinstance(data, str | Path) else data:
        if isinstance(source, Recording):
            found["training"].append(source)
            continue
        for split, paths in _splits(Path(source)).items():
            for path in paths:
                if tests & {path.resolve(), *path.resolve().parents}:
                    raise InputError(f"{path} is test data.", "Train on other --data.")
            found[split] += [path if _is_photo(path) else open(path) for path in paths]
    training, validation = (Material.of(items, recipe or Recipe()) for items in found.values())
    return replace(training, held_out=validation) if found["validation"] else training


def _splits(root: Path) -> dict[str, list[Path]]:
    """The photographs, videos and recordings at or below `root` to train and to validate on."""
    if not root.is_dir():
        return {"training": [root]}
    splits: dict[str, list[Path]] = {"training": [], "validation": [], "test": []}
    for path in search(root):
        suffix = path.suffix.lower()
        if path.is_dir() or suffix in CAMERA_SUFFIXES | VIDEO_SUFFIXES or _is_photo(path):
            splits[split_of(path.relative_to(root)) or "training"].append(path)
    if not splits["training"] and any(splits.values()):
        raise InputError(
            f"{root} holds only test or validation data.",
            "To train on that all the same, name the split's own folder.",
        )
    if not splits["training"]:
        raise InputError(
            f"{root} holds no photographs, videos or recordings.", "Give other --data."
        )
    if test := splits.pop("test"):
        log.info(f"Leaving out the test split of {root} ({len(test)} found).")
    return splits


def _is_photo(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and path.is_file()
