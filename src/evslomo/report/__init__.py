"""Pictures, comparison videos and HTML."""
