"""Photographs to build scenes from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from evslomo.core import Size
from evslomo.imaging.images import as_rgb8, resize
from evslomo.io.images import read_image

_LONGEST_PX = 1200


def shrunk(image: np.ndarray, scale: float) -> np.ndarray:
    """As 8-bit RGB, at `scale` times the size if that is smaller."""
    return resize(as_rgb8(image), Size(*(max(1, round(n * min(scale, 1))) for n in Size.of(image))))


@lru_cache(maxsize=256)
def _photo(path: Path) -> np.ndarray:
    image = read_image(path)
    return shrunk(image, _LONGEST_PX / max(image.shape))


@dataclass(frozen=True)
class Photos(Sequence[np.ndarray]):
    """RGB photographs, read when they are needed."""

    paths: Sequence[Path]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: Any) -> Any:
        return _photo(self.paths[index])
