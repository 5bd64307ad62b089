"""The HTML report of an evaluation."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from evslomo.checks.facts import EventFacts
from evslomo.core import EventStream, Span
from evslomo.report.gallery import Gallery, Picture
from evslomo.report.html import SECONDS, View, rate_plot, write_page
from evslomo.report.pictures import FULL_ERROR
from evslomo.report.plots import Plot, plot
from evslomo.report.tables import cells, headings, provenance
from evslomo.report.verdict import Verdict, mean_verdicts, scene_verdicts
from evslomo.scoring.results import Evaluation, Method, Result
from evslomo.scoring.run import Moment, Run

_MODELS = {
    "guided": "Moves the key frames along the motion that the events show. The default model.",
    "efi-net": "The network of the EFI-Net paper, which draws frames from events and key frames.",
    "ea-vfi": "The network of the EA-VFI thesis, in which events steer how key frames are mixed.",
    "time-lens": "A network after the Time Lens paper, which warps and draws frames from events.",
    "vfit": "A network after the VFIT paper. It uses frames alone.",
    "edi": "A key frame, brightened and darkened by the events since. It has no network.",
    "flow": "Frames alone: the key frames moved along optical flow at constant speed.",
    "fade": "Frames alone: a cross-fade between the key frames.",
}


def view_of(run: Run, moments: Iterable[Moment], budget_bytes: int) -> View:
    """The pictures and plots of a run, gathered while its moments are scored."""
    gallery, times_us = Gallery(budget_bytes), run.recording.key_frames.times_us
    span = Span(int(times_us[0]), int(times_us[-1]))
    origin_us = int(run.recording.whole.key_frames.times_us[0])
    for moment in moments:
        pictures = {
            method.name: Picture(image, f"{moment.measures[method].psnr:.1f} dB")
            for method, image in moment.images.items()
        }
        time_s = int(times_us[moment.frame] - origin_us) / 1e6
        score = next(iter(moment.measures.values())).psnr
        pictures["the real frame"] = Picture(moment.truth)
        gallery.offer(moment.frame, time_s, score, pictures, moment.truth)

    results, events = run.results(), EventFacts.of(_during(run.aligned_events, span))
    seconds = (results[0].per_frame["time_us"] - origin_us) / 1e6
    psnrs = {result.method.name: result.per_frame["psnr"] for result in results}
    first_s, last_s = ((time_us - origin_us) / 1e6 for time_us in span)
    scores = plot("PSNR (dB)", SECONDS, seconds, psnrs, (first_s, last_s))
    timelines = [scores, *rate_plot(events, origin_us, scores)]
    title, size = _title(run.recording.name, run.skip), run.recording.key_frames.size
    return View(title, size, gallery.records(), timelines, _pulse_plots(results))


def write_report(views: list[View], evaluation: Evaluation, path: Path) -> None:
    scenes = evaluation.scenes
    write_page(
        "evaluation.html",
        path,
        title=f"Evaluation of {scenes[0] if len(scenes) == 1 else f'{len(scenes)} scenes'}",
        scenes=scenes,
        verdicts=[(each, _link(each, views)) for each in scene_verdicts(evaluation)],
        means=mean_verdicts(evaluation),
        models={result.method.name: _described(result.method) for result in evaluation.results},
        failures=evaluation.failures,
        headings=headings(evaluation),
        rows=map(cells, evaluation.rows()),
        views=views,
        full_error=FULL_ERROR,
        provenance=provenance(evaluation),
    )


def _title(scene: str | None, skip: int) -> str:
    return f"{scene}, skip {skip}"


def _link(verdict: Verdict, views: list[View]) -> str | None:
    """Where the viewer shows the verdict's worst frame, if there was room for its picture."""
    for number, view in enumerate(views):
        if view.title == _title(verdict.scene, verdict.skip) and view.shots:
            return f"#view={number}&frame={verdict.worst_frame}"
    return None


def _described(method: Method) -> str:
    if method.parameters is None:
        return "Frames that another tool made, read from a folder."
    own = f"Your own model, which uses {'events' if method.uses_events else 'frames alone'}."
    return _MODELS.get(method.name, method.description or own)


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
