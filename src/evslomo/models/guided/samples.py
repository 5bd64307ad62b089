"""Training samples of either pass: a network's inputs and targets, cut and turned at random."""

from collections.abc import Sequence

import numpy as np
import torch

from evslomo.core import Frame
from evslomo.models.base import Batch, to_tensor
from evslomo.models.guided.evidence import Inputs

_WHOLE = ("keys", "colours")
_CUT = {"planes": 1, "blend": 1, "truth": 1, "fine_flows": 1, "flows": 2, "true_flows": 2}


def example(inputs: Inputs, keys: Sequence[Frame], truth: Frame) -> Inputs:
    """One true frame's inputs and targets, in half precision to fit many in memory."""
    colours = np.stack([to_tensor(key.image) for key in keys]) * inputs.pop("gains")[:, None]
    inputs |= {"colours": np.concatenate(colours), "truth": to_tensor(truth.image).numpy()}
    return {name: array.astype(np.float16) for name, array in inputs.items()}


def window(arrays: Inputs, crop: int, rng: np.random.Generator) -> Batch:
    """A window, mirrored and transposed at random, with the key frames around it."""
    batch = {name: torch.from_numpy(array) for name, array in arrays.items()}
    side = batch["truth"].shape[-1]
    left, top = 2 * rng.integers((side - crop) // 2 + 1, size=2)
    mirror_x, mirror_y, transpose = rng.random(3) < 0.5
    flips = [-1] * int(mirror_x) + [-2] * int(mirror_y)
    for name in batch.keys() & {*_WHOLE, *_CUT}:
        values = batch[name]
        if step := _CUT.get(name):
            rows, columns = (slice(n // step, (n + crop) // step) for n in (top, left))
            values = values[:, rows, columns]
        values = values.flip(flips)
        if name.endswith("flows"):
            signs = torch.tensor([1.0 - 2 * mirror_x, 1.0 - 2 * mirror_y], dtype=values.dtype)
            vectors = values.unflatten(0, (-1, 2)) * signs.view(2, 1, 1)
            values = (vectors.flip(1) if transpose else vectors).flatten(0, 1)
        batch[name] = values.mT if transpose else values
    corner = [side - crop - left if mirror_x else left, side - crop - top if mirror_y else top]
    batch["origin"] = torch.tensor(corner[::-1] if transpose else corner).view(2, 1, 1)
    return batch
