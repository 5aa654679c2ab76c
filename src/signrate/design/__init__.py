"""From labels to comparisons, control pools and independent blocks."""
