"""Training data: clips from photographs, footage and recordings, and batches drawn from them."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, default_collate

from evslomo.checks.switches import ALL_CHECKS, Checks
from evslomo.core import Clip, FrameStream, InputError, Recording, Size, require
from evslomo.imaging.images import resized
from evslomo.models.base import Batch, Objective
from evslomo.rig import aligned
from evslomo.scoring.protocols import as_published
from evslomo.simulation.affine import affine_clip
from evslomo.simulation.clips import Shape, footage_clip, layered_clip
from evslomo.simulation.photos import Photos, shrunk
from evslomo.simulation.subjects import subject_clip
from evslomo.simulation.textures import pick, procedural
from evslomo.training.recipe import Recipe, Source
from evslomo.training.recorded import recorded_clip

_FOOTAGE_SIDE = 400  # pixels; shrinking to this hides a video's compression
_FOOTAGE_FRAMES = 60  # in a stretch: enough for the longest clip with its outer key frames
_FEWEST_FOOTAGE_FRAMES = 16
_CLIPS_PER_STRETCH = 64  # decoding is slow, so neighbouring clips share a stretch of footage
_HELD_OUT = 10  # every tenth photograph, and the last tenth of each video, is for validation


@lru_cache(maxsize=2)
def _stretch(video: FrameStream, indices: range) -> list[np.ndarray]:
    return [shrunk(image, _FOOTAGE_SIDE / min(video.size)) for image in video.read(indices)]


@dataclass(frozen=True)
class Material:
    """What the user gave to train on. `recordings` are aligned and have real events.

    `held_out` is a dataset's own validation split.
    """

    photos: Sequence[Path] = ()
    footage: Sequence[FrameStream] = ()
    recordings: Sequence[Recording] = ()
    names: Sequence[str] = ()
    held_out: "Material | None" = None

    @classmethod
    def of(cls, items: Sequence[Path | Recording], recipe: Recipe) -> "Material":
        """Sort photographs, footage, and recordings with events."""
        moving = [item for item in items if isinstance(item, Recording)]
        for recording in moving:
            if len(recording.key_frames) < 3:
                raise InputError(
                    f"{recording.name} has no frame to withhold.", "Training needs 3 frames."
                )
        return cls(
            [item for item in items if isinstance(item, Path)],
            [recording.key_frames for recording in moving if not recording.events],
            [_prepared(recording, recipe) for recording in moving if recording.events],
            [item.name for item in items],
        )

    def sources(self) -> set[Source]:
        """The sources of clips that it can supply. With no material, scenes are procedural."""
        stills = self.photos or not (self.footage or self.recordings)
        present: dict[Source, object] = {"layers": stills, "subjects": stills, "affine": stills}
        present |= {"footage": self.footage, "recordings": self.recordings}
        return {source for source, there in present.items() if there}

    def describe(self) -> str:
        counts = {"photographs": self.photos, "videos": self.footage, "recordings": self.recordings}
        parts = [f"{len(items)} {kind}" for kind, items in counts.items() if items]
        return ", ".join(parts) or "procedural textures"


def _prepared(recording: Recording, recipe: Recipe) -> Recording:
    recording = aligned(recording if recipe.repairs else as_published(recording))
    size = Size(*recipe.resize) if recipe.resize else None
    return replace(recording, frames=resized(recording.key_frames, size)) if size else recording


class Clips:
    """An endless supply in which each clip is a pure function of its number.

    Validation clips come from the material's own validation split, or else from a tenth of it.
    """

    def __init__(
        self, material: Material, recipe: Recipe, context: bool, validation: bool = False
    ) -> None:
        self.recipe, self.validation = recipe, validation
        self.shape = Shape(
            recipe.side, recipe.truths, context, recipe.colour, recipe.outer_events, recipe.faults
        )
        mixed = {source for source, share in recipe.mix.items() if share}
        held_out = material.held_out
        self.has_split = bool(held_out and held_out.sources() & mixed)
        self.material = held_out if held_out and self.has_split and validation else material
        self.sources = [
            source for source in recipe.mix if source in mixed & self.material.sources()
        ]
        if not self.sources:
            raise InputError(
                f"The recipe mixes {', '.join(recipe.mix)}, but the data is {material.describe()}.",
                "Give other --data, or change the mix with --set.",
            )
        shares = np.array([recipe.mix[source] for source in self.sources])
        self.shares = shares / shares.sum()
        self.photos = Photos(self._own_photos())

    def _own_photos(self) -> Sequence[Path]:
        paths = self.material.photos
        held = [] if self.has_split else paths[_HELD_OUT - 1 :: _HELD_OUT]
        return (held or paths) if self.validation else sorted(set(paths) - set(held))

    def _own_frames(self, count: int, least: int) -> range:
        """This split's share of `count` frames; all of them if a share would be under `least`."""
        held = max(count // _HELD_OUT, least)
        if self.has_split or count < held + least:
            return range(count)
        return range(count - held, count) if self.validation else range(count - held)

    def clip(self, number: int, lane: int = 0) -> Clip:
        recipe, material, shape = self.recipe, self.material, self.shape
        seed = [0 if self.validation else recipe.seed, self.validation, lane]
        rng = np.random.default_rng([*seed, 0, number])
        match rng.choice(self.sources, p=self.shares):
            case "layers":
                return layered_clip(self.photos, shape, rng)
            case "subjects":
                return subject_clip(self.photos, shape, rng)
            case "affine":
                photo = pick(self.photos, rng) if self.photos else procedural(rng)
                return affine_clip(photo, shape, rng)
            case "footage":
                shared = np.random.default_rng([*seed, 1, number // _CLIPS_PER_STRETCH])
                video = pick(material.footage, shared)
                part = self._own_frames(len(video), _FEWEST_FOOTAGE_FRAMES)
                start = shared.integers(max(1, len(part) - _FOOTAGE_FRAMES))
                return footage_clip(_stretch(video, part[start:][:_FOOTAGE_FRAMES]), shape, rng)
            case _:
                recording = pick(material.recordings, rng)
                part = self._own_frames(len(recording.key_frames), 3)
                checks = ALL_CHECKS if recipe.repairs else Checks.without("all")
                return recorded_clip(recording, part, recipe.max_skip, shape, rng, checks)


@dataclass
class Batches(Dataset[Batch]):
    """The batch of each step, as a pure function of the step, so that a run resumes exactly.

    Making a clip costs more than learning from it, so samples come from a pool of recent clips
    that moves on by one clip for every `reuse` samples. Each process and each of its loader
    workers is a lane with its own pool.
    """

    clips: Clips
    objective: Objective
    rank: int = 0
    pools: dict[int, dict[int, Any]] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        """For workers that are spawned: plain pickle cannot send a user's own class."""
        parts = require("cloudpickle", "Training with workers").dumps((self.clips, self.objective))
        return _unpacked, (parts, self.rank)

    def __getitem__(self, step: int) -> Batch:
        recipe = self.clips.recipe
        lanes = max(recipe.workers, 1)
        lane, turn = self.rank * lanes + step % lanes, step // lanes
        rng = np.random.default_rng([recipe.seed, lane, turn])
        newest = recipe.batch + turn * recipe.batch // recipe.reuse
        # While the run is young the pool is too, or its first clips would be drawn far too often.
        oldest = max(newest - recipe.pool, (newest - recipe.batch) // 2)
        kept = self.pools.get(lane, {}).items()
        pool = self.pools[lane] = {number: studied for number, studied in kept if number >= oldest}
        numbers = rng.choice(newest - oldest, recipe.batch, newest - oldest < recipe.batch) + oldest
        samples = []
        with torch.no_grad():
            for number in sorted(numbers.tolist()):
                if number not in pool:
                    pool[number] = self.objective.study(self.clips.clip(number, lane))
                samples.append(self.objective.sample(pool[number], recipe.crop, rng))
        return default_collate(samples)


def _unpacked(parts: bytes, rank: int) -> Batches:
    clips, objective = pickle.loads(parts)
    return Batches(clips, objective, rank)
