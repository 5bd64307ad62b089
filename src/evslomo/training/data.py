"""Training data: clips from photographs, footage and recordings, and batches drawn from them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, default_collate

from evslomo.core import Clip, FrameStream, InputError, Recording, Size
from evslomo.models.base import Batch, Model
from evslomo.simulation.affine import affine_clip
from evslomo.simulation.clips import Shape, footage_clip, layered_clip
from evslomo.simulation.photos import Photos, shrunk
from evslomo.simulation.textures import pick, procedural
from evslomo.training.recipe import Recipe
from evslomo.training.recorded import recorded_clip

_FOOTAGE_SIDE = 400
_FOOTAGE_FRAMES = 60
_CLIPS_PER_STRETCH = 64  # decoding is slow, so neighbouring clips share a stretch of footage
_HELD_OUT = 10  # every tenth photograph, and the last tenth of each video, is for validation


@lru_cache(maxsize=2)
def _stretch(video: FrameStream, indices: range) -> list[np.ndarray]:
    return [shrunk(image, _FOOTAGE_SIDE / min(video.size)) for image in video.read(indices)]


@dataclass(frozen=True)
class Material:
    """What the user gave to train on. `recordings` are aligned and have real events."""

    photos: Sequence[Path] = ()
    footage: Sequence[FrameStream] = ()
    recordings: Sequence[Recording] = ()
    names: Sequence[str] = ()

    def describe(self) -> str:
        counts = {"photographs": self.photos, "videos": self.footage, "recordings": self.recordings}
        parts = [f"{len(items)} {kind}" for kind, items in counts.items() if items]
        return ", ".join(parts) or "procedural textures"


@dataclass(frozen=True)
class Clips:
    """An endless supply in which each clip is a pure function of its number."""

    material: Material
    recipe: Recipe
    context: bool
    validation: bool = False

    @cached_property
    def shares(self) -> dict[str, float]:
        """The recipe's mix, over the sources for which there is material."""
        stills = bool(self.material.photos) or not (
            self.material.footage or self.material.recordings
        )
        present = {
            "layers": stills,
            "subjects": stills,
            "affine": stills,
            "footage": self.material.footage,
            "recordings": self.material.recordings,
        }
        if unknown := self.recipe.mix.keys() - present.keys():
            raise InputError(
                f"There is no data source {min(unknown)!r}.", f"Mix {', '.join(present)}."
            )
        shares = {
            name: share for name, share in self.recipe.mix.items() if share > 0 and present[name]
        }
        if not shares:
            raise InputError(
                f"The recipe mixes {', '.join(self.recipe.mix)}, "
                f"but the data is {self.material.describe()}.",
                "Give other --data, or change the mix with --set.",
            )
        return {name: share / sum(shares.values()) for name, share in shares.items()}

    @cached_property
    def photos(self) -> Photos:
        paths = self.material.photos
        held = paths[_HELD_OUT - 1 :: _HELD_OUT]
        return Photos((held or paths) if self.validation else sorted(set(paths) - set(held)))

    def part(self, count: int, least: int) -> range:
        """This split's share of `count` frames; all of them if a share would be under `least`."""
        held = max(count // _HELD_OUT, least)
        if count < held + least:
            return range(count)
        return range(count - held, count) if self.validation else range(count - held)

    def clip(self, number: int, lane: int = 0) -> Clip:
        recipe, material = self.recipe, self.material
        seed = [0 if self.validation else recipe.seed, self.validation, lane]
        rng = np.random.default_rng([*seed, 0, number])
        shape = Shape(recipe.side, recipe.truths, self.context, recipe.colour, recipe.outer_events)
        match rng.choice(list(self.shares), p=list(self.shares.values())):
            case "layers":
                return layered_clip(self.photos, shape, rng)
            case "subjects":
                from evslomo.simulation.subjects import subject_clip

                return subject_clip(self.photos, shape, rng)
            case "affine":
                photo = pick(self.photos, rng) if self.photos else procedural(rng)
                return affine_clip(photo, Size(shape.side, shape.side), rng)
            case "footage":
                shared = np.random.default_rng([*seed, 1, number // _CLIPS_PER_STRETCH])
                video = pick(material.footage, shared)
                part = self.part(len(video), 16)
                start = shared.integers(max(1, len(part) - _FOOTAGE_FRAMES))
                return footage_clip(_stretch(video, part[start:][:_FOOTAGE_FRAMES]), shape, rng)
            case _:
                recording = pick(material.recordings, rng)
                part = self.part(len(recording.key_frames), 3)
                return recorded_clip(recording, part, recipe.max_skip, shape, rng)


@dataclass
class Batches(Dataset[Batch]):
    """The batch of each step, as a pure function of the step, so that a run resumes exactly.

    Making a clip costs more than learning from it, so samples come from a pool of recent clips
    that moves on by one clip for every `reuse` samples. Each process and each of its loader
    workers is a lane with its own pool.
    """

    clips: Clips
    model: Model
    rank: int = 0
    pool: dict[int, Any] = field(default_factory=dict)

    def __getitem__(self, step: int) -> Batch:
        recipe = self.clips.recipe
        lanes = max(recipe.workers, 1)
        lane, turn = self.rank * lanes + step % lanes, step // lanes
        rng = np.random.default_rng([recipe.seed, lane, turn])
        newest = recipe.batch + turn * recipe.batch // recipe.reuse
        # While the run is young the pool is too, or its first clips would be drawn far too often.
        oldest = max(newest - recipe.pool, (newest - recipe.batch) // 2)
        self.pool = {number: kept for number, kept in self.pool.items() if number >= oldest}
        samples = []
        with torch.no_grad():
            for number in np.sort(rng.integers(oldest, newest, recipe.batch)).tolist():
                if number not in self.pool:
                    self.pool[number] = self.model.study(self.clips.clip(number, lane))
                samples.append(self.model.sample(self.pool[number], recipe.crop, rng))
        return default_collate(samples)
