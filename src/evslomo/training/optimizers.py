"""Optimisers and learning-rate schedules."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from evslomo.models.precision import fast_bfloat16
from evslomo.training.recipe import Recipe

_DECAY_SHARE = 0.8  # of a run, over which the linear schedule falls to zero
_MOMENTUM = 0.95
_THINNEST = 8  # rows or columns; thinner matrices, such as output layers, are left to AdamW
_ADAMW_SCALE = 0.2  # the RMS of AdamW's updates, so that one learning rate serves both


class Muon(torch.optim.AdamW):
    """Orthogonalised momentum (Jordan et al. 2024) for kernels and matrices; AdamW for the rest.

    It needs far fewer steps than AdamW alone. `torch.optim.Muon` takes no convolutions.
    """

    __setstate__ = torch.optim.Optimizer.__setstate__  # Adam's own expects its state everywhere.

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if (
                    weight.grad is None
                    or weight.ndim < 2
                    or min(len(weight), weight[0].numel()) < _THINNEST
                ):
                    continue
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 1 - _MOMENTUM)
                update = _orthogonal(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
                rate = group["lr"] * _ADAMW_SCALE * max(update.shape) ** 0.5
                weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(
                    update.view_as(weight), alpha=rate
                )
                weight.grad = None
        super().step()


def _orthogonal(matrix: Tensor) -> Tensor:
    """The matrix with all singular values near 1, by Newton-Schulz iteration.

    The coefficients are Jordan et al.'s, chosen to get near 1 in five steps.
    """
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    x = matrix / (matrix.norm() + 1e-12)
    x = x.bfloat16() if fast_bfloat16(x.device) else x
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


def make_optimizer(parameters: Iterable[Tensor], recipe: Recipe) -> torch.optim.Optimizer:
    kind = {"muon": Muon, "adamw": torch.optim.AdamW, "adamax": torch.optim.Adamax}[
        recipe.optimizer
    ]
    return kind(parameters, recipe.learning_rate, weight_decay=recipe.weight_decay)


def learning_rate(recipe: Recipe, step: int, progress: float) -> float:
    share = {
        "linear": min(1, (1 - progress) / _DECAY_SHARE),
        "cosine": (1 + math.cos(math.pi * progress)) / 2,
        "halving": 0.5 ** int(progress * recipe.halvings),
    }[recipe.schedule]
    return recipe.learning_rate * share * min(1, (step + 1) / max(recipe.warm_up_steps, 1))
