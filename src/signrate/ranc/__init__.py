"""Testing with internal negative controls (Gao and Zhao 2023)."""
