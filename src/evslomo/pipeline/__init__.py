"""From a recording to a stream of output frames."""
