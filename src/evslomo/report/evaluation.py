"""The HTML report of an evaluation."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from evslomo.checks.facts import EventFacts
from evslomo.core import EventStream, Span
from evslomo.report.gallery import Gallery
from evslomo.report.html import SECONDS, View, rate_plot, write_page
from evslomo.report.pictures import FULL_ERROR
from evslomo.report.plots import Plot, plot
from evslomo.report.tables import HEADINGS, cells, provenance
from evslomo.report.verdict import verdict
from evslomo.scoring.results import Evaluation, Result
from evslomo.scoring.run import Moment, Run


def view_of(run: Run, moments: Iterable[Moment], budget_bytes: int) -> View:
    """The pictures and plots of a run, gathered while its moments are scored."""
    gallery, times_us = Gallery(budget_bytes), run.recording.key_frames.times_us
    span = Span(int(times_us[0]), int(times_us[-1]))
    for moment in moments:
        images = {
            method.name: (image, f"{moment.measures[method].psnr:.1f} dB")
            for method, image in moment.images.items()
        }
        time_s = int(times_us[moment.frame] - span.start_us) / 1e6
        score = next(iter(moment.measures.values())).psnr
        images["the real frame"] = (moment.truth, "")
        gallery.offer(moment.frame, time_s, score, images, moment.truth)

    results, events = run.results(), EventFacts.of(_during(run.aligned_events, span))
    seconds = (results[0].per_frame["time_us"] - span.start_us) / 1e6
    psnrs = {result.method.name: result.per_frame["psnr"] for result in results}
    scores = plot("PSNR (dB)", SECONDS, seconds, psnrs, (0, span.duration_us / 1e6))
    timelines = [scores, *rate_plot(events, span.start_us, scores)]
    title = f"{run.recording.name}, skip {run.skip}"
    return View(title, gallery.records(), timelines, _pulse_plots(results))


def write_report(views: list[View], evaluation: Evaluation, path: Path) -> None:
    scenes = evaluation.scenes
    write_page(
        "evaluation.html",
        path,
        title=f"Evaluation of {scenes[0] if len(scenes) == 1 else f'{len(scenes)} scenes'}",
        verdict=verdict(evaluation),
        failures=evaluation.failures,
        headings=HEADINGS,
        rows=map(cells, evaluation.rows()),
        views=views,
        full_error=FULL_ERROR,
        provenance=provenance(evaluation),
    )


def _during(stream: EventStream | None, span: Span) -> EventStream | None:
    return replace(stream, read=lambda _: stream.read(span)) if stream else None


def _pulse_plots(results: list[Result]) -> list[Plot]:
    """Key frames are returned as they are, so each line starts and ends at 0."""
    fractions = np.linspace(0, 1, results[0].skip + 2)
    return [
        plot(
            f"{title} pulse (dB)",
            "from one key frame to the next",
            fractions,
            {result.method.name: [0, *result.by_place(measure), 0] for result in results},
        )
        for title, measure in (("Sharpness", "sharpness_db"), ("Noise", "noise_db"))
    ]
