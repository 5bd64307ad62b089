"""The second pass, which the best quality adds."""
