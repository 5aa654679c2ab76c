"""Public datasets: where each is downloaded from, and how it is read."""
