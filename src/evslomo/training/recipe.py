"""Recipes: what to train, on what and for how long."""

import tomllib
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from evslomo.core import InputError

_PACKAGED = Path(__file__).with_name("recipes")
_CHOICES = {
    "quality": ("standard", "best"),
    "optimizer": ("muon", "adamw", "adamax"),
    "schedule": ("linear", "cosine", "halving"),
    "precision": ("auto", "bf16", "float32"),
}
_POSITIVE = ("steps", "batch", "crop", "learning_rate", "side", "truths", "pool", "reuse", "checks")


@dataclass(frozen=True)
class Recipe:
    """docs/training.md describes each setting."""

    model: str = "guided"
    config: dict[str, Any] = field(default_factory=dict)
    init: str = ""
    quality: str = "standard"
    seed: int = 0
    steps: int = 10_000
    minutes: float = 0.0
    batch: int = 8
    crop: int = 96
    optimizer: str = "muon"
    learning_rate: float = 2e-3
    weight_decay: float = 0.01
    schedule: str = "linear"
    halvings: float = 3.0
    average: float = 0.0
    precision: str = "auto"
    mix: dict[str, float] = field(
        default_factory=lambda: {"layers": 3, "footage": 1, "recordings": 2}
    )
    side: int = 128
    truths: int = 3
    colour: bool = True
    outer_events: bool = True
    max_skip: int = 7
    pool: int = 500
    reuse: int = 16
    workers: int = 0
    validation: int = 32
    checks: int = 10
    credits: str = ""
    licence: str = ""

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise InputError(f"The recipe's {name} must be one of {', '.join(choices)}.")
        for name, value in asdict(self).items():
            if isinstance(value, int | float) and (value < 0 or (not value and name in _POSITIVE)):
                raise InputError(
                    f"The recipe's {name} cannot be {value}.", "Give a positive number."
                )
        if self.average >= 1:
            raise InputError("The recipe's average must be below 1.", "Try 0.999.")
        if self.crop > self.side or self.crop % 8 or self.side % 8:
            raise InputError(
                "The recipe's crop and side must be multiples of 8, and crop at most side."
            )


def _parse(text: str, source: object) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{source} is not valid TOML: {error}.") from error


def load_recipe(recipe: str | Path, overrides: Iterable[str] = ()) -> Recipe:
    """A packaged recipe or a TOML file, changed by overrides such as `config.width=32`."""
    packaged = {path.stem: path for path in sorted(_PACKAGED.glob("*.toml"))}
    path = packaged.get(str(recipe), Path(recipe))
    if not path.is_file():
        raise InputError(
            f"There is no recipe {recipe}.", f"Give a TOML file or one of {', '.join(packaged)}."
        )
    settings = _parse(path.read_text("utf-8-sig", "replace"), path)
    for override in overrides:
        key, _, text = (part.strip() for part in override.partition("="))
        try:
            value = _parse(f"value = {text}", override)["value"]
        except InputError:
            value = text
        table, _, name = key.rpartition(".")
        (settings.setdefault(table, {}) if table else settings)[name] = value

    defaults = asdict(Recipe())
    for name, value in settings.items():
        if name not in defaults:
            raise InputError(
                f"{recipe} has no setting {name!r}.", f"Settings: {', '.join(defaults)}."
            )
        kind = type(defaults[name])
        if not isinstance(value, int | float if kind is float else kind):
            raise InputError(f"{recipe}: {name} must be of type {kind.__name__}, not {value!r}.")
    return Recipe(**settings)
