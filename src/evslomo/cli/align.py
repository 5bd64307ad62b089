from evslomo.api.align_options import AlignOptions
from evslomo.cli._options import Output, Source, with_records


@with_records
def align(source: Source, output: Output, options: AlignOptions) -> None:
    """Find how an event camera lines up with a frame camera, and write a rig file (.json)."""
    import evslomo
    from evslomo.api.align import overlay_path

    found = evslomo.align(source, output, **vars(options))
    print(source)
    for label, value in [*found.rows(), ("rig", output), ("overlay", overlay_path(output))]:
        print(f"  {label:<12}{value}")
