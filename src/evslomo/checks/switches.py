"""Which repairs and fall-backs may act."""

from collections.abc import Iterable
from dataclasses import dataclass, fields

from evslomo.core import InputError


@dataclass(frozen=True)
class Checks:
    """One switch for each repair and each fall-back. All are on by default."""

    hot_pixels: bool = True
    flicker: bool = True
    mosaic: bool = True
    drop_outs: bool = True
    disagreement: bool = True
    scrambled: bool = True
    cuts: bool = True

    @classmethod
    def names(cls) -> list[str]:
        """The switches as users type them."""
        return [field.name.replace("_", "-") for field in fields(cls)]

    @classmethod
    def without(cls, names: str | Iterable[str]) -> "Checks":
        """Turn off the checks with these `names`, or "all". Commas may separate names."""
        typed = names if isinstance(names, str) else ",".join(names)
        words = {word.strip().replace("_", "-").replace(" ", "-") for word in typed.split(",")}
        words = {word.lower() for word in words if word}
        if unknown := words - {*cls.names(), "all"}:
            raise InputError(
                f"There is no check named {min(unknown)!r}.",
                f"Choose from {', '.join(cls.names())}, or all.",
            )
        return cls(*(not {name, "all"} & words for name in cls.names()))


ALL_CHECKS = Checks()
