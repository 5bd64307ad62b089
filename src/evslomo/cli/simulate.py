from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import evslomo
from evslomo.api.shared_options import OverwriteOptions
from evslomo.cli._options import Output, with_records


@with_records
def simulate(
    output: Output,
    source: Annotated[
        Path | None,
        Argument(
            metavar="[VIDEO|PHOTOS]", help="Footage, or photographs; else procedural textures."
        ),
    ] = None,
    threshold: Annotated[
        float, Option(metavar="C", help="The change of log brightness that makes an event.")
    ] = 0.2,
    noise: Annotated[float, Option(metavar="HZ", help="Stray events per pixel and second.")] = 0.1,
    seed: Annotated[
        int, Option(metavar="N", help="The same seed gives the same scene and events.")
    ] = 0,
    size: Annotated[
        str | None, Option(metavar="WxH", help="The size of frames and events.")
    ] = None,
    frames: Annotated[int | None, Option(metavar="N", help="Use only this many frames.")] = None,
    skip: Annotated[int, Option(metavar="N", help="Leave out N frames between those kept.")] = 0,
    *,
    saving: OverwriteOptions,
) -> None:
    """Turn a video or photographs into a scene folder with simulated events."""
    from evslomo.io.hints import given_size
    from evslomo.io.output import Target

    if Target(output).container:
        raise evslomo.InputError(f"{output} cannot hold events.", "Name a folder or a .h5 file.")
    sensor = evslomo.Sensor(on=threshold, off=threshold, noise_hz=noise)
    recording = evslomo.simulate(
        source, sensor=sensor, seed=seed, size=given_size(size), frames=frames, skip=skip
    )
    evslomo.convert(recording, output, overwrite=saving.overwrite)
    print(f"{output}: {len(recording.key_frames)} frames with simulated events.")
