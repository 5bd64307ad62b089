"""Following points through a recording."""

from contextlib import ExitStack
from pathlib import Path

from evslomo.api.open import as_recording
from evslomo.api.track_options import TrackOptions
from evslomo.checks.switches import Checks
from evslomo.core import InputError, Recording
from evslomo.io.scene_time import positive
from evslomo.io.staging import check_output, staged
from evslomo.options import keywords
from evslomo.pipeline.batch import no_progress
from evslomo.pipeline.timeline import output_times
from evslomo.tracking.marks import marks_of
from evslomo.tracking.measure import measure
from evslomo.tracking.results import Tracking, write_table


@keywords(TrackOptions)
def track(
    source: Recording | str | Path,
    output: str | Path | None = None,
    options: TrackOptions = TrackOptions(),  # noqa: B008
) -> Tracking:
    """Follow points through the events, both ways from the key frame in which each is named.

    `points` are (x, y) in the first frame, or (x, y, seconds); by default the things that move.
    The times are chosen as for `interpolate`. `output` names a CSV file to write.
    """
    recording = as_recording(source, options).with_files(options.times, options.rig)
    paths = _checked_paths(output, options, recording)
    times_us = output_times(recording, options.factor, options.fps, options.times)
    named = options.points is not None
    scale = options.units_per_pixel
    found = measure(
        recording.whole,
        times_us,
        marks_of(options.points, recording.whole.key_frames) if named else [],
        None if scale is None else positive(scale, "--units-per-pixel"),
        options.rig,
        Checks.without(options.no_check or ()),
        options.progress or no_progress,
    )
    with ExitStack() as stack:
        table, page = (p and stack.enter_context(staged(p, options.overwrite)) for p in paths)
        if table:
            write_table(found, table)
        if page:
            from evslomo.report.tracks import write_report

            write_report(found, recording.whole.key_frames, page)
    return found


def _checked_paths(
    output: str | Path | None, options: TrackOptions, recording: Recording
) -> list[Path | None]:
    table, page = paths = [None if p is None else Path(p) for p in (output, options.report)]
    for path in filter(None, paths):
        check_output(path, options.overwrite, recording)
    if table and table.suffix.lower() not in (".csv", ".txt"):
        raise InputError(f"{table} does not end in .csv.", "Name it like tracks.csv.")
    if table and page and table.resolve() == page.resolve():
        raise InputError(f"{table} is both the output and the report.", "Name it like tracks.html.")
    return paths
