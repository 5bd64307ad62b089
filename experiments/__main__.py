"""Run what is missing or out of date, then write the page."""

import os
import sys
from argparse import ArgumentDefaultsHelpFormatter, ArgumentParser
from pathlib import Path

import cv2
import torch

from evslomo.core import InputError
from experiments import plan
from experiments.page import page_files
from experiments.run import Experiments

REPOSITORY = Path(__file__).parents[1]
DATA = Path(os.environ.get("EVSLOMO_TEST_DATA", REPOSITORY.parent / "shared/data"))


def main() -> None:
    parser = ArgumentParser(
        "python -m experiments", description=__doc__, formatter_class=ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--scenes", type=Path, default=DATA / "scenes", help="the dataset root to score")
    add("--frames", type=int, default=9, help="frames from the start of each scene; 0 for all")
    add("--photos", type=Path, default=DATA / "photos", help="photographs to train on")
    add("--minutes", type=float, default=30, help="processor time of each training run")
    add("-o", "--output", type=Path, default=REPOSITORY / "docs/results", help="gets OUTPUT.md too")
    add("--runs", type=Path, default=REPOSITORY / "runs/experiments", help="for trained weights")
    add("--shipped", nargs="+", choices=plan.SHIPPED, default=[], help="run only these")
    add("--trained", nargs="+", choices=plan.VARIANTS, default=[], help="or ablations")
    options = parser.parse_args()
    if not options.minutes > 0:
        parser.error("--minutes must be more than 0")
    if options.frames and options.frames < max(plan.SKIPS) + 2:
        parser.error(f"--frames must be 0, or at least {max(plan.SKIPS) + 2}")
    if not options.shipped and not options.trained:
        options.shipped, options.trained = plan.SHIPPED, plan.ARCHITECTURES

    torch.set_num_threads(1)  # Threads that wait for each other use processor time too.
    cv2.setNumThreads(1)
    experiments = Experiments(
        options.scenes,
        options.frames,
        options.photos,
        options.minutes,
        options.output,
        options.runs,
    )
    try:
        for name in options.shipped:
            experiments.shipped(name)
        for name in options.trained:
            experiments.trained(name)
        for path, text in page_files(options.output.resolve()).items():
            path.write_text(text, "utf-8")
    except InputError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
