"""Scores on withheld frames."""
