"""Whole analyses, shared by the library and the workflow."""
