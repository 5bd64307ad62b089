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
RESERVED_NAMES = {
    *Measures._fields,
    *("scene", "model", "skip", "frame", "frames", "time_us", "pulse_db", "ms_per_frame"),
    *("fallback_gaps", "parameters", "weights_sha256", "quality", "protocol", "evslomo"),
    *("format_version", "overall", "per_frame", "variants"),
}
"""The keys of `Evaluation.records`, which no further measure may take."""


def per_frame_type(extras: Iterable[str]) -> np.dtype:
    """A row for each withheld frame; `frame` is its index in the recording."""
    measures = [(name, np.float64) for name in (*Measures._fields, *extras)]
    return np.dtype([("frame", np.int64), ("time_us", np.int64), *measures])


@dataclass(frozen=True)
class Method:
    """What made the frames: a model, or another tool, of which only the name is known."""

    name: str
    parameters: int | None = None
    weights_sha256: str | None = None
    quality: str | None = None
    uses_events: bool = False
    description: str = ""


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

    @property
    def extras(self) -> dict[str, float]:
        """The means of the measures that were asked for beyond the standard ones."""
        names = [name for name in self.per_frame.dtype.names or () if name not in RESERVED_NAMES]
        return {name: _mean(self.per_frame[name]) for name in names}


class Row(NamedTuple):
    """A line of a table. `scene` is None for the mean over scenes."""

    scene: str | None
    skip: int
    method: Method
    scores: Scores
    extras: dict[str, float]

    def numbers(self) -> dict[str, float | None]:
        return plain([*Scores._fields, *self.extras], [*self.scores, *self.extras.values()])


@dataclass
class Evaluation:
    """`failures` maps each scene that could not be scored to the reason. `variants` says which
    of its kinds an extra measure is."""

    protocol: Protocol
    results: list[Result] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    variants: dict[str, str] = field(default_factory=dict)

    @property
    def scenes(self) -> list[str]:
        return list(dict.fromkeys(result.scene for result in self.results))

    @property
    def extra_measures(self) -> list[str]:
        return list(self.results[0].extras) if self.results else []

    def trouble(self) -> str:
        """The failures as one message, each with its scene's name; empty if there are none."""
        return trouble(self.failures, "score", bool(self.results))

    def overall(self) -> list[Row]:
        """The mean over scenes, for each skip and method."""
        groups: dict[tuple[int, Method], list[Row]] = {}
        for result in sorted(self.results, key=lambda result: result.skip):
            groups.setdefault((result.skip, result.method), []).append(_row(result))
        return [self._pooled(group) for group in groups.values()]

    def _pooled(self, rows: Sequence[Row]) -> Row:
        frames, *columns = zip(*(row.scores for row in rows), strict=True)
        weights = frames if self.protocol.overall == "frames" else 1
        scores = Scores(sum(frames), *(_mean(column, weights) for column in columns))
        extras = {name: _mean([r.extras[name] for r in rows], weights) for name in rows[0].extras}
        return rows[0]._replace(scene=None, scores=scores, extras=extras)

    def rows(self) -> list[Row]:
        """Each result, and the overall means if there are several scenes."""
        rows = [_row(result) for result in self.results]
        return rows + self.overall() if len(self.scenes) > 1 else rows

    def records(self) -> list[dict[str, Any]]:
        """The results as plain data for JSON, each with all that is needed to repeat it."""
        overall = {(row.skip, row.method): row for row in self.overall()}
        common = {
            "protocol": asdict(self.protocol),
            "variants": self.variants,
            "evslomo": version("evslomo"),
            "format_version": FORMAT_VERSION,
        }
        return [
            {
                "scene": result.scene,
                "model": result.method.name,
                "skip": result.skip,
                **_row(result).numbers(),
                "fallback_gaps": result.fallback_gaps,
                "parameters": result.method.parameters,
                "weights_sha256": result.method.weights_sha256,
                "quality": result.method.quality,
                **common,
                "overall": overall[result.skip, result.method].numbers(),
                "per_frame": frame_records(result),
            }
            for result in self.results
        ]


def _row(result: Result) -> Row:
    return Row(result.scene, result.skip, result.method, result.scores, result.extras)


def plain(names: Iterable[str], values: Iterable[float]) -> dict[str, float | None]:
    """Named numbers, with None for NaN and infinity, which JSON lacks."""
    return {name: v if math.isfinite(v) else None for name, v in zip(names, values, strict=True)}


def frame_records(result: Result) -> list[dict[str, float | None]]:
    return [plain(result.per_frame.dtype.names or (), row) for row in result.per_frame.tolist()]


def _mean(values: ArrayLike, weights: ArrayLike = 1) -> float:
    """The mean of the values that are not NaN."""
    values, weights = np.broadcast_arrays(values, weights)
    known = ~np.isnan(values)
    return float(np.average(values[known], weights=weights[known])) if known.any() else math.nan
