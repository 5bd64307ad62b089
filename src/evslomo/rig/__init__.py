"""Alignment of an event camera with a frame camera, in time and in space."""
