"""What deblurring gains on key frames averaged from five sharp frames, and what it costs.

Each SCENE is a recording of sharp frames at a high rate, such as 240 fps, with events. Figures are
mean PSNR against those frames, without and with deblurring.
"""

import argparse
import time
import warnings
from dataclasses import replace

import numpy as np

import evslomo
from evslomo.core import FrameStream, InputWarning, Recording
from evslomo.models import Model, load_model
from evslomo.pipeline import SlowMotion
from evslomo.pipeline.deblur import deblurred
from evslomo.scoring.metrics import psnr

AVERAGED = 5


def scores(keys: Recording, truths: FrameStream, model: Model, step: int) -> np.ndarray:
    """Of the key frames, and of all output frames."""
    made = SlowMotion(keys, truths.times_us, model, rig="none")
    each = [psnr(frame.image, truth.image) for frame, truth in zip(made, truths, strict=True)]
    return np.array([np.mean(each[::step]), np.mean(each)])


def measure(recording: Recording, model: Model, step: int) -> np.ndarray:
    frames, half = recording.key_frames, AVERAGED // 2
    images = [frame.image for frame in frames]
    keys = np.arange(half, len(frames) - half, step)
    truths = frames.select(np.arange(keys[0], keys[-1] + 1))
    exposure_us = round(AVERAGED * frames.interval_us)
    means = [np.mean(images[key - half : key + half + 1], axis=0) for key in keys]
    averaged = [np.rint(mean).astype(images[0].dtype) for mean in means]
    blurred = replace(recording, frames=FrameStream.from_arrays(averaged, frames.times_us[keys]))

    sharpened = deblurred(blurred, exposure_us)
    before, after = (scores(each, truths, model, step) for each in (blurred, sharpened))
    started = time.process_time()
    list(sharpened.key_frames)
    frame_ms = (time.process_time() - started) * 1e3 / len(keys)

    # The same exposure, stated for frames that are sharp.
    sharp = replace(recording, frames=frames.select(keys))
    with warnings.catch_warnings(action="ignore", category=InputWarning):
        treated = deblurred(sharp, exposure_us)
    pairs = zip(treated.key_frames, sharp.key_frames, strict=True)
    changed = np.mean([np.mean(a.image != b.image) for a, b in pairs])
    return np.array([before[0], after[0], before[1], after[1], 100 * changed, frame_ms])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="+", metavar="SCENE")
    parser.add_argument("--model", default="guided")
    parser.add_argument("--step", type=int, default=8, help="frames from one key frame to the next")
    options = parser.parse_args()
    model = load_model(options.model)
    recordings = [evslomo.open(scene) for scene in options.scenes]
    rows = {recording.name: measure(recording, model, options.step) for recording in recordings}
    rows["mean"] = np.mean(list(rows.values()), axis=0)
    for name, (keys, sharp_keys, every, sharp_every, changed, frame_ms) in rows.items():
        print(
            f"{name:10} key frames {keys:.2f} to {sharp_keys:.2f} dB ({sharp_keys - keys:+.2f}), "
            f"all frames {every:.2f} to {sharp_every:.2f} dB ({sharp_every - every:+.2f}), "
            f"{changed:.0f} % of sharp input changed, {frame_ms:.0f} ms of CPU a key frame"
        )


if __name__ == "__main__":
    main()
