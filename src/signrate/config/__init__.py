"""The workflow's config. Snakemake imports this at every start, so it loads no heavy library."""

from signrate.config.checking import resolve, retired_settings
from signrate.config.models import Folders, data_files
from signrate.config.reading import ROOT, as_typed, read_file

__all__ = ["ROOT", "Folders", "as_typed", "data_files", "read_file", "resolve", "retired_settings"]
