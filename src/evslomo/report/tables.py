"""An evaluation as a table: for the terminal, for spreadsheets and for papers."""

import csv
import math
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from evslomo.report.verdict import verdict
from evslomo.scoring.results import (
    FORMAT_VERSION,
    Evaluation,
    Method,
    Row,
    frame_records,
)

_NUMBERS = {
    "Frames": "d",
    "PSNR": ".2f",
    "SSIM": ".4f",
    "MSE": ".6f",
    "Moving PSNR": ".2f",
    "Colour": ".2f",
    "Pulse": ".2f",
    "ms/frame": ".1f",
    "Parameters": ",d",
}
_NAMES = 2
_LATEX = str.maketrans(
    {
        **{sign: rf"\{sign}" for sign in "&%$#_{}"},
        **{sign: f"{{{sign}}}" for sign in "[*-"},  # Options of the \\ before them, and dashes.
        **dict.fromkeys("\r\n", " "),
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def headings(evaluation: Evaluation) -> list[str]:
    extras = ("LPIPS" if name == "lpips" else name for name in evaluation.extra_measures)
    return ["Scene", "Model", "Skip", *_NUMBERS, *extras]


def cells(row: Row) -> list[str]:
    """The text under `headings`."""
    values = (*row.scores, row.method.parameters, *row.extras.values())
    styles = (*_NUMBERS.values(), *[".4g"] * len(row.extras))
    numbers = [
        "-" if value is None or math.isnan(value) else format(value, style)
        for value, style in zip(values, styles, strict=True)
    ]
    return [row.scene or "(overall)", row.method.name, str(row.skip), *numbers]


def provenance(evaluation: Evaluation) -> list[str]:
    """Lines that name the protocol and each model's weights."""
    methods = dict.fromkeys(result.method for result in evaluation.results)
    weights = [
        f"{m.name}: {m.quality} quality, weights {m.weights_sha256}"
        for m in methods
        if m.weights_sha256
    ]
    variants = [f"{name}: {variant}" for name, variant in evaluation.variants.items()]
    return [f"Protocol {evaluation.protocol}", *variants, *weights]


def as_text(evaluation: Evaluation) -> str:
    """The table, how it was made, and what it says."""
    lines = [headings(evaluation), *map(cells, evaluation.rows())]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    styles = [f"{'<' if n < _NAMES else '>'}{width}" for n, width in enumerate(widths)]
    table = "\n".join("  ".join(map(format, line, styles)) for line in lines)
    words = (textwrap.fill(line, 100) for line in verdict(evaluation))
    return "\n\n".join([table, "\n".join(provenance(evaluation)), *words])


def write_latex(evaluation: Evaluation, path: Path) -> None:
    """A `tabular` that needs no package, under comments that say how it was made."""
    notes = [*provenance(evaluation), *(f"Not scored: {scene}" for scene in evaluation.failures)]
    heading, *body = (
        " & ".join(cell.translate(_LATEX) for cell in line) + r" \\"
        for line in (headings(evaluation), *map(cells, evaluation.rows()))
    )
    lines = [
        *(f"% {' '.join(note.split())}" for note in notes),
        rf"\begin{{tabular}}{{{('l' * _NAMES).ljust(len(headings(evaluation)), 'r')}}}",
        *(r"\hline", heading, r"\hline", *body, r"\hline"),
        r"\end{tabular}",
    ]
    path.write_text("\n".join(lines) + "\n", "utf-8", "replace")


def write_csv(evaluation: Evaluation, path: Path) -> None:
    """A line for each of `evaluation.rows()`; the scene is empty in the overall ones."""
    lines = ((*row[:3], row.numbers()) for row in evaluation.rows())
    _write_records(_labelled(evaluation, lines), path)


def write_frame_csv(evaluation: Evaluation, path: Path) -> None:
    lines = (
        (result.scene, result.skip, result.method, frame)
        for result in evaluation.results
        for frame in frame_records(result)
    )
    _write_records(_labelled(evaluation, lines), path)


def _labelled(
    evaluation: Evaluation, lines: Iterable[tuple[str | None, int, Method, dict[str, Any]]]
) -> Iterator[dict[str, Any]]:
    for scene, skip, method, numbers in lines:
        yield {
            "scene": _inert(scene or ""),
            "model": _inert(method.name),
            "skip": skip,
            **numbers,
            "parameters": method.parameters,
            "weights_sha256": method.weights_sha256,
            "quality": method.quality,
            "protocol": evaluation.protocol.name,
            "format_version": FORMAT_VERSION,
        }


def _inert(text: str) -> str:
    """Spreadsheets run a cell that starts like a formula, unless an apostrophe leads it."""
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@")) else text


def _write_records(records: Iterable[dict[str, Any]], path: Path) -> None:
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file)
        for n, record in enumerate(records):
            writer.writerows([record.keys(), record.values()] if n == 0 else [record.values()])
