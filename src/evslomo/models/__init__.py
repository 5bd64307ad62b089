"""Interpolation models and their weights."""

from evslomo.models.base import Model, to_tensor
from evslomo.models.catalogue import MODELS, build_model, load_model
from evslomo.models.papers.windows import random_crop

__all__ = ["MODELS", "Model", "build_model", "load_model", "random_crop", "to_tensor"]
