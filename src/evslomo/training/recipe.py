"""Recipes: what to train, on what and for how long."""

import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    ValidationError,
)

from evslomo.core import InputError

_PACKAGED = Path(__file__).with_name("recipes")
BUDGET = ("steps", "minutes", "epochs", "checks")
"""The settings that may change when a run is resumed."""

Source = Literal["layers", "subjects", "affine", "footage", "recordings"]
Side = Annotated[int, Field(gt=0, multiple_of=8)]  # Networks halve a picture three times.
Record = TypeVar("Record")


@dataclass(frozen=True)
class Recipe:
    """docs/training.md describes each setting."""

    # What is trained
    model: str = "guided"
    config: dict[str, Any] = field(default_factory=dict)
    init: str = ""
    stage: str = ""
    seed: NonNegativeInt = 0
    # For how long
    steps: PositiveInt = 10_000
    minutes: NonNegativeFloat = 0.0
    epochs: NonNegativeFloat = 0.0
    # How
    batch: PositiveInt = 8
    crop: Side = 96
    optimizer: Literal["muon", "adamw", "adamax"] = "muon"
    learning_rate: PositiveFloat = 2e-3
    weight_decay: NonNegativeFloat = 0.01
    schedule: Literal["linear", "cosine", "halving"] = "linear"
    halvings: NonNegativeFloat = 3.0
    warm_up_steps: NonNegativeInt = 30
    clip_norm: NonNegativeFloat = 1.0
    average: Annotated[float, Field(ge=0, lt=1)] = 0.0
    precision: Literal["auto", "bf16", "float32"] = "auto"
    # On what
    mix: dict[Source, NonNegativeFloat] = field(
        default_factory=lambda: {"layers": 3, "subjects": 2, "footage": 1, "recordings": 2}
    )
    side: Side = 128
    truths: PositiveInt = 3
    colour: bool = True
    outer_events: bool = True
    faults: bool = True
    max_skip: PositiveInt = 7
    resize: tuple[PositiveInt, PositiveInt] | tuple[()] = ()
    repairs: bool = True
    pool: PositiveInt = 500
    reuse: PositiveInt = 16
    workers: NonNegativeInt = 0
    # How it is judged
    validation: NonNegativeInt = 32
    checks: PositiveInt = 10
    protocol: str = "default"
    # For the weight file
    credits: str = ""
    licence: str = ""


def packaged_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_PACKAGED.glob("*.toml"))}


def load_recipe(recipe: str | Path | Recipe, overrides: Iterable[str] = ()) -> Recipe:
    """A packaged recipe, a TOML file or a `Recipe`, changed by overrides such as `batch=4`."""
    name = "The recipe" if isinstance(recipe, Recipe) else str(recipe)
    settings = asdict(recipe) if isinstance(recipe, Recipe) else asdict(Recipe()) | _read(recipe)
    for override in overrides:
        _apply(override, settings)
    loaded = validated(Recipe, with_stage(settings), name)
    if loaded.crop > loaded.side:
        raise InputError(
            f"{name}: crops of {loaded.crop} pixels do not fit in clips of {loaded.side}.",
            "Lower crop, or raise side.",
        )
    return loaded


def with_stage(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Recipes and checkpoints of version 0.1 say `quality = "best"` for the stage "refinement"."""
    rest = {name: value for name, value in settings.items() if name != "quality"}
    if settings.get("quality") not in (None, "standard", "best"):
        raise InputError("The recipe's quality must be standard or best.")
    if "quality" in settings:
        rest["stage"] = "refinement" if settings["quality"] == "best" else ""
    return rest


def validated(record: type[Record], settings: Mapping[str, Any], name: str) -> Record:
    """The dataclass with these settings, or an error that names the first wrong one."""
    known = [each.name for each in fields(record)]  # type: ignore[arg-type]
    if unknown := settings.keys() - known:
        raise InputError(f"{name} has no setting {min(unknown)!r}.", f"It has: {', '.join(known)}.")
    try:
        return TypeAdapter(record).validate_python(settings)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(
            f"{name}: {fault['loc'][0]} cannot be {fault['input']!r}.", f"{fault['msg']}."
        ) from error


def _read(recipe: str | Path) -> dict[str, Any]:
    packaged = packaged_recipes()
    path = packaged.get(str(recipe).lower(), Path(recipe))
    if not path.is_file():
        raise InputError(
            f"There is no recipe {recipe}.", f"Give a TOML file or one of {', '.join(packaged)}."
        )
    try:
        return tomllib.loads(path.read_text("utf-8-sig", "replace"))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error


def _apply(override: str, settings: dict[str, Any]) -> None:
    """`KEY=VALUE` replaces a setting, and `TABLE.KEY=VALUE` one entry of a table."""
    key, equals, text = (part.strip() for part in override.partition("="))
    table, _, name = key.rpartition(".")
    target = settings.get(table) if table else settings
    if not equals or not isinstance(target, dict):
        remedy = "Give KEY=VALUE, config.KEY=VALUE or mix.SOURCE=SHARE."
        raise InputError(f"{override!r} changes no setting.", remedy)
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text
    is_text = isinstance(target.get(name), str) and not isinstance(value, str)  # as in init=2024
    target[name] = text if is_text else value
