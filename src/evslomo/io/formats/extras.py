"""What our own formats store beside x, y, t and p, under the same names in each."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from evslomo.core import InputError, Recording, Triggers

VERSION = 1
VERSION_KEY = "evslomo_version"
_TRIGGER_TYPES = {"t": np.int64, "rising": np.bool_, "channel": np.uint8}


def check_version(path: Path, version: object) -> None:
    if not np.array_equal(np.asarray(version), VERSION):
        raise InputError(
            f"{path} has layout version {version}, and this evslomo reads version {VERSION}.",
            "Open it with the evslomo that wrote it, or with a later one.",
        )


def extras(recording: Recording) -> dict[str, np.ndarray]:
    """The triggers and the mask, as named arrays."""
    arrays = {f"triggers/{name}": getattr(recording.triggers, name) for name in _TRIGGER_TYPES}
    if recording.events and recording.events.mask is not None:
        arrays["mask"] = recording.events.mask
    return arrays


def with_extras(
    recording: Recording, path: Path, load: Callable[[str], np.ndarray | None]
) -> Recording:
    """Put back what `extras` gave. `load` returns None for a name that the file lacks."""
    stored = [(load(f"triggers/{name}"), kind) for name, kind in _TRIGGER_TYPES.items()]
    edges: list[np.ndarray] = [
        np.ravel(array).astype(kind) for array, kind in stored if array is not None
    ]
    events, mask = recording.events, load("mask")
    if len(edges) not in (0, 3) or len(set(map(len, edges))) > 1:
        raise InputError(f"The trigger arrays in {path} differ in length.", "Convert it again.")
    if events and mask is not None:
        if mask.shape != events.size.shape:
            raise InputError(f"The mask in {path} is not {events.size}.", "Convert it again.")
        events = replace(events, mask=mask.astype(bool))
    return replace(recording, events=events, triggers=Triggers(*edges))
