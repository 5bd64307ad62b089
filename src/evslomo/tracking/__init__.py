"""Measuring motion: points followed through a whole recording, and what their paths show."""
