import json
import textwrap
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from evslomo.cli._options import Overwrite, Rig, Source, source_options


@source_options
def inspect(
    source: Source,
    as_json: Annotated[bool, Option("--json", help="Print the facts as JSON.")] = False,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write a page with pictures.")
    ] = None,
    overwrite: Overwrite = False,
    rig: Rig = "auto",
    **reading: Any,
) -> None:
    """Show what a recording holds and what is wrong with it."""
    import evslomo
    from evslomo.io.staging import check_output

    if report:
        check_output(
            report, overwrite, inputs=[source, reading["events"], reading["timestamps"], rig]
        )
    recording = evslomo.open(source, **reading)
    found = evslomo.inspect(recording, rig=rig)
    if report:
        from evslomo.report.html import inspection_report

        inspection_report(found, recording, report, overwrite)
    if as_json:
        print(json.dumps(found.as_dict()))
        return
    print(found.name)
    for label, value in found.rows():
        print(f"  {label:<13}{value}")
    for advice in found.advice:
        print(textwrap.fill(advice, 90, initial_indent="- ", subsequent_indent="  "))
