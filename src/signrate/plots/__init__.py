"""Results drawn on Matplotlib axes."""
