from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import evslomo
from evslomo.cli._options import Cluster, Device, Output, Overwrite, Rig, Workers, source_options
from evslomo.cli._progress import with_progress


@source_options
def interpolate(
    sources: Annotated[
        list[Path],
        Argument(
            metavar="SOURCE...", help="Camera files, dataset folders, folders of images or videos."
        ),
    ],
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
    deblur: Annotated[bool, Option("--deblur", help="Sharpen blurred key frames first.")] = False,
    exposure: Annotated[
        int | None,
        Option(metavar="MICROSECONDS", help="For --deblur, where the file does not say."),
    ] = None,
    adapt: Annotated[
        float | None, Option(metavar="MINUTES", help="First tune the model on this recording.")
    ] = None,
    save_model: Annotated[
        Path | None, Option(metavar="FILE", help="Keep the tuned model, for --model.")
    ] = None,
    image_format: Annotated[Literal["png", "tiff"], Option(help="Of a folder's frames.")] = "png",
    panels: Annotated[
        bool, Option("--panels", help="Show input, events, result, flow and foreground.")
    ] = False,
    workers: Workers = None,
    cluster: Cluster = None,
    segment_frames: Annotated[
        int | None, Option(metavar="N", help="Keep the work done so far about every N frames.")
    ] = None,
    rig: Rig = "auto",
    device: Device = None,
    overwrite: Overwrite = False,
    **reading: Any,
) -> None:
    """Make slow motion: a video if OUT has a video extension, else a folder of images.

    With several sources, {name} in OUT stands for each one's name. After an interruption, the
    same command carries on where it stopped.
    """
    batch = evslomo.interpolate_files(
        *sources,
        output=output,
        factor=factor,
        fps=fps,
        times=times,
        model=model,
        quality=quality,
        device=device,
        rig=rig,
        deblur=deblur,
        exposure_us=exposure,
        adapt=adapt,
        save_model=save_model,
        playback_fps=playback_fps,
        image_format=image_format,
        panels=panels,
        overwrite=overwrite,
        workers=workers,
        cluster=cluster,
        segment_frames=segment_frames,
        progress=with_progress,
        on_written=lambda path, summary: print(f"{path}: {summary}.", flush=True),
        **reading,
    )
    if batch.failures:
        raise evslomo.InputError(batch.trouble())
