"""Every verb, model and library call, on a small input and on one ten times as long."""

import sys
import tempfile
import time
from pathlib import Path

from inputs import DATA, Clip
from measure import EVSLOMO, timed

import evslomo
from evslomo.core import Size
from evslomo.simulation.recordings import sensed

SMALL, LARGE = (Clip(Size(346, 260), gaps=gaps, grey=True) for gaps in (4, 40))
ITERATE = """
import sys, evslomo
for frame in evslomo.interpolate(evslomo.open(sys.argv[1], events=sys.argv[3]), factor=4): pass
"""
FIRST_FRAME = """
import sys, evslomo
frames = iter(evslomo.interpolate(evslomo.open(sys.argv[1])))
next(frames), next(frames)
"""


def jobs(clip: Clip, out: Path) -> dict[str, list[object]]:
    source, fresh = clip.arguments(), ["--overwrite", "-o"]
    slow = ["interpolate", *source, "--factor", 4, *fresh, out / "slow.mp4", "--model"]
    training = [
        "--set",
        f"steps={clip.gaps}",
        "--set",
        "validation=0",
        "-o",
        out / f"run{clip.gaps}",
    ]
    verbs = {
        f"interpolate --model {name}": [*slow, name]
        for name in ("guided", "efi-net", "ea-vfi", "fade", "flow", "edi")
    }
    verbs |= {
        "interpolate --quality best": [*slow, "guided", "--quality", "best"],
        "track": ["track", *source, "--point", "173,130", *fresh, out / "tracks.csv"],
        "inspect": ["inspect", *source],
        "convert": ["convert", *source, *fresh, out / "copy.h5"],
        "align": ["align", *source, *fresh, out / "rig.json"],
        "evaluate": ["evaluate", *source, "--skip", 1, "--model", "guided"],
        "simulate": ["simulate", source[0], *fresh, out / "scene"],
        "train (4 and 40 steps)": ["train", "guided", *training],
    }
    commands = {name: [*EVSLOMO, *words] for name, words in verbs.items()}
    return commands | {"evslomo.interpolate": [sys.executable, "-c", ITERATE, *source]}


def main(out: Path) -> None:
    print("| Job | 4 gaps | Peak | 40 gaps | Peak |\n|---|---|---|---|---|")
    small, large = jobs(SMALL, out), jobs(LARGE, out)
    for name in small:
        cells = [
            f"{s:.1f} s | {mb:.0f} MB" for s, _, mb in (timed(*small[name]), timed(*large[name]))
        ]
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)

    print(f"\n--help: {min(timed(*EVSLOMO, '--help')[0] for _ in range(5)):.2f} s")
    print(f"demo: {timed(*EVSLOMO, 'demo', '-o', out / 'demo')[0]:.1f} s")
    if (davis := DATA / "formats/davis346_road.aedat4").exists():
        seconds = min(timed(sys.executable, "-c", FIRST_FRAME, davis)[0] for _ in range(2))
        print(f"first new frame of a DAVIS file: {seconds:.1f} s")
    video = evslomo.open(Clip(Size(970, 625)).files()[0]).key_frames
    for threshold in (0.2, 0.1, 0.05):
        start = time.perf_counter()
        count = sum(map(len, sensed(video, evslomo.Sensor(threshold, threshold))))
        rate = count / (time.perf_counter() - start) / 1e6
        print(f"simulator, threshold {threshold}: {rate:.1f} M events/s from video")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
