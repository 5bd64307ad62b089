"""The options of `inspect`."""

from dataclasses import dataclass
from pathlib import Path

from evslomo.api.read_options import ReadOptions
from evslomo.api.shared_options import OverwriteOptions, RigOptions
from evslomo.options import option


@dataclass(frozen=True, kw_only=True)
class InspectOptions(ReadOptions, RigOptions, OverwriteOptions):
    report: str | Path | None = option(None, Path, "FILE.html", "Also write a page with pictures.")
