"""Which perturbations of a screen are active, judged by held-out control units."""
