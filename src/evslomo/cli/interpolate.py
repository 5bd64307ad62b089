from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument

import evslomo
from evslomo.api.interpolate_options import FilesOptions
from evslomo.cli._options import Output, with_records
from evslomo.cli._progress import with_progress
from evslomo.cli._startup import importing


@with_records
def interpolate(
    sources: Annotated[
        list[Path],
        Argument(
            metavar="SOURCE...", help="Camera files, dataset folders, folders of images or videos."
        ),
    ],
    output: Output,
    options: FilesOptions,
) -> None:
    """Make slow motion: a video or a .tif stack if OUT ends like one, else a folder of images.

    With several sources, {name} in OUT stands for each one's name. After an interruption, the
    same command carries on where it stopped.
    """
    with importing():
        from evslomo.api.interpolate_files import write_all

    batch = write_all(
        sources,
        output,
        replace(options, progress=with_progress),
        on_written=lambda path, summary: print(f"{path}: {summary}.", flush=True),
    )
    if batch.failures:
        raise evslomo.InputError(batch.trouble())
