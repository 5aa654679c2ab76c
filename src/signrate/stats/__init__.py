"""Statistics on arrays: rank sums, curves, intervals and certificates."""
