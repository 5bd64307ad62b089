from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

import evslomo
from evslomo.cli._options import Device, Output, Overwrite, Rig, Source, source_options
from evslomo.cli._progress import with_progress


@source_options
def interpolate(
    source: Source,
    output: Output,
    factor: Annotated[
        float | None, Option(metavar="N", help="N times the input's frame rate; 8 by default.")
    ] = None,
    fps: Annotated[
        float | None, Option(metavar="F", help="F frames per second of scene time.")
    ] = None,
    times: Annotated[
        Path | None,
        Option(metavar="FILE", help="Exactly these times, in microseconds, one a line."),
    ] = None,
    playback_fps: Annotated[
        float | None, Option(metavar="F", help="The video's frame rate; by default the input's.")
    ] = None,
    model: Annotated[
        str,
        Option(metavar="NAME|FILE", help="guided, efi-net, ea-vfi, fade, flow, edi or weights."),
    ] = "guided",
    quality: Annotated[
        Literal["standard", "best"], Option(help="best is several times slower.")
    ] = "standard",
    image_format: Annotated[Literal["png", "tiff"], Option(help="Of a folder's frames.")] = "png",
    panels: Annotated[
        bool, Option("--panels", help="Show input, events, result, flow and foreground.")
    ] = False,
    rig: Rig = "auto",
    device: Device = None,
    overwrite: Overwrite = False,
    **reading: Any,
) -> None:
    """Make slow motion: a video if OUT has a video extension, else a folder of images."""
    from evslomo.io.output import check_frames_output, write_frames

    inputs = [source, times, reading["events"], reading["timestamps"]]
    check_frames_output(output, overwrite, inputs)
    recording = evslomo.open(source, **reading)
    input_fps = 1e6 / recording.key_frames.interval_us
    slow = evslomo.interpolate(
        recording,
        factor=factor,
        fps=fps,
        times=times,
        model=model,
        quality=quality,
        device=device,
        rig=rig,
    )
    frames: Iterable[evslomo.Frame] = slow
    if panels:
        from evslomo.report import panels as comparison

        frames = comparison.panels(slow.recording, frames)
    write_frames(
        with_progress(frames, len(slow), "Interpolating"),
        output,
        fps=input_fps if playback_fps is None else playback_fps,
        overwrite=overwrite,
        source=recording,
        times_us=slow.times_us,
        image_format=image_format,
        inputs=inputs,
    )
    print(f"{output}: {slow.summary}.")
