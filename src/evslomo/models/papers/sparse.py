"""3x3 convolutions that work only near events, which are few where the camera stands still."""

import torch
import torch.nn.functional as F
from torch import Tensor

_OUTSIDE, _QUIET, _FIRST_NEAR = range(3)
_ROWS_AT_ONCE = 512  # so that their gathered neighbours stay in the processor's cache


def near(fired: Tensor, reach_px: int) -> Tensor:
    """The pixels within reach of the edge or of one that fired, for (N, H, W) booleans."""
    side, padded = 2 * reach_px + 1, F.pad(fired, [reach_px] * 4, value=True)
    return padded.unfold(1, side, 1).any(-1).unfold(2, side, 1).any(-1)


class SparseGrid:
    """Features as a table, with a row for each pixel that is `near` events.

    All other pixels have equal features, and share one row. One more row is the zeros outside.
    """

    def __init__(self, is_near: Tensor) -> None:
        numbers = is_near.flatten().cumsum(0).view_as(is_near) - 1
        self.rows = torch.where(is_near, _FIRST_NEAR + numbers, _QUIET)
        squares = F.pad(self.rows, [1] * 4, value=_OUTSIDE).unfold(1, 3, 1).unfold(2, 3, 1)
        shared = self.rows.new_tensor([[_OUTSIDE] * 9, [_QUIET] * 9])
        self.neighbours = torch.cat([shared, squares[is_near].flatten(1)])

    def table(self, pixels: Tensor, features: Tensor) -> Tensor:
        """Zeros, but for the (P, C) `features` of the pixels with these flat indices."""
        empty = features.new_zeros(len(self.neighbours), features.shape[1])
        return empty.index_copy_(0, self.rows.flatten()[pixels], features)

    def convolve(self, table: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """As `conv2d` with a padding of 1."""
        matrix, bias = weight.movedim(1, -1).flatten(1).to(table.dtype), bias.to(table.dtype)
        parts = self.neighbours.split(_ROWS_AT_ONCE)
        result = torch.cat(
            [F.linear(F.embedding(p, table).flatten(1), matrix, bias) for p in parts]
        )
        result[_OUTSIDE] = 0
        return result

    def image(self, table: Tensor) -> Tensor:
        """(N, C, H, W)."""
        return F.embedding(self.rows, table).movedim(-1, 1)
