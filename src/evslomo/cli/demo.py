from pathlib import Path

import evslomo
from evslomo.cli._options import Device, Output, Overwrite


def demo(
    output: Output = Path("demo"), device: Device = None, overwrite: Overwrite = False
) -> None:
    """Slow down a simulated scene, beside a frame-only method and the truth."""
    scores = evslomo.demo(output, overwrite=overwrite, device=device)
    print("PSNR of the new frames, from simulated events:")
    for label, score in scores.items():
        print(f"  {label:<12}{score:5.1f} dB")
    print(f"Watch {output / 'demo.mp4'}. Its input is the scene folder {output / 'scene'}.")
