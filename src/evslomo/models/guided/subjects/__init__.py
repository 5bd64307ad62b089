"""Fast subjects, which optical flow loses: tracked through the events, painted from key frames."""
