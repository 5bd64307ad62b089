"""Training a model."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from evslomo.api.open import open
from evslomo.core import InputError, Recording
from evslomo.io.images import IMAGE_SUFFIXES
from evslomo.io.search import CAMERA_SUFFIXES, VIDEO_SUFFIXES, search
from evslomo.rig import aligned
from evslomo.training import loop
from evslomo.training.data import Material
from evslomo.training.recipe import Recipe, load_recipe


def train(
    recipe: str | Path | Recipe,
    output: str | Path,
    data: str | Path | Iterable[str | Path | Recording] = (),
    *,
    minutes: float | None = None,
    overrides: Iterable[str] = (),
    device: str | None = None,
) -> Path:
    """Train a packaged recipe or a TOML file into the folder `output`; returns the weight file.

    `data` is photographs, videos and recordings, or folders that hold any of them. Without it,
    scenes have procedural textures. `overrides` are settings such as "config.width=32". The same
    call resumes a run that was stopped.
    """
    chosen = recipe if isinstance(recipe, Recipe) else load_recipe(recipe, overrides)
    chosen = chosen if minutes is None else replace(chosen, minutes=minutes)
    sources = [data] if isinstance(data, str | Path) else data
    return loop.train(chosen, gather(sources), Path(output), device)


def gather(sources: Iterable[str | Path | Recording]) -> Material:
    """Sort what the user gave into photographs, footage and recordings with events."""
    found = [item for source in sources for item in _found(source)]
    moving = [item for item in found if isinstance(item, Recording)]
    for recording in moving:
        if len(recording.key_frames) < 3:
            raise InputError(
                f"{recording.name} has no frame to withhold.", "Training needs 3 frames."
            )
    return Material(
        [item for item in found if isinstance(item, Path)],
        [recording.key_frames for recording in moving if not recording.events],
        [aligned(recording) for recording in moving if recording.events],
        [item.name for item in found],
    )


def _found(source: str | Path | Recording) -> list[Path | Recording]:
    if isinstance(source, Recording):
        return [source]
    path = Path(source)
    found: list[Path | Recording] = list(_below(path)) if path.is_dir() else [open(path)]
    if not found:
        raise InputError(
            f"{path} holds no photographs, videos or recordings.", "Give other --data."
        )
    return found


def _below(folder: Path) -> Iterator[Path | Recording]:
    for path in search(folder):
        if path.is_dir() or path.suffix.lower() in CAMERA_SUFFIXES | VIDEO_SUFFIXES:
            yield open(path)
        elif path.suffix.lower() in IMAGE_SUFFIXES:
            yield path
