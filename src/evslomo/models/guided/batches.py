"""Running a network on records of arrays."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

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


def run(
    network: nn.Module,
    *inputs: Sequence[tuple[np.ndarray, ...]],
    step: Callable[..., Any] | None = None,
) -> Any:
    """The output of a network, or of one `step` of it. Each argument is a batch of records."""
    device = next(network.parameters()).device
    with torch.inference_mode(), half_precision(device):
        return (step or network)(*(_stacked(records, device) for records in inputs))


def _stacked(records: Sequence[tuple[np.ndarray, ...]], device: torch.device) -> Any:
    columns = (np.stack(c) if len(c) > 1 else c[0][None] for c in zip(*records, strict=True))
    return type(records[0])(*(torch.from_numpy(column).to(device) for column in columns))


def unbatched(batch: tuple[Tensor, ...]) -> list[Any]:
    """A record of tensors as one record of arrays for each of its items."""
    arrays = [tensor.float().cpu().numpy() for tensor in batch]
    return [type(batch)(*one) for one in zip(*arrays, strict=True)]
