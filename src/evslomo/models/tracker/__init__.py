"""A learned tracker that follows patches of key frames through the events."""

from evslomo.models.tracker.model import Tracker

__all__ = ["Tracker"]
