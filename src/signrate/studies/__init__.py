"""Further questions that are answered from stored scores alone."""
