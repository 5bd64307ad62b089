"""`evslomo interpolate` beside ffmpeg's `minterpolate`: whole processes, the same encoder.

Name cases to run only those. PSNR is of each tool's own video against the withheld frames.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from inputs import KEY_FPS, STEP, Clip
from measure import EVSLOMO, timed

import evslomo
from evslomo.core import Size
from evslomo.imaging.images import as_rgb8
from evslomo.io.video.writer import CONTAINERS, encoding
from evslomo.scoring.metrics import psnr

DAVIS, RIG, HD, UHD = Size(346, 260), Size(970, 625), Size(1920, 1080), Size(3840, 2160)
BUSY = 20e6

# Name: the clip, the factor, and whether ffmpeg runs too.
CASES = {
    "main": (Clip(RIG), 8, True),
    "busy": (Clip(RIG, rate_hz=BUSY), 8, True),
    "still": (Clip(RIG, "still"), 8, True),
    "32x": (Clip(RIG), 32, True),
    "2x": (Clip(RIG, gaps=200), 2, True),
    "1080p": (Clip(HD, rate_hz=BUSY), 8, True),
    "davis": (Clip(DAVIS, grey=True), 8, True),
    "davis-still": (Clip(DAVIS, "still", grey=True), 8, True),
    "2x-short": (Clip(RIG, gaps=20), 2, False),
    "4k": (Clip(UHD, gaps=6), 8, False),
}


def quality(video: Path, clip: Clip, factor: int) -> float:
    """Over the withheld frames that both tools make: ffmpeg stops two gaps short."""
    shown = range(0, (min(clip.gaps, 24) - 2) * STEP, max(STEP // factor, 1))
    withheld = [n for n in shown if n % STEP]
    made = evslomo.open(video).key_frames.read([n * factor // STEP for n in withheld])
    pairs = zip(made, clip.film().read(withheld), strict=True)
    return float(np.mean([psnr(as_rgb8(image), as_rgb8(truth)) for image, truth in pairs]))


def minterpolate(clip: Clip, factor: int, out: Path) -> list[object]:
    encoder, pixels, _ = encoding(
        CONTAINERS[".mp4"], np.empty((*clip.size.shape, 3), np.uint8), None
    )
    options = [word for name, value in encoder.options.items() for word in (f"-{name}:v", value)]
    # Slowed first, as evslomo's output is; the filter itself has its default settings.
    graph = f"setpts={factor}*PTS,minterpolate=fps={KEY_FPS}"
    source = ["-v", "error", "-y", "-i", clip.files()[0], "-vf", graph]
    return ["ffmpeg", *source, "-c:v", encoder.codec, *options, "-pix_fmt", pixels, out]


def main(names: list[str], scratch: Path) -> None:
    ours, theirs = scratch / "evslomo.mp4", scratch / "ffmpeg.mp4"
    command = [*EVSLOMO, "interpolate", "-o", ours, "--overwrite"]
    timed(*command, *Clip(DAVIS, grey=True).arguments(), "--end", 0.2)  # Compiles the loops.
    print("| Case | Size | Camera | Gaps | Factor | Events/s", end=" ")
    print("| evslomo | Peak | PSNR | ffmpeg | PSNR | Speed-up |")
    print("|---" * 12 + "|")
    for name in names:
        clip, factor, beside = CASES[name]
        count = sum(map(len, evslomo.open(clip.files()[1]).events))
        seconds, peak = timed(*command, *clip.arguments(), "--factor", factor)
        row = [
            name,
            clip.size,
            clip.camera,
            clip.gaps,
            factor,
            f"{count / clip.gaps * KEY_FPS / 1e6:.1f} M",
        ]
        row += [f"{seconds:.1f} s", f"{peak:.0f} MB", f"{quality(ours, clip, factor):.1f} dB"]
        if beside:
            other, _ = timed(*minterpolate(clip, factor, theirs))
            row += [
                f"{other:.1f} s",
                f"{quality(theirs, clip, factor):.1f} dB",
                f"{other / seconds:.2f}",
            ]
        print("|", " | ".join(map(str, row + [""] * (12 - len(row)))), "|", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1:] or list(CASES), Path(folder))
