from pathlib import Path

import evslomo
from evslomo.api.shared_options import DeviceOptions, OverwriteOptions
from evslomo.cli._options import Output, with_records


@with_records
def demo(
    output: Output = Path("demo"), *, running: DeviceOptions, saving: OverwriteOptions
) -> None:
    """Slow down a simulated scene, beside a frame-only method and the truth."""
    scores = evslomo.demo(output, overwrite=saving.overwrite, device=running.device)
    print("PSNR of the new frames, from simulated events:")
    for label, score in scores.items():
        print(f"  {label:<12}{score:5.1f} dB")
    print(f"Watch {output / 'demo.mp4'}. Its input is the scene folder {output / 'scene'}.")
