"""Named ways of scoring. The papers in this field differ in each of these choices."""

from dataclasses import dataclass, field, replace
from typing import Literal

from evslomo.core import InputError, Size
from evslomo.scoring.metrics import Window


@dataclass(frozen=True)
class Protocol:
    """Scores are always means of per-frame scores on 8-bit images.

    `size` resizes the frames before interpolation. `sliding` scores every frame that has two key
    frames on each side, by one pass for each choice of the first key frame. `overall` says what
    weighs equally in the mean over scenes. `event_shares` repeats each model on random parts of
    the events. `cuts_s` lists the only scenes scored, with seconds from their first frame.
    `left_out` names folders of a dataset that are not scored.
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

    def frames_needed(self, skip: int) -> int:
        return (3 if self.sliding else 1) * (skip + 1) + 1

    def __str__(self) -> str:
        return (
            f"{self.name}: 8-bit frames at {self.size or 'full size'}, {self.window} SSIM, "
            f"{'sliding' if self.sliding else 'fixed'} key frames, overall mean of {self.overall}"
        )


_NOT_FOR_TESTING = ("2_VALIDATION", "3_TRAINING")
_EA_VFI = Protocol(
    "ea-vfi-full",
    window="gaussian-3d",
    sliding=True,
    overall="frames",
    left_out=(*_NOT_FOR_TESTING, "basket_09"),
)
_EFI_NET = Protocol(
    "efi-net",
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
        Protocol(
            "full-size", (1, 3), window="gaussian", overall="frames", left_out=_NOT_FOR_TESTING
        ),
        replace(_EA_VFI, name="ea-vfi-256", size=Size(256, 256)),
        _EA_VFI,
        _EFI_NET,
        replace(_EFI_NET, name="efi-net-subsampled", event_shares=(1.0, 0.5, 0.25, 0.1)),
    )
}


def find_protocol(name: str) -> Protocol:
    if name not in PROTOCOLS:
        raise InputError(f"There is no protocol {name!r}.", f"Choose from: {', '.join(PROTOCOLS)}.")
    return PROTOCOLS[name]
