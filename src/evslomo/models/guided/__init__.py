"""The default model: physics first, a small network last."""

from evslomo.models.guided.model import Guided

__all__ = ["Guided"]
