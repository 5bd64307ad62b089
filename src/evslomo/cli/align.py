from typing import Any

from evslomo.cli._options import Output, Overwrite, Rig, Source, source_options


@source_options
def align(
    source: Source, output: Output, rig: Rig = "auto", overwrite: Overwrite = False, **reading: Any
) -> None:
    """Find how an event camera lines up with a frame camera, and write a rig file (.json)."""
    import evslomo
    from evslomo.api.align import overlay_path

    inputs = [source, reading["events"], reading["timestamps"]]
    recording = evslomo.open(source, **reading)
    found = evslomo.align(recording, output, rig=rig, overwrite=overwrite, inputs=inputs)
    print(recording.name)
    for label, value in [*found.rows(), ("rig", output), ("overlay", overlay_path(output))]:
        print(f"  {label:<12}{value}")
