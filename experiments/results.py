"""Reading the result files, and deciding which runs are worth a table."""

import json
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from statistics import fmean
from typing import Any

from evslomo.core import InputError
from experiments import plan

EXPECTED = {
    "skips": plan.SHIPPED,
    "thinned": plan.USE_EVENTS,
    "wheel": plan.SHIPPED,
    "subjects": tuple(name for name in plan.SHIPPED if name != plan.FFMPEG),
    "no-phase-3": ("efi-net",),
}


def group_of(scene: str) -> str:
    """Scenes are averaged by the folder that they lie in."""
    return "/".join(PurePosixPath(scene).parts[:-1]) or "all"


@dataclass(frozen=True)
class Results:
    """The content of each file, by experiment and method."""

    files: dict[str, dict[str, Any]]

    @classmethod
    def read(cls, folder: Path) -> "Results":
        paths = {
            experiment: {name: folder / experiment / f"{name}.json" for name in names}
            for experiment, names in EXPECTED.items()
        }
        remedy = "Run the experiments without --shipped and --trained."
        if missing := [p for part in paths.values() for p in part.values() if not p.exists()]:
            raise InputError(f"The page needs {missing[0]}, which is missing.", remedy)
        paths["trained"] = {path.stem: path for path in folder.glob("trained/*.json")}
        files = {
            experiment: {name: json.loads(path.read_text("utf-8")) for name, path in part.items()}
            for experiment, part in paths.items()
        }
        inputs = [file["inputs"] for part in files.values() for file in part.values()]
        for key in ("data", "photos", "minutes"):
            if len({json.dumps(each[key]) for each in inputs if key in each}) > 1:
                raise InputError(f"The results in {folder} differ in their {key}.", remedy)
        return cls(files)

    @property
    def scenes(self) -> list[str]:
        return [row["scene"] for row in self.rows("skips", "fade")]

    @property
    def groups(self) -> list[str]:
        return list(dict.fromkeys(map(group_of, self.scenes)))

    def rows(self, experiment: str, name: str, **wanted: Any) -> list[dict[str, Any]]:
        """Rows with these values; by default at `plan.SKIP`, and of a model's final stage."""
        wanted = {"skip": plan.SKIP, "stage": None} | wanted
        rows = (
            row | {"group": group_of(row["scene"])} for row in self.files[experiment][name]["rows"]
        )
        return [row for row in rows if all(row.get(key) == value for key, value in wanted.items())]

    def mean(self, experiment: str, name: str, measure: str = "psnr", **wanted: Any) -> float:
        """Over the scenes that have the measure; 0 if none has."""
        values = [row[measure] for row in self.rows(experiment, name, **wanted)]
        return fmean([value for value in values if value is not None] or [0])

    def on_subjects(self, experiment: str, name: str, measure: str) -> float | None:
        """None if it was scored on other scenes of fast subjects than the cross-fade was."""
        files = self.files[experiment][name], self.files["subjects"]["fade"]
        alike = len({file["inputs"]["subjects"] for file in files}) == 1
        return self.mean(experiment, name, measure, group=plan.SUBJECTS) if alike else None

    @property
    def architectures(self) -> list[str]:
        return [name for name in plan.ARCHITECTURES if name in self.files["trained"]]

    @property
    def ablations(self) -> list[str]:
        """Those that learned something, if the model that they are compared with did."""
        return [name for name in plan.ABLATIONS if self.learned(name) and self.learned("ea-vfi")]

    def learned(self, name: str) -> bool:
        """Whether this run exists, and beats a cross-fade clearly in every group of scenes."""
        return name in self.files["trained"] and all(
            self.mean("trained", name, group=group)
            >= self.mean("skips", "fade", group=group) + plan.LEARNED_DB
            for group in self.groups
        )
