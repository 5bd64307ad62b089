"""Reports as single HTML files that need no network.

A report is a template that extends `page.html`. `parts.html` gives it `figure`, which draws a
`Plot`, and `viewer`, which shows a list of `View`.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np

from evslomo.checks.facts import EventFacts
from evslomo.core import Size
from evslomo.report.plots import Plot, plot

SECONDS = "seconds from the start"


class Mark(NamedTuple):
    """A box drawn over the pictures, in shares of their size. `kind` is its CSS class."""

    kind: str
    x: float
    y: float
    width: float
    height: float


@dataclass
class View:
    """What the viewer shows at once.

    `size` is that of the frames, in whose pixels the pointer's place is given. `shots` are the
    records of a `Gallery`, and `timelines` are the plots over their time. With `has_frames`, the
    viewer spells out the `--point` and `--crop` of what it shows.
    """

    title: str
    size: Size
    shots: list[dict[str, Any]]
    timelines: list[Plot]
    plots: list[Plot] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    has_frames: bool = True


def write_page(template: str, path: Path, **values: Any) -> None:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("evslomo.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    path.write_text(templates.get_template(template).render(values), "utf-8", "replace")


def rate_plot(facts: EventFacts, start_us: int, over: Plot | None = None) -> list[Plot]:
    """Nothing without events. With `over`, the time axis is that plot's."""
    if facts.first_us is None:
        return []
    times_us = facts.first_us + facts.rate_step_us * (np.arange(len(facts.rates_hz)) + 0.5)
    scale, unit = (1e6, "millions") if max(facts.rates_hz) >= 1e6 else (1e3, "thousands")
    rates = {f"{unit} a second": np.divide(facts.rates_hz, scale)}
    seconds = (times_us - start_us) / 1e6
    return [plot("Event rate", SECONDS, seconds, rates, over.x_range if over else None)]
