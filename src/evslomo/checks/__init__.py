"""What is wrong with a recording or a gap, and what to do about it."""
