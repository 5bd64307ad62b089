import json
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import evslomo
from evslomo.cli._options import Cluster, Device, Overwrite, Rig, Workers, source_options
from evslomo.cli._progress import with_progress


@source_options
def evaluate(
    sources: Annotated[
        list[Path], Argument(metavar="SOURCE...", help="Recordings, or the roots of datasets.")
    ],
    skip: Annotated[
        list[int] | None,
        Option(
            metavar="N", help="Frames withheld in each gap; may be repeated. By default 1, 3 and 7."
        ),
    ] = None,
    model: Annotated[
        list[str] | None,
        Option(metavar="NAME|FILE", help="May be repeated. By default guided, flow and fade."),
    ] = None,
    folder: Annotated[
        list[Path] | None, Option(metavar="DIR", help="Another tool's frames, to score as well.")
    ] = None,
    protocol: Annotated[
        str,
        Option(
            metavar="NAME",
            help="default, full-size, ea-vfi-256, ea-vfi-full, efi-net or efi-net-subsampled.",
        ),
    ] = "default",
    as_json: Annotated[bool, Option("--json", help="Print the results as JSON.")] = False,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write a page with plots and pictures.")
    ] = None,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Also write the table as CSV.")] = None,
    frame_csv: Annotated[
        Path | None, Option(metavar="FILE", help="Also write each frame's scores as CSV.")
    ] = None,
    latex: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the table as LaTeX.")
    ] = None,
    quality: Annotated[Literal["standard", "best"], Option(help="Of the models.")] = "standard",
    workers: Workers = None,
    cluster: Cluster = None,
    rig: Rig = "auto",
    device: Device = None,
    overwrite: Overwrite = False,
    **reading: Any,
) -> None:
    """Withhold frames, rebuild them, and say how close the result is."""
    from evslomo.report.tables import as_text

    evaluation = evslomo.evaluate(
        *sources,
        skips=skip or (),
        models=model or (),
        folders=folder or (),
        protocol=protocol,
        quality=quality,
        device=device,
        rig=rig,
        report=report,
        csv=csv,
        frame_csv=frame_csv,
        latex=latex,
        overwrite=overwrite,
        workers=workers,
        cluster=cluster,
        progress=with_progress,
        **reading,
    )
    print(json.dumps(evaluation.records()) if as_json else as_text(evaluation))
    if evaluation.failures:
        raise evslomo.InputError(evaluation.trouble())
