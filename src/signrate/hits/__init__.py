"""From the evidence of independent units to a p-value and a q-value for every pair."""
