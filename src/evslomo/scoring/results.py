"""Scores per frame, per scene and overall."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from evslomo.pipeline.batch import trouble
from evslomo.scoring.protocols import Protocol
from evslomo.scoring.truth import Measures

FORMAT_VERSION = 1
PER_FRAME = np.dtype(
    [("frame", np.int64), ("time_us", np.int64), *((name, np.float64) for name in Measures._fields)]
)
"""A row for each withheld frame; `frame` is its index in the recording."""


@dataclass(frozen=True)
class Method:
    """What made the frames: a model, or another tool, of which only the name is known."""

    name: str
    parameters: int | None = None
    weights_sha256: str | None = None
    quality: str | None = None
    uses_events: bool = False


class Scores(NamedTuple):
    """Means of `Measures`. `pulse_db` is the largest swing of sharpness or noise away from the key
    frames', and `ms_per_frame` the time taken to interpolate. NaN marks what does not apply."""

    frames: int
    psnr: float
    ssim: float
    mse: float
    moving_psnr: float
    colour_error: float
    pulse_db: float
    ms_per_frame: float


@dataclass(frozen=True, eq=False)
class Result:
    """One method on one scene at one skip.

    `places` is each frame's place in its gap, from 1. `fallback_gaps` counts the gaps whose events
    were missing or unusable.
    """

    scene: str
    skip: int
    method: Method
    per_frame: np.ndarray
    places: np.ndarray
    seconds: float = math.nan
    fallback_gaps: int = 0

    def by_place(self, measure: str) -> list[float]:
        """The mean at each place between two key frames."""
        values = self.per_frame[measure]
        return [_mean(values[self.places == place]) for place in range(1, self.skip + 1)]

    @property
    def scores(self) -> Scores:
        rows = self.per_frame
        means = {name: _mean(rows[name]) for name in Scores._fields if name in Measures._fields}
        swings = np.abs([*self.by_place("sharpness_db"), *self.by_place("noise_db")])
        pulse_db, ms_per_frame = float(np.fmax.reduce(swings)), 1e3 * self.seconds / len(rows)
        return Scores(len(rows), **means, pulse_db=pulse_db, ms_per_frame=ms_per_frame)


class Row(NamedTuple):
    """A line of a table. `scene` is None for the mean over scenes."""

    scene: str | None
    skip: int
    method: Method
    scores: Scores


@dataclass
class Evaluation:
    """`failures` maps each scene that could not be scored to the reason."""

    protocol: Protocol
    results: list[Result] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)

    @property
    def scenes(self) -> list[str]:
        return list(dict.fromkeys(result.scene for result in self.results))

    def trouble(self) -> str:
        """The failures as one message, each with its scene's name; empty if there are none."""
        return trouble(self.failures, "score", bool(self.results))

    def overall(self) -> list[Row]:
        """The mean over scenes, for each skip and method."""
        groups: dict[tuple[int, Method], list[Scores]] = {}
        for result in sorted(self.results, key=lambda result: result.skip):
            groups.setdefault((result.skip, result.method), []).append(result.scores)
        return [Row(None, *key, self._pooled(group)) for key, group in groups.items()]

    def _pooled(self, group: Sequence[Scores]) -> Scores:
        frames, *columns = zip(*group, strict=True)
        weights = frames if self.protocol.overall == "frames" else 1
        return Scores(sum(frames), *(_mean(column, weights) for column in columns))

    def rows(self) -> list[Row]:
        """Each result, and the overall means if there are several scenes."""
        rows = [Row(r.scene, r.skip, r.method, r.scores) for r in self.results]
        return rows + self.overall() if len(self.scenes) > 1 else rows

    def records(self) -> list[dict[str, Any]]:
        """The results as plain data for JSON, each with all that is needed to repeat it."""
        overall = {(row.skip, row.method): row.scores for row in self.overall()}
        common = {
            "protocol": asdict(self.protocol),
            "evslomo": version("evslomo"),
            "format_version": FORMAT_VERSION,
        }
        return [
            {
                "scene": result.scene,
                "model": result.method.name,
                "skip": result.skip,
                **plain(Scores._fields, result.scores),
                "fallback_gaps": result.fallback_gaps,
                "parameters": result.method.parameters,
                "weights_sha256": result.method.weights_sha256,
                "quality": result.method.quality,
                **common,
                "overall": plain(Scores._fields, overall[result.skip, result.method]),
                "per_frame": frame_records(result),
            }
            for result in self.results
        ]


def plain(names: Iterable[str], values: Iterable[float]) -> dict[str, float | None]:
    """Named numbers, with None for NaN, which JSON lacks."""
    return {name: None if math.isnan(v) else v for name, v in zip(names, values, strict=True)}


def frame_records(result: Result) -> list[dict[str, float | None]]:
    return [plain(PER_FRAME.names or (), row) for row in result.per_frame.tolist()]


def _mean(values: ArrayLike, weights: ArrayLike = 1) -> float:
    """The mean of the values that are not NaN."""
    values, weights = np.broadcast_arrays(values, weights)
    known = ~np.isnan(values)
    return float(np.average(values[known], weights=weights[known])) if known.any() else math.nan
