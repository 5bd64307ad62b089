"""What users are told when their input is at fault."""

import warnings
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """Input that cannot be used. The message names the file, the fault and the remedy."""

    def __init__(self, fault: str, remedy: str = "") -> None:
        super().__init__(f"{fault}\n{remedy}".strip())


class DamagedInput(InputError):
    """A frame or a gap that cannot be read, in a recording whose other parts may be sound."""


class InputWarning(UserWarning):
    """Input that was used only in part, or on an assumption."""


def warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=2)


def require(module: str, purpose: str) -> ModuleType:
    """Import an optional package, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise InputError(
            f"{purpose} needs the {package} package.", f"Install it with: pip install {package}"
        ) from error
