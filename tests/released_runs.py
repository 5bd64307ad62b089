"""The tiny runs in `released/`, which version 0.1 wrote by running this file."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import torch

import evslomo
from evslomo.core import Contrast, Events, Frame, Gap, Size

FOLDER = Path(__file__).with_name("released")
SETTINGS = ["steps=2", "batch=2", "side=32", "crop=16", "validation=1", "checks=1"]
SETTINGS += ["learning_rate=0.5", "mix={layers=1}"]
CONFIGS = {
    "guided": "config={width=9, fine=8, polish=8}",
    "efi-net": "config={header=2, phase_1=[8, 2], phase_2=[4], phase_3=[4]}",
    "ea-vfi": "config={bins=4, width=2, head_width=2, kernel=1}",
    "vfit": "config={widths=[2, 2, 2, 2], head_width=2, kernel=1}",
    "time-lens": "config={widths=[4]}",
}


@torch.no_grad()
def frame_of(model):
    """What a model makes of a gap of noise."""
    rng = np.random.default_rng(0)
    first, last = rng.integers(256, size=(2, 16, 16, 3), dtype=np.uint8)
    x, y, p = (rng.integers(n, size=400) for n in (16, 16, 2))
    events = Events.from_arrays(x, y, np.arange(400), p)
    gap = Gap(Frame(0, first), Frame(400, last), events, Size(16, 16), contrast=Contrast())
    return model.images(model.prepare(gap), [0.4], first)[0]


if __name__ == "__main__":
    for name, config in CONFIGS.items():
        (kept := FOLDER / name).mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory() as run:
            weights = evslomo.train(name, run, overrides=[*SETTINGS, config], device="cpu")
            for path in Path(run).glob("*.safetensors"):
                shutil.copyfile(path, kept / path.name)
            if name != "guided":
                cv2.imwrite(str(kept / "frame.png"), frame_of(evslomo.load_model(weights)))
