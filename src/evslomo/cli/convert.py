from typing import Any

from evslomo.cli._options import Output, Overwrite, Rig, Source, source_options


@source_options
def convert(
    source: Source, output: Output, rig: Rig = "none", overwrite: Overwrite = False, **reading: Any
) -> None:
    """Rewrite a recording as a scene folder, or as HDF5 if OUT ends in .h5."""
    import evslomo

    # A separate file of events may be on another clock, where the frames' times mean nothing.
    one_clock = reading["events"] is None or rig != "none"
    trim = one_clock and (reading["start"], reading["end"]) != (None, None)
    recording = evslomo.open(source, **reading)
    evslomo.convert(recording, output, rig=rig, trim=trim, overwrite=overwrite)
    print(f"Wrote {output}")
