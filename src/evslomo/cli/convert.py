from evslomo.api.convert_options import ConvertOptions
from evslomo.cli._options import Output, Source, with_records


@with_records
def convert(source: Source, output: Output, options: ConvertOptions) -> None:
    """Rewrite a recording as a scene folder, or as HDF5 if OUT ends in .h5.

    If OUT ends like a video, draw the events: ON red, OFF blue.
    """
    from evslomo.api.convert import rewrite

    rewrite(source, output, options)
    print(f"Wrote {output}")
