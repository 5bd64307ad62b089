"""Interpolation models and their weights."""

from evslomo.models.base import Model
from evslomo.models.catalogue import MODELS, build_model, load_model

__all__ = ["MODELS", "Model", "build_model", "load_model"]
