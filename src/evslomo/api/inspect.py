"""What a recording holds, and whether it will make good slow motion."""

from dataclasses import replace
from pathlib import Path

from evslomo.api.inspect_options import InspectOptions
from evslomo.api.open import as_recording
from evslomo.checks.advice import advise
from evslomo.checks.inspection import Inspection
from evslomo.core import InputError, Recording
from evslomo.io.staging import check_output, staged
from evslomo.options import keywords
from evslomo.rig import aligned


@keywords(InspectOptions)
def inspect(source: Recording | str | Path, options: InspectOptions) -> Inspection:
    """Count every event, and look for defects in a sample."""
    recording = as_recording(source, options)
    if options.report:
        check_output(options.report, options.overwrite, recording, options.rig)
    found = Inspection.of(recording)
    if found.events.count and found.frames.count > 1:
        try:
            found = found.compared(aligned(recording, options.rig))
        except InputError as error:
            if options.rig != "auto":
                raise
            found = replace(found.compared(recording), advice=[" ".join(str(error).splitlines())])
    found = replace(found, advice=[*found.advice, *advise(found)])
    if options.report:
        from evslomo.report.inspection import write_report

        with staged(options.report, options.overwrite, recording, options.rig) as draft:
            write_report(found, recording, draft)
    return found
