"""Named ways of scoring. The papers in this field differ in each of these choices."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from evslomo.core import InputError, Recording, Size
from evslomo.scoring.metrics import Window


@dataclass(frozen=True)
class Protocol:
    """Scores are always means of per-frame scores on 8-bit images.

    `size` resizes the frames before interpolation. `sliding` scores every frame that has two key
    frames on each side, by one pass for each choice of the first key frame. `overall` says what
    weighs equally in the mean over scenes. `event_shares` repeats each model on random parts of
    the events. `cuts_s` lists the only scenes scored, with seconds from their first frame.
    `left_out` names folders of a dataset that are not scored; with `test_split`, nor are its
    training and validation splits. `model_alone` turns off every repair and fall-back.
    """

    name: str
    skips: tuple[int, ...] = (1,)
    size: Size | None = None
    window: Window = "box"
    sliding: bool = False
    overall: Literal["scenes", "frames"] = "scenes"
    event_shares: tuple[float, ...] = (1.0,)
    cuts_s: dict[str, tuple[float, float]] = field(default_factory=dict)
    left_out: tuple[str, ...] = ()
    test_split: bool = False
    model_alone: bool = False

    def frames_needed(self, skip: int) -> int:
        return (3 if self.sliding else 1) * (skip + 1) + 1

    def __str__(self) -> str:
        return (
            f"{self.name}: 8-bit frames at {self.size or 'full size'}, {self.window} SSIM, "
            f"{'sliding' if self.sliding else 'fixed'} key frames, overall mean of {self.overall}"
            f"{', no repairs or fall-backs' * self.model_alone}"
        )


_FULL_SIZE = Protocol(
    "full-size", (1, 3), window="gaussian", overall="frames", test_split=True, model_alone=True
)
_EA_VFI = replace(
    _FULL_SIZE,
    name="ea-vfi-full",
    skips=(1,),
    window="gaussian-3d",
    sliding=True,
    left_out=("basket_09",),
)
_EFI_NET = Protocol(
    "efi-net",
    model_alone=True,
    cuts_s={
        "dynamic_6dof": (5, 20),
        "boxes_6dof": (5, 20),
        "poster_6dof": (5, 20),
        "shapes_6dof": (5, 20),
        "office_zigzag": (5, 12),
        "slider_depth": (1, 2.5),
        "calibration": (5, 20),
    },
)
PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol("default", skips=(1, 3, 7)),
        _FULL_SIZE,
        replace(_EA_VFI, name="ea-vfi-256", size=Size(256, 256)),
        _EA_VFI,
        _EFI_NET,
        replace(_EFI_NET, name="efi-net-subsampled", event_shares=(1.0, 0.5, 0.25, 0.1)),
    )
}


def as_published(recording: Recording) -> Recording:
    """Take events on the frames' own grid to be aligned, as the public datasets' are."""
    same_grid = recording.events is not None and recording.events.size == recording.key_frames.size
    return replace(recording, aligned=True) if same_grid else recording


def find_protocol(protocol: str | Protocol, skips: Sequence[int] = ()) -> Protocol:
    """The protocol of that name, with these `skips` in place of its own."""
    chosen = PROTOCOLS.get(protocol.lower()) if isinstance(protocol, str) else protocol
    if chosen is None:
        remedy = f"Choose from: {', '.join(PROTOCOLS)}."
        raise InputError(f"There is no protocol {protocol!r}.", remedy)
    chosen = replace(chosen, skips=tuple(dict.fromkeys(skips)) or chosen.skips)
    if min(chosen.skips) < 1:
        raise InputError(f"--skip {min(chosen.skips)} withholds no frames.", "Give 1 or more.")
    return chosen
