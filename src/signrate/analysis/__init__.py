"""The results that users hold: conclusions, with their sentences, figures and report."""
