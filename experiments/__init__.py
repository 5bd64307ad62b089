"""The papers' comparisons and ablations. `python -m experiments` runs them and writes the page."""
