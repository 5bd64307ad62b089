"""What evaluation costs beside the interpolation in it, and its memory as recordings grow.

The scene is a simulated 970x625 colour pan, stored as PNG files. `interpolate` makes the same
frames with the same models from the key frames; `written` also saves them, as the command does.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from inputs import SWAY_PERIOD, swaying

import evslomo
from evslomo.api.evaluate import DEFAULT_MODELS
from evslomo.core import Frame, Size
from evslomo.io.formats.scene_writer import write_scene
from evslomo.io.output import write_frames
from evslomo.scoring.withhold import withhold


def cost(job: Callable[[], object]) -> np.ndarray:
    """Seconds on the clock and of the processor."""
    start = time.perf_counter(), time.process_time()
    job()
    return np.subtract((time.perf_counter(), time.process_time()), start)


def interpolate(
    scene: Path, skip: int, models: Sequence[str], use: Callable[[Iterable[Frame]], object]
) -> None:
    keys, withheld = withhold(evslomo.open(scene), skip)
    for model in models:
        use(evslomo.interpolate(keys, times=withheld.times_us, model=model))


def peak_megabytes(count: int, report: Path) -> float:
    recording = swaying(Size(160, 120), count)
    evslomo.evaluate(recording, skips=[7], models=["edi"], report=report, overwrite=True)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scene", type=Path, help="a recording to use instead")
    parser.add_argument("--models", nargs="+", default=DEFAULT_MODELS)
    parser.add_argument("--skips", nargs="+", type=int, default=[1, 7])
    parser.add_argument("--lengths", nargs="*", type=int, default=[100, 5_000])
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        scene, page = options.scene or work / "scene", work / "report.html"
        if not options.scene:
            write_scene(swaying(Size(970, 625), SWAY_PERIOD + 1), scene)
        evaluate = partial(evslomo.evaluate, scene, models=options.models, overwrite=True)
        evaluate(skips=options.skips[-1:])  # Compiles the loops.
        save = partial(write_frames, path=work / "frames", fps=25, overwrite=True)
        for skip in options.skips:
            run = partial(interpolate, scene, skip, options.models)
            costs = {
                "interpolate": cost(partial(run, partial(deque, maxlen=0))),
                "written": cost(partial(run, save)),
                "evaluate": cost(partial(evaluate, skips=[skip])),
                "with report": cost(partial(evaluate, skips=[skip], report=page)),
            }
            for label, (wall_s, cpu_s) in costs.items():
                wall, cpu = costs[label] / costs["interpolate"]
                clock = f"{wall_s:5.2f} s ({wall:.2f}x)"
                print(f"skip {skip} {label:<12} {clock}, CPU {cpu_s:5.2f} s ({cpu:.2f}x)")

        for count in options.lengths:
            with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as fresh:
                megabytes = fresh.submit(peak_megabytes, count, page).result()
            page_megabytes = page.stat().st_size / 1e6
            print(f"{count} frames: peak {megabytes:.0f} MB, report {page_megabytes:.1f} MB")


if __name__ == "__main__":
    main()
