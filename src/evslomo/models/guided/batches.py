"""Running a network on records of arrays."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from evslomo.core import Size
from evslomo.models.precision import half_precision

_CPU_BATCH_PIXELS = 120_000  # More would leave the cache, and run slower than one at a time.
_GPU_BATCH_PIXELS = 2**23


def batches(
    network: nn.Module, fractions: Sequence[float], size: Size
) -> Iterator[Sequence[float]]:
    """The times of new frames, in groups that suit the network's device."""
    on_cpu = next(network.parameters()).device.type == "cpu"
    count = max((_CPU_BATCH_PIXELS if on_cpu else _GPU_BATCH_PIXELS) // size.pixels, 1)
    return (fractions[start : start + count] for start in range(0, len(fractions), count))


def run(network: nn.Module, inputs: Sequence[tuple[np.ndarray, ...]]) -> Any:
    """The network's output for a batch of records of one type."""
    device = next(network.parameters()).device
    columns = (np.stack(c) if len(c) > 1 else c[0][None] for c in zip(*inputs, strict=True))
    batch = type(inputs[0])(*(torch.from_numpy(column).to(device) for column in columns))
    with torch.inference_mode(), half_precision(device):
        return network(batch)
