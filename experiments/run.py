"""The experiments. Each method of each leaves one result file."""

import subprocess
import time
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import evslomo
from evslomo.api.train import gather
from evslomo.core import Recording
from evslomo.io.images import write_image
from evslomo.models import load_model
from evslomo.models.papers.time_lens import STAGES
from evslomo.pipeline.fingerprint import fingerprint
from evslomo.training import loop
from evslomo.training.recipe import Recipe, load_recipe
from experiments import plan
from experiments.methods import Method, rebuilt, score
from experiments.scenes import dataset, spinning_wheel
from experiments.store import Record, commit, keep, source_digest, sources

_PICTURED_FRAME = 6  # the middle of the second gap


@dataclass(frozen=True)
class Experiments:
    """`minutes` is each training run's processor time; `runs` gets the weights."""

    root: Path
    frames: int
    photos: Path
    minutes: float
    output: Path
    runs: Path

    @cached_property
    def scenes(self) -> list[Recording]:
        return dataset(self.root, self.frames)

    @cached_property
    def data(self) -> Record:
        """What is scored. Scenes count by their names, their frames' times and first frame."""
        streams = {scene.name: scene.key_frames for scene in self.scenes}
        seen = {name: (s.times_us, next(iter(s)).image) for name, s in streams.items()}
        return {"frames": self.frames, "digest": fingerprint(seen)}

    def shipped(self, name: str) -> None:
        """A shipped model or a baseline: at each skip, on thinned events, and on the wheel."""
        method, identity = _shipped(name)

        def measured(rows: list[list[Record]]) -> Record:
            made_at = {} if method is None else {"commit": commit(sources(name))}
            return made_at | {"rows": [row for part in rows for row in part]}

        def wheel() -> Record:
            self._picture(name, method)
            return measured([score(method, list(map(spinning_wheel, plan.WHEELS)), plan.SKIP)])

        keep(
            self.output / f"skips/{name}.json",
            identity | {"data": self.data, "skips": plan.SKIPS},
            lambda: measured([score(method, self.scenes, skip) for skip in plan.SKIPS]),
        )
        if name in plan.USE_EVENTS:
            shares = plan.EVENT_SHARES
            keep(
                self.output / f"thinned/{name}.json",
                identity | {"data": self.data, "skip": plan.SKIP, "shares": shares},
                lambda: measured([score(method, self.scenes, plan.SKIP, s) for s in shares]),
            )
        wheels = {"skip": plan.SKIP, "wheels": list(plan.WHEELS)}
        keep(self.output / f"wheel/{name}.json", identity | wheels, wheel)

    def _picture(self, name: str, method: Method) -> None:
        scene, folder = spinning_wheel(plan.PICTURED_WHEEL), self.output / "wheel"
        [truth] = scene.key_frames.select([_PICTURED_FRAME])
        folder.mkdir(parents=True, exist_ok=True)
        made = rebuilt(method, scene, plan.SKIP, _PICTURED_FRAME)
        for label, image in (("truth", truth.image), (name, made)):
            write_image(image[:104, 56:].copy(), folder / f"{label}.png")

    def trained(self, name: str) -> None:
        """Train a variant from scratch and score it; Time Lens also after each of its modules."""
        variant = plan.VARIANTS[name]
        budget = (f"minutes={self.minutes}", "steps=1000000000", "validation=0", "checks=1")
        recipe = load_recipe(variant.recipe, [*plan.EQUAL_TERMS, *budget, *variant.overrides])
        training = {
            "source": source_digest(recipe.model),
            "recipe": fingerprint(asdict(recipe)),
            "minutes": self.minutes,
            "photos": fingerprint(gather([self.photos]).names),
        }

        def measure() -> Record:
            run = self.runs / f"{name}-{fingerprint(training)[:8]}"
            spent = keep(run / "spent.json", training, lambda: self._train(recipe, run))
            model = load_model(run / "weights.safetensors", "cpu")
            rows = score(model, self.scenes, plan.SKIP)
            for stage in STAGES[:-1] if recipe.model == "time-lens" else ():
                model.config = replace(model.config, stage=stage)
                rows += [row | {"stage": stage} for row in score(model, self.scenes, plan.SKIP)]
            return {
                "commit": spent["commit"],
                "training_cpu_s": spent["cpu_s"],
                "steps": int(model.provenance["steps"]),
                "trained_on": model.provenance["data"],
                "rows": rows,
            }

        inputs = training | {"data": self.data, "skip": plan.SKIP}
        keep(self.output / f"trained/{name}.json", inputs, measure)

    def _train(self, recipe: Recipe, run: Path) -> Record:
        made_at = commit([*sources(recipe.model), Path("training"), Path("simulation")])
        # The loop's budget and schedule follow the clock, which a busy machine shares unequally.
        with patch.object(loop, "time", SimpleNamespace(monotonic=time.process_time)):
            evslomo.train(recipe, run, self.photos, device="cpu")
        return {"commit": made_at}


def _shipped(name: str) -> tuple[Method, Record]:
    """The method, and what tells it from its other versions."""
    if name == plan.FFMPEG:
        return None, {
            "ffmpeg": subprocess.check_output(["ffmpeg", "-version"], text=True).split()[2]
        }
    model = load_model(name, "cpu")
    return model, {"source": source_digest(name), "weights_sha256": model.digest}
