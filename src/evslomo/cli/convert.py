from typing import Any

from evslomo.cli._options import Output, Overwrite, Source, source_options


@source_options
def convert(source: Source, output: Output, overwrite: Overwrite = False, **reading: Any) -> None:
    """Rewrite a recording as a scene folder, or as HDF5 if OUT ends in .h5."""
    import evslomo

    inputs = [source, reading["events"], reading["timestamps"]]
    evslomo.convert(evslomo.open(source, **reading), output, overwrite=overwrite, inputs=inputs)
    print(f"Wrote {output}")
