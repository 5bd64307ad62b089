"""Models by name, from weight files and from users' own files."""

import hashlib
import json
import logging
from copy import deepcopy
from dataclasses import asdict, fields
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from evslomo.core import InputError
from evslomo.models.base import Model
from evslomo.models.plugins import Plugin

log = logging.getLogger("evslomo")

MODELS = {
    "guided": "guided:Guided",
    "efi-net": "papers.efi_net:EfiNet",
    "ea-vfi": "papers.ea_vfi:EaVfi",
    "vfit": "papers.vfit:Vfit",
    "time-lens": "papers.time_lens:TimeLens",
    "tracker": "tracker:Tracker",
    "fade": "baselines:Fade",
    "flow": "baselines:Flow",
    "edi": "baselines:Edi",
}
WEIGHTS_FORMAT = 1
_SHIPPED = Path(__file__).with_name("weights")


def load_model(
    model: str | Path | Model = "guided", device: str | None = None, quality: str | None = None
) -> Model:
    """An interpolator ready to run: a name, a weight file, or `FILE.py:CLASS[@WEIGHTS]`.

    A `Model` is returned as it is, or as a copy if another `device` or `quality` is asked for.
    """
    if quality not in (None, "standard", "best"):
        raise InputError(f"There is no quality {quality!r}.", "Choose standard or best.")
    if isinstance(model, Model):
        place = choose_device(device) if device else model.device
        unchanged = place == model.device and quality in (None, model.quality)
        loaded = model if unchanged else deepcopy(model).to(place)
    else:
        loaded = load_trained(model, device)
    if not loaded.interpolates:
        raise InputError(f"{loaded.name} makes no frames.", "Choose a model such as guided.")
    loaded.quality = quality or loaded.quality
    return loaded


def load_trained(model: str | Path, device: str | None = None) -> Model:
    """Any model ready to run, whether it interpolates or not."""
    with torch.random.fork_rng(devices=[]):  # Building a network draws random weights.
        torch.default_generator.manual_seed(0)
        loaded = _find(model)
    return loaded.to(choose_device(device)).eval().requires_grad_(False)


def _find(model: str | Path) -> Model:
    if (name := str(model).lower()) in MODELS:
        if (shipped := _SHIPPED / f"{name}.safetensors").exists():
            return read_weights(shipped)
        if list((built := build_model(name)).parameters()):
            remedy = f"Run `evslomo train {name}`, then pass RUN/weights.safetensors to --model."
            raise InputError(f"No weights ship for {name}.", remedy)
        return built
    if plugin := Plugin.parse(model):
        if plugin.weights:
            return read_weights(plugin.weights, model_class(str(model)))
        if list((built := build_model(str(model))).parameters()):
            log.info(f"{model} runs as its class builds it; for trained weights add @WEIGHTS.")
        return built
    if Path(model).suffix == ".py":
        raise InputError(f"{model} names no class.", f"Give {model}:CLASS.")
    if not Path(model).is_file():
        remedy = f"Give a weights.safetensors file, FILE.py:CLASS, or one of {', '.join(MODELS)}."
        raise InputError(f"{model} is neither a model's name nor a file.", remedy)
    return read_weights(Path(model))


def model_files(model: str | Path | Model) -> list[Path]:
    """The user's files that `load_model` reads for this model."""
    if isinstance(model, Model) or str(model).lower() in MODELS:
        return []
    if plugin := Plugin.parse(model):
        return [path for path in (plugin.file, plugin.weights) if path]
    return [Path(model)]


def model_class(name: str) -> type[Model]:
    """The class of a name in `MODELS`, or of `FILE.py:CLASS`."""
    if name in MODELS:
        module, _, attribute = MODELS[name].partition(":")
        return getattr(import_module(f"evslomo.models.{module}"), attribute)
    if not (plugin := Plugin.parse(name)):
        remedy = f"Give FILE.py:CLASS, or one of {', '.join(MODELS)}."
        raise InputError(f"There is no model named {name!r}.", remedy)
    kind = plugin.load()
    if not (isinstance(kind, type) and issubclass(kind, Model)):
        raise InputError(f"{plugin.label} is no model.", "Make it a subclass of evslomo.Model.")
    kind.source_sha256 = _sha256(plugin.file)
    return kind


