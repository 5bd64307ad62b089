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

EQUAL_TERMS = ("mix={layers=1}", "side=112", "truths=3", "batch=4", "crop=64", "reuse=16")
"""These replace each recipe's own, so that all models draw the same kind and size of batch."""


class Variant(NamedTuple):
    """A packaged recipe, and what `--set` changes in it."""

    recipe: str
    overrides: tuple[str, ...] = ()


VARIANTS = {
    "time-lens": Variant("time-lens"),
    "efi-net": Variant("efi-net"),
    "vfit": Variant("vfit"),
    "ea-vfi": Variant("ea-vfi"),
    "no-attention": Variant("ea-vfi", ("config.attention=false",)),
    "ea-vfi-seed-1": Variant("ea-vfi", ("seed=1",)),
    "no-attention-seed-1": Variant("ea-vfi", ("config.attention=false", "seed=1")),
    "sep-sts": Variant("ea-vfi", ("config.sep_sts=true",)),
    "bins-8": Variant("ea-vfi", ("config.bins=8",)),
    "bins-32": Variant("ea-vfi", ("config.bins=32",)),
    "guided": Variant("guided"),
}
ARCHITECTURES = ("guided", "efi-net", "ea-vfi", "vfit", "time-lens")
SEED_PAIRS = (("ea-vfi", "ea-vfi-seed-1"), ("no-attention", "no-attention-seed-1"))
