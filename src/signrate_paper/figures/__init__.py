"""The paper's figures and claims, made from the tables of its analyses and comparisons."""
