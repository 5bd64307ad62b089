"""Measures beyond the standard ones: LPIPS, and a user's own."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch

from evslomo.core import InputError
from evslomo.models.plugins import Plugin
from evslomo.scoring.lpips import Lpips
from evslomo.scoring.results import RESERVED_NAMES

Measure = Callable[[np.ndarray, np.ndarray], float]
"""From a made image and the true one, both 8-bit and grey or RGB, to a number, or NaN for none."""


def load_measures(
    own: Sequence[str | Measure] | Mapping[str, Measure], lpips: bool, device: torch.device
) -> dict[str, Measure]:
    """By name. `own` holds functions or `FILE.py:FUNCTION`, unless it gives their names itself."""
    measures: dict[str, Measure] = {"lpips": Lpips(device)} if lpips else {}
    for name, measure in own.items() if isinstance(own, Mapping) else map(_named, own):
        if name in RESERVED_NAMES or name in measures:
            raise InputError(f"The results have {name} already.", "Give the measure another name.")
        if not callable(measure):
            raise InputError(f"{name} is no function.", "A measure takes an image and the truth.")
        measures[name] = measure
    return measures


def _named(measure: str | Measure) -> tuple[str, Measure]:
    if not isinstance(measure, str):
        return getattr(measure, "__name__", type(measure).__name__), measure
    if not (plugin := Plugin.parse(measure)):
        raise InputError(f"{measure} names no measure.", "Give FILE.py:FUNCTION.")
    return plugin.name, plugin.load()
