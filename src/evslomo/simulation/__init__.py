"""Scenes with known motion, and a model of the event sensor."""
