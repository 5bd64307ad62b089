"""True slow motion from ordinary frames and an event-camera stream."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evslomo.api.adapt import adapt as adapt
    from evslomo.api.align import align as align
    from evslomo.api.benchmark import benchmark as benchmark
    from evslomo.api.convert import convert as convert
    from evslomo.api.demo import demo as demo
    from evslomo.api.evaluate import evaluate as evaluate
    from evslomo.api.inspect import inspect as inspect
    from evslomo.api.interpolate import interpolate as interpolate
    from evslomo.api.interpolate_files import interpolate_files as interpolate_files
    from evslomo.api.open import open as open
    from evslomo.api.simulate import simulate as simulate
    from evslomo.api.track import track as track
    from evslomo.api.train import train as train
    from evslomo.core import Events as Events
    from evslomo.core import Frame as Frame
    from evslomo.core import InputError as InputError
    from evslomo.core import InputWarning as InputWarning
    from evslomo.core import Recording as Recording
    from evslomo.models import Model as Model
    from evslomo.models import load_model as load_model
    from evslomo.simulation.sensor import Sensor as Sensor

# Names load on first use, so that `evslomo --help` imports neither NumPy nor torch.
_HOMES = {
    "Events": "core",
    "Frame": "core",
    "InputError": "core",
    "InputWarning": "core",
    "Model": "models",
    "Recording": "core",
    "Sensor": "simulation.sensor",
    "load_model": "models",
    "adapt": "api.adapt",
    "align": "api.align",
    "benchmark": "api.benchmark",
    "convert": "api.convert",
    "demo": "api.demo",
    "evaluate": "api.evaluate",
    "inspect": "api.inspect",
    "interpolate": "api.interpolate",
    "interpolate_files": "api.interpolate_files",
    "open": "api.open",
    "simulate": "api.simulate",
    "track": "api.track",
    "train": "api.train",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'evslomo' has no attribute {name!r}")
    return getattr(import_module(f"evslomo.{_HOMES[name]}"), name)
