"""Where the time of one new 970x625 colour frame of `guided` goes, on one core.

Each time is the least of twelve runs. A stage's floor is its work at a good rate for one core:
the network's multiply-adds, or else the most bytes that the stage holds at once.
"""

import timeit
import tracemalloc

import cv2
import torch
from inputs import Clip
from torch.utils.flop_counter import FlopCounterMode

import evslomo
from evslomo.checks.fallback import check_gap, survey
from evslomo.core import Size, gaps
from evslomo.models.guided.compose import compose_image

MULTIPLY_ADDS_A_SECOND, BYTES_A_SECOND = 200e9, 20e9


def least_ms(stage, runs: int = 12) -> float:
    return 1e3 * min(timeit.repeat(stage, number=1, repeat=runs))


def memory_floor(stage) -> str:
    tracemalloc.start()
    stage()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return f"{peak / 1e6:.0f} MB | {1e3 * peak / BYTES_A_SECOND:.1f} ms"


def arithmetic_floor(stage) -> str:
    with FlopCounterMode(display=False) as counter:
        stage()
    count = counter.get_total_flops() / 2
    return f"{count / 1e9:.1f} G multiply-adds | {1e3 * count / MULTIPLY_ADDS_A_SECOND:.1f} ms"


def main() -> None:
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    video, events = Clip(Size(970, 625)).files()
    recording = evslomo.open(video, events=events)
    model = evslomo.load_model("guided", "cpu").requires_grad_(False)
    gap, _ = check_gap(next(gaps(recording, [1], model.context)), survey(recording))
    [evidence] = model.prepare(gap)
    fields = model._layers(evidence, [0.5])[0][2][0].numpy()

    def row(name, stage, floor, less_ms=0.0):
        ms = least_ms(stage) - less_ms
        print(f"| {name} | {ms:.0f} ms | {floor(stage)} |")
        return ms

    print("| Stage | Time | Work | Floor |\n|---|---|---|---|")
    row("Per gap: calibration and optical flows", lambda: model.prepare(gap), memory_floor)
    guide_ms = row("Event sums, the guide and its flows", lambda: evidence.at(0.5), memory_floor)
    row("Network", lambda: model._layers(evidence, [0.5]), arithmetic_floor, guide_ms)
    keys = gap.first.image, gap.last.image
    row("Warp and blend", lambda: compose_image(*keys, fields), memory_floor)

    def gap_ms(quality):
        model.quality, eighths = quality, [n / 8 for n in range(1, 8)]
        return least_ms(lambda: model.images(model.prepare(gap), eighths, keys[0]), 3)

    print(f"At 8x, the best quality costs {gap_ms('best') / gap_ms('standard'):.1f} times as much.")


if __name__ == "__main__":
    with torch.inference_mode():
        main()
