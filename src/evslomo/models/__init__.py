"""Interpolation models and their weights."""
