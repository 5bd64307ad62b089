"""`evslomo interpolate` beside ffmpeg's `minterpolate`: whole processes, the same encoder.

Words on the command line choose the rows that hold them all, as in `640x360 still`.
PSNR is of each tool's own video against the withheld frames.
"""

import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from inputs import KEY_FPS, STEP, Clip
from measure import EVSLOMO, timed

import evslomo
from evslomo.core import Size
from evslomo.imaging.images import as_rgb8
from evslomo.io.video.containers import H264
from evslomo.scoring.metrics import psnr

SIZES = [(240, 180), (346, 260), (640, 360), (640, 480), (1024, 540), (1440, 1080), (1920, 1080)]
WIDEST_DAVIS = 346  # Frames up to this width are grey.
OUTPUT_PIXELS = 75e6  # of a job, which then takes ffmpeg over 8 s
FEWEST_GAPS = 2
# As on a processor that has AVX2 but no bfloat16.
LAPTOP = ["env", "ONEDNN_MAX_CPU_ISA=AVX2", "ATEN_CPU_CAPABILITY=avx2"]


class Row(NamedTuple):
    size: Size
    camera: str
    factor: int
    rate_hz: float | None = None
    note: str = ""

    @property
    def clip(self) -> Clip:
        gaps = max(round(OUTPUT_PIXELS / self.size.pixels / self.factor), FEWEST_GAPS)
        return Clip(self.size, self.camera, gaps, self.rate_hz, self.size.width <= WIDEST_DAVIS)

    @property
    def names(self) -> list[str]:
        return [str(self.size), f"{self.camera} {self.note}".strip(), f"{self.factor}x"]


ROWS = [
    *(
        Row(Size(*size), camera, factor)
        for size in SIZES
        for camera in ("still", "moving")
        for factor in (8, 32)
    ),
    Row(Size(1024, 540), "moving", 8, 100e6, "dense"),
    Row(Size(640, 480), "moving", 8, note="float32"),
]


def quality(video: Path, clip: Clip, factor: int) -> float:
    withheld = [n for n in range(min(clip.gaps, 8) * STEP) if n % STEP]
    made = evslomo.open(video).key_frames.read([n * factor // STEP for n in withheld])
    pairs = zip(made, clip.film().read(withheld), strict=True)
    return float(np.mean([psnr(as_rgb8(image), as_rgb8(truth)) for image, truth in pairs]))


def minterpolate(clip: Clip, factor: int, out: Path) -> list[object]:
    options = [word for name, value in H264.options.items() for word in (f"-{name}:v", value)]
    # The filter has its default settings. It stops short unless the last frame is repeated.
    graph = f"tpad=stop=1:stop_mode=clone,setpts={factor}*PTS,minterpolate=fps={KEY_FPS}"
    source = ["-v", "error", "-y", "-i", clip.files()[0], "-vf", graph]
    return ["ffmpeg", *source, "-c:v", H264.codec, *options, "-pix_fmt", "yuv420p", out]


def main(words: list[str], scratch: Path) -> None:
    ours, theirs = scratch / "evslomo.mp4", scratch / "ffmpeg.mp4"
    command = [*EVSLOMO, "interpolate", "-o", ours, "--overwrite"]
    for grey in (False, True):  # Compiles the loops.
        timed(*command, *Clip(Size(346, 260), gaps=8, grey=grey).arguments())
    print("| Size | Camera | Factor | Gaps | Events/s | Wall | Processor | Peak | PSNR ", end="")
    print("| ffmpeg's wall | Processor | PSNR | Speed-up |\n" + "|---" * 13 + "|")
    for row in (row for row in ROWS if set(words) <= set(" ".join(row.names).split())):
        clip, machine = row.clip, LAPTOP if row.note == "float32" else []
        rate_hz = sum(map(len, evslomo.open(clip.files()[1]).events)) / clip.gaps * KEY_FPS
        own = timed(*machine, *command, *clip.arguments(), "--factor", row.factor)
        other = timed(*minterpolate(clip, row.factor, theirs))
        cells = [*row.names, clip.gaps, f"{rate_hz / 1e6:.1f} M"]
        cells += [f"{own.wall_s:.1f} s", f"{own.processor_s:.1f} s", f"{own.peak_mb:.0f} MB"]
        cells += [f"{quality(ours, clip, row.factor):.1f} dB"]
        cells += [f"{other.wall_s:.1f} s", f"{other.processor_s:.1f} s"]
        cells += [f"{quality(theirs, clip, row.factor):.1f} dB", f"{other.wall_s / own.wall_s:.1f}"]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1:], Path(folder))
