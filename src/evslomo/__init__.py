"""True slow motion from ordinary frames and an event-camera stream."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evslomo.api.interpolate import interpolate as interpolate
    from evslomo.api.open import open as open
    from evslomo.core import Events as Events
    from evslomo.core import Frame as Frame
    from evslomo.core import InputError as InputError
    from evslomo.core import InputWarning as InputWarning
    from evslomo.core import Recording as Recording

# Names load on first use, so that `evslomo --help` imports neither NumPy nor torch.
_HOMES = {
    "Events": "core",
    "Frame": "core",
    "InputError": "core",
    "InputWarning": "core",
    "Recording": "core",
    "align": "api.align",
    "convert": "api.convert",
    "demo": "api.demo",
    "evaluate": "api.evaluate",
    "inspect": "api.inspect",
    "interpolate": "api.interpolate",
    "open": "api.open",
    "simulate": "api.simulate",
    "train": "api.train",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'evslomo' has no attribute {name!r}")
    return getattr(import_module(f"evslomo.{_HOMES[name]}"), name)
