import json
import textwrap
from typing import Annotated

from typer import Option

from evslomo.api.inspect_options import InspectOptions
from evslomo.cli._options import Source, with_records


@with_records
def inspect(
    source: Source,
    as_json: Annotated[bool, Option("--json", help="Print the facts as JSON.")] = False,
    *,
    options: InspectOptions,
) -> None:
    """Show what a recording holds and what is wrong with it."""
    import evslomo

    found = evslomo.inspect(source, **vars(options))
    if as_json:
        print(json.dumps(found.as_dict()))
        return
    print(found.name)
    for label, value in found.rows():
        print(f"  {label:<13}{value}")
    for advice in found.advice:
        print(textwrap.fill(advice, 90, initial_indent="- ", subsequent_indent="  "))
