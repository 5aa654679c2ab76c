"""Simulated stand-ins for the paper's downloads, and a local server for them."""

from signrate_paper.rehearsal.stand_ins import SOURCE_NAMES, serve, write_stand_in, write_stand_ins

__all__ = ["SOURCE_NAMES", "serve", "write_stand_in", "write_stand_ins"]
