"""What is compared."""

from typing import NamedTuple

FFMPEG = "minterpolate"
SHIPPED = ("fade", "flow", FFMPEG, "edi", "efi-net", "ea-vfi", "guided")
USE_EVENTS = ("edi", "efi-net", "ea-vfi", "guided")
SKIPS = (1, 3, 7)
SKIP = 3  # wherever only one is scored
EVENT_SHARES = (0.5, 0.25, 0.1)
WHEELS = {f"{rpm} rpm, {fps} fps": (rpm, fps) for fps in (60, 30) for rpm in (100, 150, 200)}
PICTURED_WHEEL = "200 rpm, 30 fps"

SUBJECTS, SUBJECT_SCENES = "fast subjects", 24

EQUAL_TERMS = (
    "mix={layers=5, subjects=3}",
    "init=''",
    "validation=0",
    "checks=1",
    "steps=1000000000",
)
"""These replace each recipe's own, so that all start from nothing on the same kind of data."""
MEASURABLE_SHARE = 0.02
"""A smaller fall of the colour error is no finding on so few scenes."""
LEARNED_DB = 2.0
"""A network has learned something if it beats a cross-fade by this much."""


class Variant(NamedTuple):
    """A packaged recipe, and what `--set` changes in it."""

    recipe: str
    overrides: tuple[str, ...] = ()


ARCHITECTURES = ("guided", "efi-net", "ea-vfi", "vfit", "time-lens")
ABLATIONS = {
    "ea-vfi-seed-1": Variant("ea-vfi", ("seed=1",)),
    "no-attention": Variant("ea-vfi", ("config.attention=false",)),
    "no-attention-seed-1": Variant("ea-vfi", ("config.attention=false", "seed=1")),
    "sep-sts": Variant("ea-vfi", ("config.sep_sts=true",)),
    "bins-8": Variant("ea-vfi", ("config.bins=8",)),
    "bins-32": Variant("ea-vfi", ("config.bins=32",)),
}
VARIANTS = {name: Variant(name) for name in ARCHITECTURES} | ABLATIONS
