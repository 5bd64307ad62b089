"""Reading the result files, and deciding which differences count."""

import json
from collections.abc import Iterable, Sequence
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
    "trained": tuple(plan.VARIANTS),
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
        files: dict[str, dict[str, Any]] = {experiment: {} for experiment in EXPECTED}
        remedy = "Run the experiments without --shipped and --trained."
        for experiment, names in EXPECTED.items():
            for name in names:
                if not (path := folder / experiment / f"{name}.json").exists():
                    raise InputError(f"The page needs {path}, which is missing.", remedy)
                files[experiment][name] = json.loads(path.read_text("utf-8"))
        inputs = [file["inputs"] for part in files.values() for file in part.values()]
        for key in ("data", "photos", "minutes"):
            if len({json.dumps(each[key]) for each in inputs if key in each}) > 1:
                raise InputError(f"The results in {folder} differ in their {key}.", remedy)
        return cls(files)

    @property
    def scenes(self) -> list[str]:
        return [row["scene"] for row in self.rows("trained", "ea-vfi")]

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
        return fmean(row[measure] for row in self.rows(experiment, name, **wanted))

    def trained(self, names: Iterable[str], group: str, stage: str | None = None) -> float:
        """The mean PSNR of these training runs."""
        return fmean(self.mean("trained", name, group=group, stage=stage) for name in names)

    @property
    def spread(self) -> float:
        """The largest difference in a group's PSNR that a change of seed alone has made.

        One figure serves all groups, as two seeds can land close together in one by chance.
        """
        return max(
            abs(self.trained([first], group) - self.trained([second], group))
            for first, second in plan.SEED_PAIRS
            for group in self.groups
        )

    def verdict(self, difference_db: float, words: tuple[str, str] = ("better", "worse")) -> str:
        """The difference, with the word for its sign only if it exceeds the spread."""
        if abs(difference_db) <= self.spread:
            return f"{difference_db:+.2f}, no finding"
        return f"**{difference_db:+.2f}, {words[difference_db < 0]}**"

    def claims(self, group: str) -> dict[str, str]:
        """For each of the papers' claims, our verdict on the difference that should be positive."""
        shipped = {name: self.mean("skips", name, group=group) for name in plan.SHIPPED}
        thinned = self.mean("thinned", "efi-net", group=group, events=0.1)
        short = {name: self.trained([name], group) for name in plan.VARIANTS}
        full, plain = (self.trained(pair, group) for pair in plan.SEED_PAIRS)
        synthesis = self.trained(["time-lens"], group, "synthesis")
        differences = {
            "Shipped EFI-Net beats EDI": shipped["efi-net"] - shipped["edi"],
            "Shipped EFI-Net beats frames alone (`flow`)": shipped["efi-net"] - shipped["flow"],
            "It still does with 10 % of the events": thinned - shipped["flow"],
            "EA-VFI beats VFIT": full - short["vfit"],
            "EA-VFI beats Time Lens": full - short["time-lens"],
            "Attention helps EA-VFI": full - plain,
            "EA-VFI's encoder beats Sep-STS": full - short["sep-sts"],
            "More bins help (32 against 8)": short["bins-32"] - short["bins-8"],
            "Time Lens beats its synthesis module": short["time-lens"] - synthesis,
        }
        words = ("agrees", "disagrees")
        return {claim: self.verdict(db, words) for claim, db in differences.items()}

    def ranking(self, names: Sequence[str], group: str) -> str:
        """Best first, with > only where the step to the next exceeds the spread."""
        scores = {name: self.trained([name], group) for name in names}
        best, *rest = order = sorted(names, key=lambda name: -scores[name])
        words = [f"`{best}`"]
        for above, name in zip(order, rest, strict=False):
            words += [
                ">" if scores[above] - scores[name] > self.spread else "≈",
                f"`{name}`",
            ]
        return " ".join(words)
