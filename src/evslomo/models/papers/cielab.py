"""sRGB to CIELAB (D65) and back, on (..., 3, H, W) tensors.

L is divided by 100 and a, b by 128, which puts them in the ranges of a sigmoid and a tanh.
"""

import numpy as np
import torch
from torch import Tensor

_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_XYZ /= _XYZ.sum(1, keepdims=True)  # relative to white
_LAB = np.array([[0, 116 / 100, 0], [500 / 128, -500 / 128, 0], [0, 200 / 128, -200 / 128]])
_KNEE, _BLACK = 6 / 29, 4 / 29


def _mix(matrix: np.ndarray, image: Tensor) -> Tensor:
    """Not a matrix product, which autocast would round to half precision."""
    return (image.new_tensor(matrix)[..., None, None] * image.unsqueeze(-4)).sum(-3)


def to_lab(rgb: Tensor) -> Tensor:
    linear = torch.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    xyz = _mix(_XYZ, linear)
    return _mix(_LAB, torch.where(xyz > _KNEE**3, xyz ** (1 / 3) - _BLACK, xyz / (3 * _KNEE**2)))


def to_rgb(lab: Tensor) -> Tensor:
    roots = _mix(np.linalg.inv(_LAB), lab)
    xyz = torch.where(roots + _BLACK > _KNEE, (roots + _BLACK) ** 3, roots * 3 * _KNEE**2)
    linear, knee = _mix(np.linalg.inv(_XYZ), xyz), 0.0031308
    curve = 1.055 * linear.clamp(min=knee) ** (1 / 2.4) - 0.055
    return torch.where(linear > knee, curve, 12.92 * linear)
