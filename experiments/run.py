"""The experiments. Each method of each leaves one result file."""

import subprocess
import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

from evslomo.api.train import gather
from evslomo.core import Recording
from evslomo.io.images import write_image
from evslomo.models import Model, load_model
from evslomo.models.catalogue import training_runs
from evslomo.models.papers.time_lens import STAGES
from evslomo.training import loop
from evslomo.training.recipe import load_recipe
from experiments import plan
from experiments.methods import Method, rebuilt, score
from experiments.scenes import dataset, fast_subjects, spinning_wheel
from experiments.store import Record, digest, keep, source_digest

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
        return {"frames": self.frames, "digest": digest(seen)}

    def shipped(self, name: str) -> None:
        """A shipped model or a baseline: at each skip, on thinned events, wheels and subjects."""
        method, identity = _shipped(name)

        def run(experiment: str, inputs: Record, rows: Callable[[], list[Record]]) -> None:
            path = self.output / experiment / f"{name}.json"
            keep(path, identity | inputs, lambda: {"rows": rows()})

        def skips() -> list[Record]:
            return [row for skip in plan.SKIPS for row in score(method, self.scenes, skip)]

        def thinned() -> list[Record]:
            parts = (score(method, self.scenes, plan.SKIP, share) for share in plan.EVENT_SHARES)
            return [row for part in parts for row in part]

        def wheel() -> list[Record]:
            self._picture(name, method)
            return score(method, list(map(spinning_wheel, plan.WHEELS)), plan.SKIP)

        history = _training(method.provenance) if method else []
        run("skips", {"data": self.data, "skips": plan.SKIPS, "training": history}, skips)
        if name in plan.USE_EVENTS:
            run("thinned", {"data": self.data, "shares": plan.EVENT_SHARES}, thinned)
        run("wheel", {"wheels": list(plan.WHEELS)}, wheel)
        if method is not None:  # ffmpeg makes frames only at even times.
            run("subjects", {"subjects": _subjects_digest()}, lambda: _on_subjects(method))
            if name == "efi-net":
                bare = _without_phase_3(method)
                run("no-phase-3", {"data": self.data}, lambda: score(bare, self.scenes, plan.SKIP))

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
        settings = [*plan.EQUAL_TERMS, f"minutes={self.minutes}", *variant.overrides]
        recipe, material = load_recipe(variant.recipe, settings), gather([self.photos])
        training = {"minutes": self.minutes, "photos": digest(material.names)}
        training["recipe"] = digest(asdict(recipe))

        def measure() -> Record:
            # A finished run returns at once. Processor time is fair on a busy machine too.
            run = self.runs / f"{name}-{digest(training)[:8]}"
            weights = loop.train(recipe, material, run, "cpu", clock=time.process_time)
            model = load_model(weights, "cpu")
            rows = score(model, self.scenes, plan.SKIP) + _on_subjects(model)
            for stage in STAGES[:-1] if recipe.model == "time-lens" else ():
                model.config = replace(model.config, stage=stage)
                rows += [row | {"stage": stage} for row in score(model, self.scenes, plan.SKIP)]
            about = model.provenance
            return {"steps": int(about["steps"]), "trained_on": about["data"], "rows": rows}

        inputs = training | {"data": self.data, "subjects": _subjects_digest()}
        inputs["source"] = source_digest()
        keep(self.output / f"trained/{name}.json", inputs, measure)


def _on_subjects(method: Method) -> list[Record]:
    return score(method, list(map(fast_subjects, range(plan.SUBJECT_SCENES))), plan.SKIP)


def _subjects_digest() -> str:
    """The scenes of fast subjects change when the simulator does."""
    scenes = map(fast_subjects, range(plan.SUBJECT_SCENES))
    return digest([next(iter(scene.key_frames)).image for scene in scenes])


def _without_phase_3(efi_net: Model) -> Model:
    """With its last layer at zero, Phase III passes the flow prior on."""
    bare = deepcopy(efi_net)
    for parameter in bare.get_submodule("phase_3.predict").parameters():
        parameter.zero_()
    return bare


def _training(provenance: Record) -> list[Record]:
    shown = "steps", "minutes", "hardware"
    return [{key: run.get(key, "") for key in shown} for run in training_runs(provenance)]


def _shipped(name: str) -> tuple[Method, Record]:
    """The method, and what tells it from its other versions."""
    if name == plan.FFMPEG:
        version = subprocess.check_output(["ffmpeg", "-version"], text=True).split()[2]
        return None, {"ffmpeg": version}
    model = load_model(name, "cpu")
    return model, {"source": source_digest(), "weights_sha256": model.digest}
