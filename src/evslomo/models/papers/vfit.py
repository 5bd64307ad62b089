"""The Video Frame Interpolation Transformer (Shi et al.), from Kilic's thesis, section 3.5."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from evslomo.core import Gap
from evslomo.models.base import Batch, Losses
from evslomo.models.papers.attention import SepStsEncoder
from evslomo.models.papers.synblock import KEYS, Synthesis, four_keys, key_shares, pad_to
from evslomo.models.papers.tiled import Inputs, TiledModel, Tiles

_PLANES = 3 + 3 + 1  # a key frame, its difference from the inner pair's mean, and its share


class Vfit(TiledModel):
    """Four key frames, and no events, predict the deformable kernels that are applied to them."""

    @dataclass(frozen=True)
    class Config(TiledModel.Config):
        widths: Sequence[int] = (16, 32, 48, 64)
        """Of the encoder's four stages."""
        head_width: int = 32
        kernel: int = 3
        pyramid: bool = True

    config: Config
    context = True
    outer_events = uses_events = False

    def __init__(self, config: Config | None = None) -> None:
        super().__init__(config)
        config = self.config
        self.encoder = SepStsEncoder(KEYS, _PLANES, config.widths)
        self.synthesis = Synthesis(
            self.encoder.widths, config.head_width, config.kernel, config.pyramid
        )

    def prepare(self, gap: Gap) -> Tiles:
        """What the event camera does not see is no concern of this model."""
        return super().prepare(replace(gap, events=gap.events[:0], mask=None))

    def inputs(self, gap: Gap) -> Inputs:
        keys = four_keys(gap)
        return lambda fraction: {"keys": keys, "shares": key_shares(gap, fraction)}

    def scales(self, keys: Tensor, shares: Tensor) -> list[Tensor]:
        keys = pad_to(keys, 8)
        rgb = keys.expand(-1, -1, 3, -1, -1)
        # The original makes only the middle frame; here the shares tell it the target time.
        times = shares[..., None, None, None].expand_as(rgb[:, :, :1])
        seen = torch.cat([2 * rgb - 1, 8 * (rgb - rgb[:, 1:3].mean(1, keepdim=True)), times], dim=2)
        return self.synthesis(self.encoder(seen), keys, shares)

    def forward(self, keys: Tensor, shares: Tensor) -> Tensor:
        """(N, 4, C, H, W) key frames and (N, 4) `key_shares` give (N, C, H, W)."""
        return self.scales(keys, shares)[-1][..., : keys.shape[-2], : keys.shape[-1]]

    def losses(self, batch: Batch, progress: float) -> Losses:
        scales, truth = self.scales(batch["keys"], batch["shares"]), batch["truth"]
        made = scales[-1][..., : truth.shape[-2], : truth.shape[-1]]
        return self.synthesis.losses(scales, truth) | self.psnr_loss(made, truth)
