"""Mean PSNR when the events are coarser, misaligned, absent or meaningless.

Scenes are averaged by the folder that they lie in. The least gain is the smallest lead over
`flow`, which uses no events, in any scene.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from statistics import fmean

import numpy as np

import evslomo
from evslomo.core import Events, EventStream, Size
from evslomo.scoring.protocols import find_protocol
from evslomo.scoring.scenes import find_scenes

_COS, _SIN = np.cos(np.radians(3)), np.sin(np.radians(3))


def regridded(events, size, rng, scale, matrix=((1, 0), (0, 1)), delay_us=0):
    """Each event comes from a random point of its pixel, which `matrix` moves about the centre."""
    grid, centre = Size(*(round(side * scale) for side in size)), np.divide(size, 2)
    points = np.stack([events.x, events.y], axis=1) + rng.random((len(events), 2))
    x, y = np.floor(((points - centre) @ matrix + centre) * grid / size).T
    seen = Events.from_arrays(x, y, events.t + delay_us, events.p).inside(grid)
    return replace(seen, x=seen.x.astype(np.uint16), y=seen.y.astype(np.uint16)), grid


def shuffled(events, size, rng):
    return replace(events[rng.permutation(len(events))], t=events.t), size


def noise(events, size, rng):
    x, y, on = (rng.integers(n, size=len(events), dtype=np.uint16) for n in (*size, 2))
    return Events.from_arrays(x, y, events.t, on), size


# Name: what becomes of the events and their grid, and the rig.
FORMS = {
    "recorded": (lambda events, size, _: (events, size), "auto"),
    "half": (partial(regridded, scale=0.5), "auto"),
    "quarter": (partial(regridded, scale=0.25), "auto"),
    "scaled": (partial(regridded, scale=0.8), "auto"),
    # As scaled, but mirrored, turned by 3 degrees and 23 ms late.
    "misaligned": (
        partial(regridded, scale=0.8, matrix=((-_COS, _SIN), (_SIN, _COS)), delay_us=23_000),
        "auto",
    ),
    "none": (lambda events, size, _: (events[:0], size), "none"),
    "shuffled": (shuffled, "none"),
    "noise": (noise, "none"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, metavar="SCENES", help="a scene, or a folder of them")
    parser.add_argument("--events", nargs="+", choices=FORMS, default=list(FORMS))
    parser.add_argument("--model", default="guided")
    parser.add_argument("--skip", type=int, default=7)
    options = parser.parse_args()

    def psnr(scene, model, rig):
        [result] = evslomo.evaluate(scene, skips=[options.skip], models=[model], rig=rig).results
        return result.scores.psnr

    protocol = find_protocol("default")
    scenes = {
        name: scene
        for name, path in find_scenes([options.root], protocol).items()
        if len((scene := evslomo.open(path)).key_frames) >= protocol.frames_needed(options.skip)
    }
    flow = {name: psnr(scene, "flow", "none") for name, scene in scenes.items()}
    for form in options.events:
        (alter, rig), scores, folders = FORMS[form], {}, defaultdict(list)
        for name, scene in scenes.items():
            events, rng = Events.concatenate(scene.events), np.random.default_rng(0)
            stream = EventStream.from_events(*alter(events, scene.events.size, rng))
            scores[name] = psnr(replace(scene, events=stream), options.model, rig)
            folders[PurePosixPath(name).parent.name or "all"].append(scores[name])
        means = ", ".join(f"{folder} {fmean(values):.2f}" for folder, values in folders.items())
        gain = min(scores[name] - flow[name] for name in scenes)
        print(f"{form}: {means} dB; least gain over flow {gain:.2f}")
        print("   ", ", ".join(f"{name} {db:.2f}" for name, db in scores.items()), flush=True)


if __name__ == "__main__":
    main()
