"""Parameters, time and peak memory of a process that makes one 970x625 frame, for each preset.

The weights are untrained, which changes none of these.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import EVSLOMO, timed

import evslomo
from evslomo.io.formats.scene_writer import write_scene
from evslomo.models import build_model
from evslomo.models.catalogue import weights_bytes
from evslomo.training.recipe import load_recipe

RECIPES = ["efi-net", "ea-vfi", "vfit", "time-lens", "efi-net-paper", "ea-vfi-paper"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*", default=RECIPES)
    names = parser.parse_args().recipes
    with TemporaryDirectory() as folder:
        scene, times, weights = (Path(folder, name) for name in ("scene", "times", "weights"))
        recording = evslomo.simulate(size=(970, 625), frames=4)
        write_scene(recording, scene)
        times.write_text(str(recording.key_frames.times_us[1:3].sum() // 2))
        for name in names:
            recipe = load_recipe(name)
            model = build_model(recipe.model, recipe.config)
            weights.write_bytes(weights_bytes(model, {}))
            options = ["--times", times, "--model", weights, "--rig", "none", "--device", "cpu"]
            seconds, _, peak = timed(
                *EVSLOMO, "interpolate", scene, *options, "-o", Path(folder, name)
            )
            count = sum(parameter.numel() for parameter in model.parameters())
            print(f"{name:<14} {count:>11,} parameters {seconds:6.1f} s {peak:6.0f} MB", flush=True)


if __name__ == "__main__":
    main()
