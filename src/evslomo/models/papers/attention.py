"""Self-attention over time at each pixel, and VFIT's Sep-STS encoder (thesis section 3.5)."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

WINDOW_PX = 4
HEADS = 2


class TemporalAttention(nn.Module):
    """Multi-head self-attention among the T entries of each pixel of (N, T, C, H, W).

    With so few tokens, plain products over whole images are far faster than attention kernels.
    There are no biases, so a pixel without events stays zero.
    """

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.heads, inner = heads, heads * -(-channels // heads)
        self.project = nn.Linear(channels, 3 * inner, bias=False)
        self.merge = nn.Linear(inner, channels, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        projected = self.project.weight.expand(*x.shape[:2], -1, -1) @ x.flatten(3)
        queries, keys, values = projected.unflatten(2, (3, self.heads, -1)).unbind(2)
        mixed = []
        for query in (queries * queries.shape[3] ** -0.5).split(1, dim=1):
            scores = (query * keys).sum(3, keepdim=True)
            mixed.append((scores.softmax(1) * values).sum(1).flatten(1, 2))
        return (self.merge.weight.expand(*x.shape[:2], -1, -1) @ torch.stack(mixed, 1)).view_as(x)


class WindowAttention(nn.Module):
    """Self-attention within square windows of (N, H, W, C), whose grid starts at `-shift_px`."""

    def __init__(self, channels: int, shift_px: int) -> None:
        super().__init__()
        self.shift_px = shift_px
        self.attention = nn.MultiheadAttention(channels, HEADS, batch_first=True)
        self.place = nn.Parameter(0.2 * torch.randn(WINDOW_PX**2, channels))

    def forward(self, x: Tensor) -> Tensor:
        (count, height, width, channels), shift = x.shape, self.shift_px
        right, bottom = -(width + shift) % WINDOW_PX, -(height + shift) % WINDOW_PX
        x = F.pad(x, (0, 0, shift, right, shift, bottom))
        windows = x.unflatten(2, (-1, WINDOW_PX)).unflatten(1, (-1, WINDOW_PX)).transpose(2, 3)
        tokens = windows.reshape(-1, WINDOW_PX**2, channels)
        placed = tokens + self.place
        # Asking for the weights avoids the fused kernel, which is slow on windows this small.
        tokens, _ = self.attention(placed, placed, tokens, average_attn_weights=False)
        x = tokens.reshape(windows.shape).transpose(2, 3).reshape(count, -1, *x.shape[2:])
        return x[:, shift : shift + height, shift : shift + width]


class SepSts(nn.Module):
    """Figure 3.5: attention in space, then in time, then an MLP, on (N, T, H, W, C)."""

    def __init__(self, channels: int, shift_px: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)
        self.spatial = WindowAttention(channels, shift_px)
        self.temporal = TemporalAttention(channels, HEADS)
        self.mlp = nn.Sequential(
            nn.LayerNorm(channels),
            nn.Linear(channels, 2 * channels),
            nn.GELU(),
            nn.Linear(2 * channels, channels),
        )

    def forward(self, x: Tensor) -> Tensor:
        spatial = self.spatial(self.norm(x).flatten(0, 1)).view_as(x)
        x = x + spatial + self.temporal(spatial.movedim(-1, 2)).movedim(2, -1)
        return x + self.mlp(x)


class SepStsEncoder(nn.Module):
    """Figure 3.4: four halving stages of Sep-STS blocks, then three deconvolutions with skips."""

    def __init__(self, entries: int, channels: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.widths = list(reversed(widths[:-1]))
        self.order = nn.Parameter(0.2 * torch.randn(entries, 1, 1, widths[0]))
        self.downs = nn.ModuleList(
            nn.Conv2d(a, b, 3, stride=2, padding=1)
            for a, b in zip([channels, *widths], widths, strict=False)
        )
        self.stages = nn.ModuleList(
            nn.Sequential(SepSts(width, 0), SepSts(width, WINDOW_PX // 2)) for width in widths
        )
        self.ups = nn.ModuleList(
            nn.ConvTranspose2d(a, b, 3, stride=2, padding=1)
            for a, b in zip(reversed(widths), self.widths, strict=False)
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        """(N, T, C, H, W) gives (N, T, `widths`, ...) features at 1/8, 1/4 and 1/2 of the size."""
        leading, x = x.shape[:2], x.flatten(0, 1)
        skips: list[Tensor] = []
        for down, stage in zip(self.downs, self.stages, strict=True):
            tokens = down(x).unflatten(0, leading).movedim(2, -1)
            x = stage(tokens if skips else tokens + self.order).flatten(0, 1).movedim(-1, 1)
            skips.append(x)
        features = []
        for up, skip in zip(self.ups, skips[-2::-1], strict=True):
            x = F.gelu(up(x, output_size=skip.shape[-2:])) + skip
            features.append(x.unflatten(0, leading))
        return features
