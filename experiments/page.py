"""The results page and its plots, made from the result files alone."""

import math
from pathlib import Path
from statistics import fmean

import jinja2

from experiments import plan
from experiments.results import Results

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_PLOTS = {"parameters": "Parameters", "ms_per_frame": "Processor time a frame, ms"}
_LABEL_GAP = 0.048  # of the plot's height


def page_files(folder: Path) -> dict[Path, str]:
    """The text of the page, which lies beside the folder of results, and of each plot."""
    results = Results.read(folder)
    page = _TEMPLATES.get_template("page.md.jinja").render(r=results, plan=plan, folder=folder.name)
    plotted = _PLOTS if results.architectures else ()
    plots = {folder / f"{measure}.svg": _plot(results, measure) for measure in plotted}
    return {folder.with_name(f"{folder.name}.md"): page} | plots


def _plot(results: Results, measure: str) -> str:
    """PSNR over a logarithmic axis. Positions run from 0 to 1, rightwards and upwards."""
    methods = [("skips", name) for name in plan.SHIPPED if name != plan.FFMPEG]
    methods += [("trained", name) for name in results.architectures]
    values = sorted(
        (fmean(results.mean(*method, group=g) for g in results.groups), math.log10(cost), *method)
        for method in methods
        if (cost := fmean(results.mean(*method, measure, group=g) for g in results.groups))
    )
    scores, costs, *_ = zip(*values, strict=True)
    low, high = math.floor(min(scores) - 0.3), math.ceil(max(scores) + 0.3)
    left, right = min(costs) - 0.15, max(costs) + 0.15

    points, label_y = [], -1.0
    for psnr, cost, experiment, name in values:
        x, y = (cost - left) / (right - left), (psnr - low) / (high - low)
        label_y = max(y, label_y + _LABEL_GAP)
        points.append((name, experiment == "trained", x, y, label_y))
    steps = (1, 2, 5) if right - left < 2 else (1,)
    rounds = [step * 10.0**power for power in range(-2, 10) for step in steps]
    across = {f"{t:,.10g}": (math.log10(t) - left) / (right - left) for t in rounds}
    return _TEMPLATES.get_template("plot.svg.jinja").render(
        title=_PLOTS[measure],
        points=points,
        x_ticks={label: x for label, x in across.items() if 0 <= x <= 1},
        y_ticks={
            t: (t - low) / (high - low) for t in range(low, high + 1, math.ceil((high - low) / 8))
        },
    )
