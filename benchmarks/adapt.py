"""What adapting gains on frames between the key frames, which it has no way to see.

Without SCENE, the recording is simulated: twelve shots, seen by a sensor unlike any in training.
Of a SCENE, `--skip` frames are withheld between key frames.
"""

import argparse
from pathlib import Path

import numpy as np

import evslomo
from evslomo.core import Events, Frame, FrameStream, Recording, Size
from evslomo.io.images import list_images
from evslomo.models import Model, load_model
from evslomo.pipeline import SlowMotion
from evslomo.scoring.metrics import psnr
from evslomo.scoring.withhold import withhold
from evslomo.simulation.photos import Photos
from evslomo.simulation.scenes import random_scene
from evslomo.simulation.sensor import Sensor
from evslomo.training.adapt import adapt

SIZE, SHOTS, SHOT_FRAMES, GAP_US, TICKS = Size(160, 160), 12, 12, 40_000, 12
TRUE_TICKS = (2, 6, 9)
# Training draws delays up to 5 ms, lags up to 1.5 ms, noise up to 6 Hz and thresholds that
# seldom differ twofold.
SENSORS = {
    "late": Sensor(on=0.1, off=0.3, delay_us=9000, lag_us=2000),
    "slow": Sensor(on=0.08, off=0.5, lag_us=5000, noise_hz=20, mismatch=0.2),
    "unequal": Sensor(on=0.05, off=1.2),
}


def simulated(photos: Photos, sensor: Sensor) -> tuple[Recording, FrameStream]:
    """Key frames with events, and true frames from one gap in three."""
    rng = np.random.default_rng(0)
    keys, truths, events = [], [], []
    for shot in range(SHOTS):
        scene, start_us = random_scene(photos, SIZE, rng), shot * SHOT_FRAMES * GAP_US
        ticks = range(-TICKS // 2, (SHOT_FRAMES - 1) * TICKS + 1)
        light = [
            Frame(start_us + tick * GAP_US // TICKS, scene.draw(tick / TICKS / 3 - 1.3))
            for tick in ticks
        ]
        events += sensor.watch(light)
        for tick, frame in zip(ticks, light, strict=True):
            gap, phase = divmod(tick, TICKS)
            if phase == 0 or (gap % 3 == 1 and phase in TRUE_TICKS):
                noisy = frame.image + rng.normal(0, 1, frame.image.shape)
                taken = Frame(frame.time_us, noisy.round().clip(0, 255).astype(np.uint8))
                (truths if phase else keys).append(taken)
    key_frames, true_frames = (
        ([frame.image for frame in frames], [frame.time_us for frame in frames])
        for frames in (keys, truths)
    )
    recording = Recording.from_arrays(*key_frames, Events.concatenate(events), name="simulated")
    return recording, FrameStream.from_arrays(*true_frames)


def score(model: Model, recording: Recording, truths: FrameStream) -> float:
    made = SlowMotion(recording, truths.times_us, model, rig="none")
    return float(np.mean([psnr(a.image, b.image) for a, b in zip(made, truths, strict=True)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*", metavar="SCENE")
    parser.add_argument("--skip", type=int, nargs="+", default=[1])
    parser.add_argument("--sensor", choices=SENSORS, default="late")
    parser.add_argument("--photos", type=Path, help="a folder of textures for the simulation")
    parser.add_argument("--model", default="guided")
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--steps", type=int, help="stop sooner, for figures that repeat")
    options = parser.parse_args()
    model = load_model(options.model)
    cases = [
        (f"{Path(scene).name}, skip {skip}", *withhold(evslomo.open(scene), skip))
        for scene in options.scenes
        for skip in options.skip
    ]
    photos = Photos(list_images(options.photos) if options.photos else [])
    sensor = SENSORS[options.sensor]
    for name, recording, truths in cases or [(options.sensor, *simulated(photos, sensor))]:
        tuned, outcome = adapt(model, recording, options.minutes, options.steps)
        before = score(model, recording, truths)
        after = score(tuned, recording, truths) if outcome.kept else before
        print(f"{name}: {before:.2f} to {after:.2f} dB ({after - before:+.2f}). {outcome}")


if __name__ == "__main__":
    main()
