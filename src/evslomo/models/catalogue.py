"""Models by name, and their weight files."""

import hashlib
import json
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from evslomo.core import InputError
from evslomo.models.base import Model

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


def build_model(name: str, config: dict[str, Any] | None = None) -> Model:
    """An untrained model, with `config` in place of its default options."""
    if name not in MODELS:
        raise InputError(f"There is no model named {name!r}.", f"Choose from {', '.join(MODELS)}.")
    module, _, kind = MODELS[name].partition(":")
    cls = getattr(import_module(f"evslomo.models.{module}"), kind)
    options = {k: tuple(v) if isinstance(v, list) else v for k, v in (config or {}).items()}
    known = asdict(cls.Config())
    if unknown := options.keys() - known.keys():
        raise InputError(f"{name} has no option {min(unknown)!r}.", f"It has: {', '.join(known)}.")
    model = cls(cls.Config(**options))
    model.name = name
    return model


def weights_bytes(model: Model, provenance: dict[str, str]) -> bytes:
    """A weight file: float16 tensors, with the model's name and options in the metadata."""
    tensors = {
        key: (value.half() if value.is_floating_point() else value).cpu().contiguous()
        for key, value in model.state_dict().items()
    }
    about = {
        "format": str(WEIGHTS_FORMAT),
        "model": model.name,
        "config": json.dumps(asdict(model.config)),
        "delay_us": str(model.delay_us),
    }
    return save(tensors, provenance | about)


def _read_weights(path: Path) -> Model:
    remedy = "Give the weights.safetensors that `evslomo train` leaves."
    try:
        with safe_open(path, "pt") as file:
            about = file.metadata() or {}
            if int(about["format"]) > WEIGHTS_FORMAT:
                raise InputError(f"{path} comes from a newer evslomo.", "Upgrade evslomo.")
            tensors = {key: file.get_tensor(key).float() for key in file.keys()}  # noqa: SIM118
        name, config = about["model"], json.loads(about["config"])
        delay_us = int(about.get("delay_us", 0))
        if path.parent != _SHIPPED:
            # Check the file's own tensors before allocating a network of the size it declares.
            with torch.device("meta"):
                outline = build_model(name, config)
                shapes = {key: value.to("meta") for key, value in tensors.items()}
                outline.load_state_dict(outline.upgraded(shapes), assign=True)
    except InputError:
        raise
    except (SafetensorError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{path} is not a whole evslomo weight file.", remedy) from error
    with torch.random.fork_rng(devices=[]):  # Building draws random weights.
        model = build_model(name, config)
        model.load_state_dict(model.upgraded(tensors))
    model.delay_us = delay_us
    model.digest, model.provenance = hashlib.sha256(path.read_bytes()).hexdigest(), about
    return model


def choose_device(name: str | None = None) -> torch.device:
    """The named device, or CUDA, MPS or the CPU, whichever is there first."""
    if name in (None, "auto"):
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        remedy = "Use cpu, cuda, cuda:N or mps, or leave --device out."
        raise InputError(f"The device {name!r} is not available here.", remedy) from error


def load_model(
    model: str | Path = "guided", device: str | None = None, quality: str = "standard"
) -> Model:
    """An interpolator ready to run, by name or from a weight file."""
    if quality not in ("standard", "best"):
        raise InputError(f"There is no quality {quality!r}.", "Choose standard or best.")
    loaded = load_trained(model, device)
    if not loaded.interpolates:
        raise InputError(f"{model} makes no frames.", "Choose a model that does, such as guided.")
    loaded.quality = quality
    return loaded


def load_trained(model: str | Path, device: str | None = None) -> Model:
    """Any model ready to run, whether it interpolates or not."""
    name = str(model).lower()
    shipped = _SHIPPED / f"{name}.safetensors"
    if name not in MODELS and Path(model).is_file():
        loaded = _read_weights(Path(model))
    elif name in MODELS and shipped.exists():
        loaded = _read_weights(shipped)
    elif name not in MODELS:
        remedy = f"Give a weights.safetensors file, or one of {', '.join(MODELS)}."
        raise InputError(f"{model} is neither a model's name nor a file.", remedy)
    elif list((loaded := build_model(name)).parameters()):
        remedy = f"Run `evslomo train {name}`, then pass RUN/weights.safetensors to --model."
        raise InputError(f"No weights ship for {name}.", remedy)
    return loaded.to(choose_device(device)).eval().requires_grad_(False)
