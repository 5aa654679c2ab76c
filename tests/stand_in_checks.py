"""Run a source's reader on its stand-in, and compare the result with what was planted."""

import gzip
import importlib
from dataclasses import dataclass, replace
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest

from signrate.errors import InputError
from signrate_paper.rehearsal import write_stand_in
from signrate_paper.rehearsal.planted import Planted


@dataclass(frozen=True)
class StandIn:
    source: str
    files: dict[str, Path]
    planted: Planted

    @classmethod
    def write(cls, folder, source, **options):
        planted = write_stand_in(folder, source, **options)
        return cls(source, {path.name: path for path in (folder / source).iterdir()}, planted)

    def prepare(self, folder, *, published=False, **options):
        output = folder / "prepared" / "data.h5ad"
        module = importlib.import_module(f"signrate_paper.sources.{self.source}")
        module.prepare(self.files, output, published=published, **options)
        assert list(output.parent.iterdir()) == [output]
        data = ad.read_h5ad(output)
        output.unlink()
        return data

    def refused(self, folder, message, **options):
        with pytest.raises(InputError, match=message):
            self.prepare(folder, **options)
        assert not list(folder.glob("prepared/*"))

    def with_bytes(self, folder, name, change):
        """The same stand-in with one file's bytes changed."""
        path = folder / name
        path.write_bytes(change(self.files[name].read_bytes()))
        return replace(self, files=self.files | {name: path})

    def with_text(self, folder, name, change):
        """The same stand-in with the text of one gzipped file changed."""

        def repack(packed):
            return gzip.compress(change(gzip.decompress(packed).decode()).encode(), 1)

        return self.with_bytes(folder, name, repack)

    def assert_recovered(self, data):
        """Every row and gene has its planted labels, and its values add up to the planted sum."""
        assert data.uns["simulated"]
        dense = isinstance(data.X, np.ndarray)
        values = np.nan_to_num(data.X).astype(float) if dense else data.X
        for axis, found, planted in [
            (1, data.obs, self.planted.obs),
            (0, data.var, self.planted.var),
        ]:
            assert sorted(found.index) == sorted(planted.index)
            planted = planted.loc[found.index]
            for column in planted.columns.difference(["total", "failed"]):
                assert _plain(found[column]) == _plain(planted[column]), column
            sums = np.ravel(values.sum(axis=axis))
            np.testing.assert_allclose(sums, planted["total"].fillna(0), atol=1e-6)
        if not dense:
            assert data.X.format == "csr"
            assert data.X.has_canonical_format


def _plain(column):
    return [None if pd.isna(value) else value for value in column]


def first_half(content):
    return content[: len(content) // 2]


def error_page(_):
    return b"<html><body>Access denied</body></html>"
