import json
from dataclasses import replace
from typing import Annotated

from typer import Option

from evslomo.api.track_options import TrackOptions
from evslomo.cli._options import Output, Source, with_records
from evslomo.cli._progress import with_progress
from evslomo.cli._startup import importing


@with_records
def track(
    source: Source,
    output: Output,
    as_json: Annotated[bool, Option("--json", help="Print the summary as JSON.")] = False,
    *,
    options: TrackOptions,
) -> None:
    """Follow points through the events, and write their positions and velocities to a CSV file."""
    with importing():
        from evslomo.api.track import track

    found = track(source, output, **vars(replace(options, progress=with_progress)))
    print(json.dumps(found.as_dict()) if as_json else f"{output}: {found}")
