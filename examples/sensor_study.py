"""How much does a finer contrast threshold help? All events here are simulated."""

import evslomo

for threshold in (0.8, 0.4, 0.2, 0.1):
    sensor = evslomo.Sensor(on=threshold, off=threshold)
    recording = evslomo.simulate(sensor=sensor, size=(160, 120), frames=17, seed=1)
    (result,) = evslomo.evaluate(recording, skips=[7], models=["guided"], rig="none").results
    print(f"threshold {threshold}: {result.scores.psnr:.1f} dB")
