"""Two single-core workers against one, and against a plain run on one core. Needs Linux.

Each figure is the whole command, with Ray's start, on as many cores as it has workers. The clip
is a simulated 346x260 scene. The same command on a clip of two gaps gives the cost of starting.
"""

import argparse
import hashlib
import os
import subprocess
import tempfile
import time
from pathlib import Path

from inputs import swaying
from measure import EVSLOMO

from evslomo.core import Size
from evslomo.io.formats.scene_writer import write_scene
from evslomo.io.video.reader import read_video

RUNS = {"no workers": (1, []), "1 worker": (1, ["--workers=1"]), "2 workers": (2, ["--workers=2"])}


def seconds(scene: Path, out: Path, cores: int, options: list[str]) -> float:
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    words = ["interpolate", scene, "-o", out, "--device=cpu", "--overwrite", *options]
    started = time.perf_counter()
    subprocess.run(
        [*EVSLOMO, *words],
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        stdout=subprocess.DEVNULL,
        check=True,
    )
    return time.perf_counter() - started


def digest(video: Path) -> str:
    total = hashlib.sha256()
    for frame in read_video(video).frames:
        total.update(frame.image)
    return total.hexdigest()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gaps", type=int, default=120, help="of 16 output frames each")
    gaps = parser.parse_args().gaps
    with tempfile.TemporaryDirectory() as folder:
        short, long, out = (Path(folder, name) for name in ("short", "long", "out.mkv"))
        write_scene(swaying(Size(346, 260), 3), short)
        write_scene(swaying(Size(346, 260), gaps + 1), long)
        seconds(short, out, 1, [])  # Compiles the loops.
        whole, work, digests = {}, {}, set()
        for name, (cores, options) in RUNS.items():
            start = seconds(short, out, cores, [*options, "--factor=2"])
            whole[name] = seconds(long, out, cores, [*options, "--factor=16"])
            work[name] = whole[name] - start
            digests.add(digest(out))
            print(f"{name}: {16 * gaps + 1} frames in {whole[name]:.1f} s; starting, {start:.1f} s")
    for name in ("1 worker", "no workers"):
        print(
            f"2 workers against {name}: {whole[name] / whole['2 workers']:.2f} times as fast; "
            f"{work[name] / work['2 workers']:.2f} without starting"
        )
    print("The frames are", "identical." if len(digests) == 1 else "NOT identical.")


if __name__ == "__main__":
    main()
