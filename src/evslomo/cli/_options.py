"""Arguments and options that several verbs share."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Source = Annotated[
    Path,
    Argument(metavar="SOURCE", help="A camera file, dataset folder, folder of images or video."),
]
Output = Annotated[Path, Option("--output", "-o", metavar="OUT", help="Where to write.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace existing output.")]
Device = Annotated[
    str | None, Option(metavar="D", help="cpu, cuda, cuda:N or mps; by default the fastest.")
]
Rig = Annotated[
    str, Option(metavar="auto|none|FILE", help="How events map onto the frames in space and time.")
]
Workers = Annotated[
    int | None, Option(metavar="N", help="Share the work among N processes, with Ray.")
]
Cluster = Annotated[
    str | None, Option(metavar="HOST:PORT|auto", help="Run the workers on this Ray cluster.")
]

_UNITS = "s|ms|us|ns"
_SOURCE_OPTIONS = {
    "events": (Path, "FILE", "The events, where SOURCE has none."),
    "timestamps": (Path, "FILE", "The frames' times, one a line."),
    "start": (float, "S", "Begin this many seconds after the first frame."),
    "end": (float, "S", "Stop this many seconds after the first frame."),
    "time_unit": (str, _UNITS, "The unit of event times, where the file does not say."),
    "timestamps_unit": (str, _UNITS, "The unit of frame times, where the file does not say."),
    "columns": (str, "t,x,y,p", "The order of the columns in a table of events."),
    "event_size": (str, "WxH", "The event camera's size, where the file does not say."),
    "camera": (str, "NAME", "Part of the camera's name or topic, in a file with several."),
}


def source_options(verb: Callable[..., None]) -> Callable[..., None]:
    """Show a verb's `**reading` as the options of `evslomo.open`, which it passes them to:

    @source_options
    def verb(source: Source, **reading: Any) -> None:
        recording = evslomo.open(source, **reading)
    """
    signature = inspect.signature(verb)
    *own, _ = signature.parameters.values()
    for name, (kind, metavar, meaning) in _SOURCE_OPTIONS.items():
        annotation: Any = Annotated[kind | None, Option(metavar=metavar, help=meaning)]
        verb.__annotations__[name] = annotation
        keyword = inspect.Parameter.KEYWORD_ONLY
        own.append(inspect.Parameter(name, keyword, default=None, annotation=annotation))
    verb.__signature__ = signature.replace(parameters=own)  # type: ignore[attr-defined]
    return verb