def build_model(name: str, config: dict[str, Any] | None = None) -> Model:
    """An untrained model, with `config` in place of its default options."""
    plugin = Plugin.parse(name)
    return _built(model_class(name), plugin.label if plugin else name, config or {})


def _built(kind: type[Model], name: str, config: dict[str, Any]) -> Model:
    options = {key: tuple(v) if isinstance(v, list) else v for key, v in config.items()}
    known = [option.name for option in fields(kind.Config)]
    if unknown := options.keys() - known:
        raise InputError(f"{name} has no option {min(unknown)!r}.", f"It has: {', '.join(known)}.")
    model = kind(kind.Config(**options)) if options else kind()
    model.name = name
    return model


def weights_bytes(model: Model, provenance: dict[str, str]) -> bytes:
    """A weight file: float16 tensors, with the model's name and options in the metadata."""
    tensors = {
        key: (value.half() if value.is_floating_point() else value).cpu().contiguous().clone()
        for key, value in model.state_dict().items()
    }
    about = {
        "format": str(WEIGHTS_FORMAT),
        "model": model.name,
        "config": json.dumps(asdict(model.config)),
        "delay_us": str(model.delay_us),
    }
    return save(tensors, provenance | about)


def read_weights(path: Path, kind: type[Model] | None = None) -> Model:
    """The model in a weight file. A user's own class must be given as `kind`: whatever the file
    says, it never causes code to be imported."""
    try:
        with safe_open(path, "pt") as file:
            about = file.metadata() or {}
            if int(about["format"]) > WEIGHTS_FORMAT:
                raise InputError(f"{path} comes from a newer evslomo.", "Upgrade evslomo.")
            tensors = {key: file.get_tensor(key).float() for key in file.keys()}  # noqa: SIM118
        name, config = about["model"], json.loads(about["config"])
        if kind is None:
            kind = _packaged_class(name, path)
            if path.parent != _SHIPPED:
                # Check the file's own tensors before allocating a network of the size it declares.
                with torch.device("meta"):
                    outline = _built(kind, name, config)
                    shapes = {key: value.to("meta") for key, value in tensors.items()}
                    outline.load_state_dict(outline.upgraded(shapes), assign=True)
        model = _built(kind, name, config)
        model.load_state_dict(model.upgraded(tensors))
        model.delay_us = int(about.get("delay_us", 0))
    except InputError:
        raise
    except (SafetensorError, OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"{path} is not a whole evslomo weight file{f' for {kind.__name__}' if kind else ''}.",
            "Give the weights.safetensors that `evslomo train` leaves.",
        ) from error
    model.digest, model.provenance = _sha256(path), about
    return model


def training_runs(provenance: dict[str, str]) -> list[dict[str, str]]:
    """The provenance of each run that led to a weight file, the first one first."""
    if not provenance:
        return []
    own = dict(provenance)
    # Version 0.1 nested each run in the next as text, whose escapes doubled every time.
    nested = training_runs(json.loads(own.pop("started_from", "{}")))
    return [*nested, *json.loads(own.pop("earlier_runs", "[]")), own]


def _packaged_class(name: str, path: Path) -> type[Model]:
    if name not in MODELS:
        raise InputError(
            f"{path} holds weights for {name}, which is not one of evslomo's models.",
            f"Name its class too, if you trust that code: --model FILE.py:CLASS@{path}",
        )
    return model_class(name)


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def choose_device(name: str | None = None) -> torch.device:
    """The named device; by default CUDA if it is there, else the CPU.

    Apple's MPS is used only when it is named, as PyTorch can crash there with several threads.
    """
    if name in (None, "auto"):
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        remedy = "Use cpu, cuda, cuda:N or mps, or leave --device out."
        raise InputError(f"The device {name!r} is not available here.", remedy) from error
